"""The command that writes a model for an app."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from komatrain.cli import printing
from komatrain.cli.options import Overwrite


def export(
    models: Annotated[
        list[str], Argument(metavar="MODEL...", help="A run, weights, or a shipped model. A bundle takes several.")
    ],
    to: Annotated[str, Option(metavar="bundle|onnx|tflite|pt|safetensors")],
    out: Annotated[Path | None, Option(help="The file to write. A run's goes in its folder by default.")] = None,
    precision: Annotated[str | None, Option(metavar="fp32|fp16|int8")] = None,
    data: Annotated[Path | None, Option(help="The corpus to calibrate and check on. By default a run's own.")] = None,
    style: Annotated[str | None, Option(help="Give the export this style's operating points.")] = None,
    rename: Annotated[
        list[str] | None, Option(metavar="LABEL=NAME", help="What a YOLO export calls this label's class.")
    ] = None,
    square: Annotated[bool, Option("--square", help="A square input, in place of a page-shaped one.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Export a model, or several as one bundle, and check that ready survived."""
    from komatrain.workflows.export import default_path, export

    names = dict(entry.partition("=")[::2] for entry in rename or ())
    result = export(
        models,
        to,
        out=out,
        precision=precision,
        data=data,
        style=style,
        rename=names,
        square=square,
        overwrite=overwrite,
    )
    path = out or default_path(models[0], to, precision)
    if result is None:
        print(path)
        return
    printing.export(path, result)
    if not result.passed:
        raise typer.Exit(1)
