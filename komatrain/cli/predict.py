"""Commands that run models on unlabelled pages."""

from pathlib import Path
from typing import Annotated

from typer import Option

from komatrain.cli.options import ClassMap, Direction, Inputs, Layout, NameEncoding, Overwrite, Strip
from komatrain.datasets.io.unreadable import require_all_read
from komatrain.errors import counted


def predict(
    inputs: Inputs,
    model: Annotated[
        list[str],
        Option(help="A run, weights, an export, a bundle, or text[-lite], panel[-lite] or order."),
    ],
    out: Annotated[Path, Option(help="The pages file to write.")],
    direction: Direction = None,
    layout: Layout = None,
    conf: Annotated[
        list[str] | None, Option(metavar="[LABEL=]C", help="The least confidence, in place of the model's own.")
    ] = None,
    pad: Annotated[
        list[str] | None, Option(metavar="[LABEL=]POLICY:CAP", help="The padding, in place of the model's own.")
    ] = None,
    scale: Annotated[
        float | None, Option(metavar="S", help="Look for lettering in the image scaled by this, such as 0.5 or 2.")
    ] = None,
    style: Annotated[
        str | None, Option(help="Use the operating points that were chosen for books of this style.")
    ] = None,
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda[:N]|mps", help="Where runs and weights run. Exports run on the CPU.")
    ] = "auto",
    crops: Annotated[Path | None, Option(help="Write the crops here, numbered in reading order.")] = None,
    draw: Annotated[Path | None, Option(help="Write each page here with its crops and order drawn on.")] = None,
    strip: Strip = False,
    join: Annotated[
        bool, Option("--join", help="As --strip, but write each book as one joined image, and give boxes on that.")
    ] = False,
    class_map: ClassMap = None,
    name_encoding: NameEncoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Find text and panels, and put them in reading order."""
    from komatrain.datasets.ingest.class_names import parse_map
    from komatrain.runs.signals import stopping_on_signals
    from komatrain.workflows.predict import predict_to_file

    with stopping_on_signals():
        outcome = predict_to_file(
            inputs,
            model,
            out,
            direction=direction,
            layout=layout,
            conf=conf,
            pad=pad,
            scale=scale,
            style=style,
            device=device,
            crops=crops,
            draw=draw,
            strip=strip,
            join=join,
            class_map=parse_map(class_map or ()),
            name_encoding=name_encoding,
            overwrite=overwrite,
        )
    print(f"{out}: {counted(outcome.pages, 'page')}, {counted(outcome.regions, 'region')}")
    require_all_read(outcome.unreadable)
