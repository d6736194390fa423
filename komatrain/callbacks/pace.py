"""How fast a run trains, and how busy its GPU is."""

import statistics
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from msgspec import Struct

from komatrain.files import write_json

WARM_UP_BATCHES = 30
"""On a GPU: they hold the choice of kernels and the recording of graphs."""
SECONDS_BETWEEN_READINGS = 0.2


class Pace(Struct, frozen=True):
    samples_per_second: float
    """Over all devices."""
    busy: float | None
    """The share of the time in which rank 0's GPU ran a kernel."""
    sums_agree: bool
    all_reduce_ms: float | None
    """For a tensor as large as the gradients."""


def busy_share() -> float | None:
    """Of the last moment, as the driver reports it for the current GPU."""
    try:
        return torch.cuda.utilization() / 100
    except Exception:  # not every card or driver says, and their libraries have errors of their own
        return None


def mean_busy(readings: Iterable[float | None]) -> float | None:
    known = [reading for reading in readings if reading is not None]
    return statistics.mean(known) if known else None


def _wait_for(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.monotonic()


class MeasurePace(pl.Callback):
    """Writes a `Pace` to `file` after `seconds` of training, and ends the run."""

    def __init__(self, file: str, seconds: float) -> None:
        self.file = Path(file)
        self.seconds = seconds
        self._started: float | None = None
        self._samples = 0
        self._busy: list[float | None] = []
        self._sums_agree = True
        self._all_reduce_ms: float | None = None

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        ranks, device = trainer.world_size, pl_module.device
        if ranks == 1:
            return
        size, times = sum(parameter.numel() for parameter in pl_module.parameters()), []
        for _ in range(5):
            own = torch.full((size,), trainer.global_rank + 1.0, device=device)
            started = _wait_for(device)
            torch.distributed.all_reduce(own)
            times.append(_wait_for(device) - started)
            self._sums_agree &= bool((own == ranks * (ranks + 1) / 2).all())
        self._sums_agree = trainer.strategy.reduce_boolean_decision(self._sums_agree)
        self._all_reduce_ms = 1000 * statistics.median(times)

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        device = pl_module.device
        if self._started is None:
            if batch_idx >= (WARM_UP_BATCHES if device.type == "cuda" else 1):
                self._started = _wait_for(device)
            return
        self._samples += len(batch.pixels) * trainer.world_size
        elapsed = torch.tensor(time.monotonic() - self._started)
        if trainer.world_size > 1:
            torch.distributed.broadcast(elapsed, 0)
        if elapsed > SECONDS_BETWEEN_READINGS * (len(self._busy) + 1):
            self._busy.append(busy_share() if device.type == "cuda" else None)
        if elapsed >= self.seconds:
            rate = self._samples / (_wait_for(device) - self._started)
            busy = mean_busy(self._busy)
            if trainer.is_global_zero:
                write_json(self.file, Pace(rate, busy, self._sums_agree, self._all_reduce_ms))
            trainer.should_stop = True
