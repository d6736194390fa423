"""`komatrain export --to bundle`: several models as one ONNX file, from a page's pixels to its ordered crops."""

from collections.abc import Sequence

from komatrain.files import PathLike
from komatrain.runs.folder import ExportRecord


def export_bundle(
    models: PathLike | Sequence[PathLike],
    *,
    data: PathLike | None = None,
    out: PathLike,
    style: str | None = None,
    overwrite: bool = False,
) -> ExportRecord:
    raise NotImplementedError
