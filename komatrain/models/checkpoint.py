"""The model in a run's checkpoint: the last epoch's, whichever epoch the run kept."""

from pathlib import Path
from typing import Any

import torch
from msgspec.structs import replace

from komatrain.errors import UserError
from komatrain.evaluation.operating_point import OperatingPoint
from komatrain.models.family import Weights
from komatrain.runs.folder import is_whole_archive


def read_checkpoint(path: Path) -> dict[str, Any]:
    return torch.load(path, "cpu", weights_only=True, mmap=True)


def averaged_weights(checkpoint: dict[str, Any]) -> dict[str, torch.Tensor]:
    return checkpoint["callbacks"]["Averaging"]["weights"]


def last_epoch(path: Path, kept: Weights) -> Weights:
    """The kept model, loaded with the checkpoint's weights. Only the main label's shared point is the epoch's own."""
    if not is_whole_archive(path):
        raise UserError(f"{path} is damaged. Give the run's folder, for the epoch that it kept.")
    checkpoint = read_checkpoint(path)
    row = checkpoint["run_state"]["history"][-1]
    if row["epoch"] == kept.info.epoch:
        return kept
    kept.model.load_state_dict(averaged_weights(checkpoint))
    point = OperatingPoint(row["val/confidence"], row["val/policy"], row["val/cap"])
    info = replace(
        kept.info,
        points=kept.info.points | {kept.info.labels[0]: point},
        style_points={},
        epoch=row["epoch"],
        ready=row["val/ready"],
        mean_share=row["val/mean_share"],
    )
    return Weights(kept.model, info)
