"""The moving average of the weights. It is what gets scored and saved."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import pytorch_lightning as pl
import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn

from komatrain.callbacks.state import RunState


def _floats(model: torch.nn.Module) -> list[torch.Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]


class Averaging(pl.Callback):
    """Lightning's WeightAveraging swaps weights for its own validation loop, which ready doesn't use.

    Checkpoints store a callback's state under its class name, so that name stays.
    """

    def __init__(self, model: torch.nn.Module, state: RunState) -> None:
        self._live = model
        self._state = state
        self._average = copy.deepcopy(model).eval().requires_grad_(False)
        self._updates = 0

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._average.to(pl_module.device)
        self._averaged_tensors = _floats(self._average)
        self._live_tensors = _floats(self._live)
        self._seen_updates = self._state.updates

    def on_train_batch_end(self, *_: Any) -> None:
        if self._state.updates == self._seen_updates:
            return
        self._seen_updates = self._state.updates
        if self._state.update_was_finite:
            self._updates += 1
            config = self._state.config
            decay = config.average_decay * (1 - math.exp(-self._updates / config.average_ramp))
            get_ema_multi_avg_fn(decay)(self._averaged_tensors, self._live_tensors, None)
            return
        # The update was skipped, but the forward pass has already spoilt BatchNorm's statistics.
        for live, averaged in zip(self._live.buffers(), self._average.buffers(), strict=True):
            live.copy_(torch.where(live.isfinite(), live, averaged))

    def model(self, trainer: pl.Trainer) -> torch.nn.Module:
        """The same on every rank: BatchNorm's statistics are per rank, so rank 0's are taken."""
        if trainer.world_size > 1:
            for buffer in self._average.buffers():
                torch.distributed.broadcast(buffer, 0)
        return self._average

    def restart_from(self, weights: Mapping[str, torch.Tensor]) -> None:
        self._live.load_state_dict(weights)
        self._average.load_state_dict(weights)

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self._average.state_dict(), "updates": self._updates}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._average.load_state_dict(state_dict["weights"])
        self._updates = state_dict["updates"]
