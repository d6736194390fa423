"""The detector's DataModule: each rank's part of each batch."""

from collections.abc import Iterator
from typing import NamedTuple

import pytorch_lightning as pl
import torch

from komatrain.callbacks.state import RunState
from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.training.batches import Batch, BatchMaker, Draw
from komatrain.datasets.training.sampler import DrawOrder
from komatrain.datasets.training.workers import Workers
from komatrain.parallel import threaded_map


class TensorBatch(NamedTuple):
    """A `Batch`, in a form that Lightning can move to a device."""

    pixels: torch.Tensor
    boxes: torch.Tensor
    unknown: torch.Tensor
    problem: str = ""
    """Why a page couldn't be read."""


def _as_tensors(batch: Batch | str) -> TensorBatch:
    if isinstance(batch, str):
        return TensorBatch(torch.empty(0), torch.empty(0), torch.empty(0), batch)
    return TensorBatch(torch.from_numpy(batch.pixels), torch.from_numpy(batch.boxes), torch.from_numpy(batch.unknown))


class Batches:
    def __init__(self, maker: BatchMaker) -> None:
        self.maker = maker

    def __getitem__(self, draw: Draw) -> TensorBatch:
        return _as_tensors(self.maker.batch_or_problem(draw))


def parts_per_batch(config: DetectorConfig) -> int:
    """Into how many passes a device's share of a batch is cut, to keep to `trainer.device_batch`."""
    share = config.train.batch // (config.trainer.ranks)
    return next(
        parts
        for parts in range(1, share + 1)
        if share % parts == 0 and share // parts <= (config.trainer.device_batch or share)
    )


class Draws:
    def __init__(self, config: DetectorConfig, order: DrawOrder, state: RunState, rank: int) -> None:
        self.config = config
        self.order = order
        self.state = state
        self.rank = rank
        self.ranks = config.trainer.ranks
        self.parts = parts_per_batch(config)
        self.size = config.train.batch // (self.ranks * self.parts)

    def __len__(self) -> int:
        return self.order.updates * self.config.train.accumulate * self.parts

    def __iter__(self) -> Iterator[Draw]:
        epoch, size = self.state.epochs, self.size
        pages = self.order.epoch(epoch).tolist()
        mosaic = self.state.mosaic_is_on(self.config.augment.close_mosaic)
        for number in range(len(self)):
            first = (number * self.ranks + self.rank) * size
            yield Draw(epoch, number // self.parts, first, tuple(pages[first : first + size]), mosaic)


class Loader:
    """An epoch's batches at each pass: from worker processes, from a thread, or made when they are asked for."""

    def __init__(self, maker: BatchMaker, draws: Draws, workers: int, on_thread: bool = False) -> None:
        self.batches = Batches(maker)
        self.draws = draws
        self.for_gpu = False
        """Set once the device has been verified, which the workers don't wait for."""
        self.on_thread = on_thread
        self._workers = Workers(maker, workers, draws.size) if workers else None

    def __len__(self) -> int:
        return len(self.draws)

    def __iter__(self) -> Iterator[TensorBatch]:
        if self._workers:
            return map(self._handed_over, self._workers.batches(self.draws))
        if self.on_thread:
            return threaded_map(self.batches.__getitem__, self.draws, threads=1)
        return map(self._handed_over, map(self.batches.maker.batch_or_problem, self.draws))

    def _handed_over(self, batch: Batch | str) -> TensorBatch:
        """A worker will reuse its pixels' memory, so they are copied: for a GPU, to where it can fetch them itself."""
        tensors = _as_tensors(batch)
        if self.for_gpu and not tensors.problem:
            return TensorBatch(tensors.pixels.pin_memory(), tensors.boxes.pin_memory(), tensors.unknown.pin_memory())
        return tensors._replace(pixels=tensors.pixels.clone()) if self._workers else tensors

    def close(self) -> None:
        if self._workers:
            self._workers.close()


class DetectorData(pl.LightningDataModule):
    def __init__(self, loader: Loader) -> None:
        super().__init__()
        self.loader = loader

    def train_dataloader(self) -> Loader:
        return self.loader
