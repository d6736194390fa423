"""From what a user calls a model to its file."""

from pathlib import Path

from komatrain.errors import UserError
from komatrain.files import PathLike
from komatrain.models.registry import FAMILIES
from komatrain.runs.folder import RunFolder

SHIPPED_FOLDER = Path(__file__).parent / "shipped"
SHIPPED = {"text": "text.pt", "panel": "panel.pt", "order": "order.onnx"}
MODEL_SUFFIXES = (*(family.suffix for family in FAMILIES.values()), ".onnx", ".tflite")


def model_file(model: PathLike) -> Path | None:
    """None if it is no run, model file or shipped name. A run folder called `text` wins over the shipped model."""
    path = Path(model)
    if RunFolder(path).exists:
        return RunFolder(path).model_file
    if str(model) in SHIPPED:
        return SHIPPED_FOLDER / SHIPPED[str(model)]
    return path if path.is_file() and path.suffix.lower() in MODEL_SUFFIXES else None


def files_of(model: PathLike) -> list[Path]:
    """All that a model is made of, for `Outputs` to protect."""
    run = RunFolder(model)
    if run.exists:
        return run.files
    return [path] if (path := model_file(model)) else []


def require_model_file(model: PathLike) -> Path:
    if (path := model_file(model)) is None:
        raise UserError(
            f"{model} isn't a model. Give a run folder, a file that ends in {', '.join(MODEL_SUFFIXES)}, "
            f"or one of: {', '.join(SHIPPED)}."
        )
    return path
