"""The command that writes a model for an app."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from komatrain.cli import printing
from komatrain.cli.options import Overwrite


def export(
    run: Path,
    to: Annotated[str, Option(metavar="onnx|tflite")],
    precision: Annotated[str, Option(metavar="fp32|fp16|int8")] = "fp32",
    data: Annotated[Path | None, Option(help="The corpus to calibrate and check on. By default the run's own.")] = None,
    square: Annotated[bool, Option("--square", help="A square input, in place of a page-shaped one.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Export a detector, and check that its ready survived."""
    from komatrain.workflows.export import export

    result = export(run, to, precision=precision, data=data, square=square, overwrite=overwrite)
    printing.export(run, result)
    if not result.passed:
        raise typer.Exit(1)
