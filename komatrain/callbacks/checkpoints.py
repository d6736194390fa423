"""`last.ckpt` and `results.csv`, written whole after every epoch."""

import io
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from komatrain.callbacks.state import RunState
from komatrain.files import replacing, write_csv
from komatrain.runs.folder import RunFolder


class KeepingPrevious(TorchCheckpointIO):
    """Lightning's own save isn't atomic across file systems, and keeps nothing to fall back on."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        with replacing(Path(path)) as scratch:
            scratch.write_bytes(buffer.getbuffer())
            if Path(path) == self.run.last and self.run.last.exists():
                self.run.last.replace(self.run.previous)


class Checkpoints(pl.callbacks.Checkpoint):
    """Lightning runs a `Checkpoint` last, so what other callbacks make of an epoch is saved with it."""

    def __init__(self, run: RunFolder, state: RunState) -> None:
        self.run = run
        self.state = state

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.is_global_zero and self.state.history:
            write_csv(self.run.results_file, self.state.history)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # A stop that a user's callback asked for ends the run too.
        trainer.should_stop = trainer.strategy.reduce_boolean_decision(trainer.should_stop, all=False)
        self.state.done = trainer.should_stop
        trainer.save_checkpoint(self.run.last, weights_only=False)
        if trainer.is_global_zero and self.state.history:  # a fold scores no epoch
            write_csv(self.run.results_file, self.state.history)

    def on_save_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        # RunState counts the epochs. Lightning's batch counters would be wrong after a change of per-device batch.
        del checkpoint["loops"]
        checkpoint["run_state"] = self.state.saved()

    def on_load_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self.state.restore(checkpoint["run_state"])
        # Users' callbacks and loggers go by `current_epoch` and `global_step`.
        epochs, steps = trainer.fit_loop.epoch_progress, trainer.fit_loop.epoch_loop
        for count in ("ready", "started", "processed", "completed"):
            setattr(epochs.current, count, self.state.epochs)
        steps.automatic_optimization.optim_progress.optimizer.step.total.completed = self.state.updates
