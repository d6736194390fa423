"""The moving average of the weights. It is what gets scored and saved."""

from typing import Any

import pytorch_lightning as pl
import torch

from komatrain.callbacks.state import RunState
from komatrain.models.yolo.upstream import DetectionModel, ModelEMA


class Averaging(pl.Callback):
    def __init__(self, model: DetectionModel, state: RunState) -> None:
        self._live, self._state = model, state
        self._average = ModelEMA(model, state.config.average_decay, state.config.average_ramp)  # type: ignore[arg-type]
        self._seen_updates = 0

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._average.ema.to(pl_module.device)
        self._seen_updates = self._state.updates

    def on_train_batch_end(self, *_: Any) -> None:
        if self._state.updates == self._seen_updates:
            return
        self._seen_updates = self._state.updates
        if self._state.update_was_finite:
            self._average.update(self._live)
            return
        # The update was skipped, but the forward pass has already spoilt BatchNorm's statistics.
        for live, averaged in zip(self._live.buffers(), self._average.ema.buffers(), strict=True):
            live.copy_(torch.where(live.isfinite(), live, averaged))

    def model(self, trainer: pl.Trainer) -> DetectionModel:
        """The same on every rank: BatchNorm's statistics are per rank, so rank 0's are taken."""
        if trainer.world_size > 1:
            for buffer in self._average.ema.buffers():
                torch.distributed.broadcast(buffer, 0)
        return self._average.ema  # type: ignore[return-value]

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self._average.ema.state_dict(), "updates": self._average.updates}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._average.ema.load_state_dict(state_dict["weights"])
        self._average.updates = state_dict["updates"]
