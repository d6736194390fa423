"""A cross-validated run goes on from what its folds have learnt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pytorch_lightning as pl
import torch

from komatrain.callbacks.averaging import Averaging
from komatrain.callbacks.state import RunState
from komatrain.inference.views import Found


@dataclass(frozen=True)
class FoldResults:
    held_out: Sequence[Found]
    """For each page, what the fold that never saw it found."""
    weights: Mapping[str, torch.Tensor]
    """The mean of the folds' weights. They stay near their common start, so the mean is as good a model as any."""


class StartFromFolds(pl.Callback):
    """It comes after the callback that scores the starting weights."""

    def __init__(self, state: RunState, averaging: Averaging, folds: FoldResults) -> None:
        self.state = state
        self.averaging = averaging
        self.folds = folds

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if not self.state.updates:
            self.averaging.restart_from(self.folds.weights)
