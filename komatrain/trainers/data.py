"""The detector's DataModule: each rank's part of each batch."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import cv2
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, Dataset, Sampler

from komatrain.callbacks.state import RunState
from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.datasets.training.sampler import DrawOrder
from komatrain.errors import UserError
from komatrain.parallel import threaded_map


class TensorBatch(NamedTuple):
    """A `Batch`, in a form that Lightning can move to a device."""

    pixels: torch.Tensor
    boxes: torch.Tensor
    unknown: torch.Tensor
    problem: str = ""
    """Why a page couldn't be read. Raised in a loader worker, it would arrive wrapped in a traceback."""


class Batches(Dataset[TensorBatch]):
    def __init__(self, maker: BatchMaker) -> None:
        self.maker = maker

    def __getitem__(self, draw: Draw) -> TensorBatch:
        try:
            batch = self.maker(draw)
        except (UserError, FileNotFoundError) as error:
            return TensorBatch(torch.empty(0), torch.empty(0), torch.empty(0), str(error))
        return TensorBatch(
            torch.from_numpy(batch.pixels), torch.from_numpy(batch.boxes), torch.from_numpy(batch.unknown)
        )


def parts_per_batch(config: DetectorConfig) -> int:
    """Into how many passes a device's share of a batch is cut, to keep to `trainer.device_batch`."""
    share = config.train.batch // (config.trainer.ranks)
    return next(
        parts
        for parts in range(1, share + 1)
        if share % parts == 0 and share // parts <= (config.trainer.device_batch or share)
    )


class Draws(Sampler[Draw]):
    def __init__(self, config: DetectorConfig, order: DrawOrder, state: RunState, rank: int) -> None:
        self.config = config
        self.order = order
        self.state = state
        self.rank = rank
        self.ranks = config.trainer.ranks
        self.parts = parts_per_batch(config)

    def __len__(self) -> int:
        return self.order.updates * self.config.train.accumulate * self.parts

    def __iter__(self) -> Iterator[Draw]:
        epoch = self.state.epochs
        size = self.config.train.batch // (self.ranks * self.parts)
        pages = self.order.epoch(epoch).tolist()
        mosaic = self.state.mosaic_is_on(self.config.augment.close_mosaic)
        for number in range(len(self)):
            first = (number * self.ranks + self.rank) * size
            yield Draw(epoch, number // self.parts, first, tuple(pages[first : first + size]), mosaic)


def _one_thread(_: int) -> None:
    cv2.setNumThreads(0)


class _MadeAhead:
    """Batches from a thread, which starts at once, where a worker process would first import torch."""

    def __init__(self, batches: Batches, draws: Draws) -> None:
        self.batches = batches
        self.draws = draws

    def __len__(self) -> int:
        return len(self.draws)

    def __iter__(self) -> Iterator[TensorBatch]:
        return threaded_map(self.batches.__getitem__, self.draws, threads=1)


class DetectorData(pl.LightningDataModule):
    def __init__(self, batches: Batches, draws: Draws, workers: int, pinned: bool, on_thread: bool) -> None:
        super().__init__()
        self.batches = batches
        self.draws = draws
        self.workers = workers
        self.pinned = pinned
        self.on_thread = on_thread

    def train_dataloader(self) -> Iterable[TensorBatch]:
        if self.on_thread:
            return _MadeAhead(self.batches, self.draws)
        # Spawned everywhere, as on Windows and macOS: a fork of a process with threads can hang.
        workers: dict[str, Any] = {
            "multiprocessing_context": "spawn",
            "persistent_workers": True,
            "worker_init_fn": _one_thread,
        }
        return DataLoader(
            self.batches,
            batch_size=None,
            sampler=self.draws,
            num_workers=self.workers,
            pin_memory=self.pinned,
            **(workers if self.workers else {}),
        )
