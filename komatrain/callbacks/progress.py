"""A progress bar that shows ready, and one line an epoch."""

from typing import Any

import pytorch_lightning as pl

from komatrain.callbacks.state import Row, RunState
from komatrain.console import progress_bar, say


def describe(row: Row) -> str:
    styles = [
        f"{key.removeprefix('val/ready/')} {value:.1%}" for key, value in row.items() if key.startswith("val/ready/")
    ]
    area = f" of {row['val/area_ratio']:.1f} times its area" if row.get("val/area_ratio") else ""
    return (
        f"ready {row['val/ready']:.1%}{' (' + ', '.join(styles) + ')' if styles else ''}, "
        f"ceiling {row['val/ceiling']:.1%}, "
        f"{row['val/crops_per_region']:.2f} crops per region{area}, "
        f"at conf {row['val/confidence']:g}, {row['val/policy']}:{row['val/cap']:g}"
    )


class ShowProgress(pl.Callback):
    def __init__(self, state: RunState, stage: str = "") -> None:
        """A `stage` is shown in place of the epoch."""
        self.stage = stage
        self.state = state
        self.bar = progress_bar()
        self.task = self.bar.add_task("training", total=1.0)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if self.state.epochs:
            say(f"Resuming {self.stage}." if self.stage else f"Resuming after epoch {self.state.epochs}.")
        elif self.state.history:
            say(f"Starting weights: {describe(self.state.history[0])}")
        self.bar.start()

    def on_train_batch_end(self, *_: Any) -> None:
        best = self.state.best
        ready = f", best ready {best['val/ready']:.1%}" if best else ""
        description = self.stage or f"epoch {self.state.epochs + 1}{ready}"
        self.bar.update(self.task, completed=self.state.progress, description=description)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if self.stage:
            return
        row = self.state.history[-1]
        mark = "  (kept)" if self.state.few_regions else "  (best)"
        say(f"Epoch {row['epoch']}, {row['seconds']:.0f} s: {describe(row)}{mark if row is self.state.best else ''}")

    def on_train_end(self, *_: Any) -> None:
        self.bar.stop()

    def on_exception(self, *_: Any) -> None:
        self.bar.stop()
