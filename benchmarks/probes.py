"""Lightning callbacks that the benchmarks put into a run, through `trainer.callbacks`."""

import time
from pathlib import Path

import psutil
import pytorch_lightning as pl

from komatrain.callbacks.ready import ReadySelection
from komatrain.models.family import Weights
from komatrain.models.weights import as_stored, write_weights


class UpdateRate(pl.Callback):
    """Prints the updates a second over `seconds`, after `warm_up` seconds, and ends the run."""

    def __init__(self, warm_up: float = 2.5, seconds: float = 4) -> None:
        self.warm_up = warm_up
        self.seconds = seconds
        self.times: list[float] = []

    def on_train_batch_end(self, trainer: pl.Trainer, *_: object) -> None:
        self.times.append(time.monotonic())
        if self.times[-1] - self.times[0] > self.warm_up + self.seconds and not trainer.should_stop:
            counted = [at for at in self.times if at - self.times[0] > self.warm_up]
            print((len(counted) - 1) / (counted[-1] - counted[0]), flush=True)
            trainer.should_stop = True


class Snapshots(pl.Callback):
    """Keeps the averaged weights every so often, named by the seconds since the process started, until `until`."""

    def __init__(self, folder: str, every: float, until: float) -> None:
        self.folder = Path(folder)
        self.every = every
        self.until = until
        self.started = psutil.Process().create_time()
        self.last = 0.0

    def on_train_batch_end(self, trainer: pl.Trainer, *_: object) -> None:
        if time.time() - self.last < self.every:
            return
        selection = next(one for one in trainer.callbacks if isinstance(one, ReadySelection))
        self.last = time.time()
        path = self.folder / f"at-{self.last - self.started:08.1f}{selection.run.best.suffix}"
        write_weights(path, Weights(as_stored(selection.averaging.model(trainer)), selection.info))
        if self.last - self.started > self.until:
            trainer.should_stop = True
