"""Which page each training sample comes from. It depends on the seed and epoch alone, so a resume is exact."""

import math
from collections.abc import Sequence

import numpy as np

from komatrain.configs.schema import TrainConfig
from komatrain.datasets.page_scale import PAGE_ASPECT
from komatrain.geometry import Array
from komatrain.pages import Page


def pagefuls(page: Page) -> int:
    """How many pages' worth of picture this is: two for a spread, many for a strip."""
    width, height = page.size
    return max(1, round(max(height / width / PAGE_ASPECT, width / height * PAGE_ASPECT)))


def epoch_samples(pages: Sequence[Page], config: TrainConfig) -> int:
    once = sum(pagefuls(page) for page in pages)
    return max(once, min(once * config.repeats, config.epoch_size))


class DrawOrder:
    """Each style gets an equal part of an epoch. Numbers from `len(pages)` up stand for generated pages."""

    def __init__(self, pages: Sequence[Page], config: TrainConfig, generated: float, seed: int) -> None:
        self.seed = seed
        every = np.repeat(np.arange(len(pages)), [pagefuls(page) for page in pages])
        style = np.array([page.style or "" for page in pages])[every]
        styles = [every[style == name] for name in np.unique(style)]
        self.pools = [*styles, len(pages) + np.arange(config.generated_pages)]
        self.updates = math.ceil(epoch_samples(pages, config) / (config.batch * config.accumulate))
        total = self.updates * config.batch * config.accumulate
        shares = [(1 - generated) / len(styles)] * len(styles) + [generated]
        self.counts = np.diff(np.round(np.cumsum([0, *shares]) * total).astype(int))

    def epoch(self, epoch: int) -> Array:
        drawn = []
        for number, (pool, count) in enumerate(zip(self.pools, self.counts, strict=True)):
            # A pool is one endless run of shuffles, so that a large one is gone through before any page repeats.
            first, skip = divmod(epoch * int(count), len(pool))
            rounds = range(first, first + (skip + count) // len(pool) + 1)
            shuffles = [np.random.default_rng([self.seed, number, n]).permutation(pool) for n in rounds]
            drawn.append(np.concatenate(shuffles)[skip : skip + count])
        return np.random.default_rng([self.seed, epoch]).permutation(np.concatenate(drawn))
