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
            if self.run.last.exists():
                self.run.last.replace(self.run.previous)


class Checkpoints(pl.Callback):
    def __init__(self, run: RunFolder, state: RunState) -> None:
        self.run, self.state = run, state

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.is_global_zero and self.state.history:
            write_csv(self.run.results_file, self.state.history)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        trainer.save_checkpoint(self.run.last, weights_only=False)
        if trainer.is_global_zero:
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
