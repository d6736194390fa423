"""The command that writes a model for an app."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from komatrain.cli import printing
from komatrain.cli.options import Overwrite


def export(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="A run. A bundle takes several models.")],
    to: Annotated[str, Option(metavar="onnx|tflite|bundle")],
    out: Annotated[Path | None, Option(help="The file to write, for a bundle.")] = None,
    precision: Annotated[str, Option(metavar="fp32|fp16|int8")] = "fp32",
    data: Annotated[Path | None, Option(help="The corpus to calibrate and check on. By default the run's own.")] = None,
    style: Annotated[str | None, Option(help="Give the export this style's operating points.")] = None,
    square: Annotated[bool, Option("--square", help="A square input, in place of a page-shaped one.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Export a detector, or several models as one bundle, and check that ready survived."""
    from komatrain.workflows.export import export

    result = export(
        models, to, out=out, precision=precision, data=data, style=style, square=square, overwrite=overwrite
    )
    printing.export(out or Path(models[0]) / result.file, result)
    if not result.passed:
        raise typer.Exit(1)
