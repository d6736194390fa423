"""The command that starts a round of labelling."""

from pathlib import Path
from typing import Annotated

from typer import Option

from komatrain.cli import printing
from komatrain.cli.options import Direction, Inputs, Layout, NameEncoding, Overwrite, Strip
from komatrain.datasets.io.unreadable import Skipped, require_all_read


def suggest(
    inputs: Inputs,
    model: Annotated[list[str], Option(help="The detectors that pick and box the pages, and any order model.")],
    count: Annotated[int, Option("-n", min=1, help="How many pages.")] = 20,
    out: Annotated[Path, Option(help="The folder for the new task.")] = Path("to-label"),
    to: Annotated[str, Option(metavar="label-studio|cvat")] = "label-studio",
    skip: Annotated[
        Path | None, Option(metavar="CORPUS", help="Pass over the pages that this corpus has labelled.")
    ] = None,
    root: Annotated[
        Path | None, Option(metavar="DIR", help="Label Studio's document root, which holds --out. By default --out.")
    ] = None,
    url_prefix: Annotated[
        str | None, Option(metavar="URL", help="Where that folder is served, if not as Label Studio's local files.")
    ] = None,
    direction: Direction = None,
    layout: Layout = None,
    strip: Strip = False,
    licence: Annotated[
        str | None, Option("--licence", "--license", help="The pages' licence, for the prepare command in README.txt.")
    ] = None,
    style: Annotated[str | None, Option(help="Their style tag, for the same command.")] = None,
    name_encoding: NameEncoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Pick the pages most worth labelling next, and write them as a new, pre-annotated task."""
    from komatrain.workflows.suggest import suggest

    skipped = Skipped()
    pages = suggest(
        inputs,
        model,
        out,
        count=count,
        to=to,
        skip=skip,
        root=root,
        url_prefix=url_prefix,
        direction=direction,
        layout=layout,
        strip=strip,
        licence=licence,
        style=style,
        name_encoding=name_encoding,
        unreadable=skipped,
        overwrite=overwrite,
    )
    printing.lines([*(page.name for page in pages), f"{out / 'README.txt'} says how to import the task."])
    require_all_read(skipped.errors)
