"""From what a user calls a model to its file."""

import os
from pathlib import Path

from komatrain.errors import UserError
from komatrain.files import PathLike
from komatrain.models.registry import FAMILIES
from komatrain.runs.folder import RunFolder

SHIPPED_FOLDER = Path(__file__).parent / "shipped"
SHIPPED = {
    "text": "text.pt",
    "panel": "panel.pt",
    "text-lite": "text-lite.safetensors",
    "panel-lite": "panel-lite.safetensors",
    "order": "order.onnx",
}
MODEL_SUFFIXES = (*(family.suffix for family in FAMILIES.values()), ".onnx", ".tflite")


def is_last_epoch(path: Path) -> bool:
    """A run's `last.ckpt` is a model only there, since the run's weights file describes its network."""
    run = RunFolder(path.parent)
    return path == run.last and run.exists


def model_file(model: PathLike) -> Path | None:
    """None if it is no run, model file or shipped name. A run folder called `text` wins over the shipped model."""
    path = Path(model)
    if RunFolder(path).exists:
        return RunFolder(path).model_file
    if str(model) in SHIPPED:
        return SHIPPED_FOLDER / SHIPPED[str(model)]
    return path if path.is_file() and (path.suffix.lower() in MODEL_SUFFIXES or is_last_epoch(path)) else None


def starting_file(weights: str) -> Path | None:
    """The file that `model.weights` stands for, if any.

    Recipes use names, so a name means the same in every folder: a run called `text` is `./text` here.
    """
    if weights in SHIPPED:
        return SHIPPED_FOLDER / SHIPPED[weights]
    is_a_name = any(weights in family.own_names for family in FAMILIES.values())
    return None if is_a_name and os.path.isdir(weights) else model_file(weights)


def files_of(model: PathLike) -> list[Path]:
    """All that a model is made of, for `Outputs` to protect."""
    run = RunFolder(Path(model).parent if is_last_epoch(Path(model)) else model)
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
