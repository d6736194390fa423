"""What a recipe that suits a CPU becomes on a GPU."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from komatrain.callbacks.state import Row
from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.training.sampler import epoch_samples
from komatrain.errors import UserError
from komatrain.models.hardware import Hardware
from komatrain.pages import Page
from komatrain.trainers.plan import Plan

FEW_PAGES = 100
"""A run on fewer keeps the recipe's batch, as does one that cross-validates. Their rates were tuned at it."""
LONGER_EPOCHS = 8
"""Under a time budget. A GPU gets through a CPU's epoch in less time than scoring and saving it take."""


def gpu_batch(config: DetectorConfig) -> int:
    ranks = config.trainer.ranks
    return max(config.train.batch, math.ceil((config.trainer.gpu_batch or 0) / ranks) * ranks)


def _changed(config: DetectorConfig, samples: float, **train: Any) -> DetectorConfig:
    """With an epoch of so many samples."""
    length = math.ceil(samples)
    return dataclasses.replace(
        config, train=dataclasses.replace(config.train, repeats=length, epoch_size=length, **train)
    )


def with_batch(config: DetectorConfig, pages: Sequence[Page], batch: int) -> DetectorConfig:
    """Four times the batch has twice the rate and twice the samples, so half the updates move the weights as far."""
    train = config.train
    if batch == train.batch:
        return config
    root = math.sqrt(batch / train.batch)
    return _changed(
        config,
        epoch_samples(pages, train) * root,
        batch=batch,
        lr=train.lr * root,
        finetune_lr=train.finetune_lr and train.finetune_lr * root,
        average_decay=train.average_decay**root,
        average_ramp=train.average_ramp / root,
    )


def _with_longer_epochs(config: DetectorConfig, pages: Sequence[Page]) -> DetectorConfig:
    if config.train.epochs:
        return config
    samples = epoch_samples(pages, config.train)
    return _changed(config, max(samples, min(samples, config.train.epoch_size) * LONGER_EPOCHS))


def adapted(config: DetectorConfig, plan: Plan, hardware: Hardware, saved: Row | None) -> DetectorConfig:
    """A run keeps the batch that it began with, wherever it resumes."""
    batch, on_gpu = config.train.batch, hardware.device == "cuda"
    if saved:
        batch = saved.get("batch", batch)
    elif on_gpu:
        few = plan.few_pages is not None or (len(plan.train) < FEW_PAGES and plan.generated < 1)
        batch = batch if few else gpu_batch(config)
    if batch % config.trainer.ranks:
        raise UserError(f"The run began with a batch of {batch}, which {config.trainer.ranks} devices can't share.")
    return with_batch(_with_longer_epochs(config, plan.train) if on_gpu else config, plan.train, batch)
