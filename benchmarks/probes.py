"""Lightning callbacks that the benchmarks put into a run, through `trainer.callbacks`."""

import time
from pathlib import Path

import psutil
import pytorch_lightning as pl
import torch

from komatrain.callbacks.ready import ReadySelection
from komatrain.files import write_json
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


class LateSnapshots(pl.Callback):
    """The same for a GPU: copies stay on it until the run ends, and the gaps between them grow with the time."""

    def __init__(self, folder: str, every: float, growth: float) -> None:
        self.folder = Path(folder)
        self.every = every
        self.growth = growth
        self.started = psutil.Process().create_time()
        self.updates: list[float] = []
        self.kept: dict[float, dict[str, torch.Tensor]] = {}

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.selection = next(one for one in trainer.callbacks if isinstance(one, ReadySelection))
        self.batch = self.selection.state.config.batch

    def _keep(self, trainer: pl.Trainer) -> None:
        weights = {name: one.clone() for name, one in self.selection.averaging.model(trainer).state_dict().items()}
        if torch.cuda.is_available():
            torch.cuda.synchronize()  # the host is many updates ahead
        self.kept[time.time() - self.started] = weights

    def on_train_batch_end(self, trainer: pl.Trainer, *_: object) -> None:
        self.updates.append(now := time.time() - self.started)
        if now - max(self.kept, default=0) >= max(self.every, self.growth * (now - self.updates[0])):
            self._keep(trainer)

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._keep(trainer)
        model = as_stored(self.selection.averaging.model(trainer))
        for at, weights in self.kept.items():
            model.load_state_dict(weights)
            path = self.folder / f"at-{at:08.1f}{self.selection.run.best.suffix}"
            write_weights(path, Weights(model, self.selection.info))
        write_json(self.folder / "updates.json", {"seconds": self.updates, "batch": self.batch})
