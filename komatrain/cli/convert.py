"""The command that writes other tools' formats."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from komatrain.cli.options import Overwrite


def convert(
    source: Annotated[Path, Argument(help="A corpus or a pages file.")],
    to: Annotated[str, Option(help="yolo, yolo-seg, coco, cvat, label-studio, acbf, kumiko, panelreader or pages.")],
    out: Annotated[Path, Option(help="A file; a folder for YOLO, and for a file for each book.")],
    label: Annotated[list[str] | None, Option(help="Keep only this label. Repeat it for several.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write labels or predictions in another tool's format."""
    from komatrain.workflows.convert import convert

    print(convert(source, to, out, labels=label or (), overwrite=overwrite))
