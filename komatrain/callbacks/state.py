"""How far a run has come. The module and the callbacks share it, and checkpoints store it."""

import time
from dataclasses import dataclass, field
from typing import Any

from komatrain.configs.schema import TrainConfig
from komatrain.evaluation.evidence import wilson_interval

Row = dict[str, Any]
DRAWS_AT_FULL_RATE = 500
"""Of each of a few pages. A GPU draws them far more often in the same minutes, and would learn them by heart."""


@dataclass
class RunState:
    config: TrainConfig
    updates_per_epoch: int
    clock_start: float = field(default_factory=time.monotonic)
    few_regions: float | None = None
    """How many regions the figures rest on, if those are too few to tell close epochs apart."""
    few_pages: int | None = None
    """How many pages train, in a run that cross-validates."""
    epochs: int = 0
    updates: int = 0
    seconds: float = 0.0
    """Spent so far, over all attempts. Every rank holds rank 0's reading."""
    scoring_seconds: float = 0.0
    history: list[Row] = field(default_factory=list)
    """The rows of results.csv."""
    losses: list[float] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    """What the run must say of its result."""
    ready_before: list[bool] = field(default_factory=list)
    """Which validation regions the starting weights have ready, at their own operating point."""
    ready_kept: list[bool] = field(default_factory=list)
    """The same for the epoch that is kept."""
    update_was_finite: bool = True
    done: bool = False

    def read_clock(self) -> float:
        return time.monotonic() - self.clock_start

    @property
    def progress(self) -> float:
        """From 0 to 1, by epochs or by the time budget, whichever runs out first."""
        epochs, minutes = self.config.epochs, self.config.minutes
        by_epochs = self.updates / (epochs * self.updates_per_epoch) if epochs else 0.0
        by_time = (self.seconds + self.scoring_seconds) / (minutes * 60) if minutes else 0.0
        return min(1.0, max(by_epochs, by_time))

    @property
    def lr_factor(self) -> float:
        warmup = max(self.config.warmup_steps, self.config.warmup_epochs * self.updates_per_epoch, 1)
        rising = max((self.updates + 1) / warmup, self.progress * 5)  # a short run warms up within its first fifth
        return min(1.0, rising) * (1 - self.progress * (1 - self.config.final_lr)) * self._for_few_pages

    @property
    def _for_few_pages(self) -> float:
        config = self.config
        if not (self.few_pages and config.finetune_lr and self.updates):
            return 1.0
        draws = self.updates * config.batch * config.accumulate / self.few_pages
        return min(1.0, DRAWS_AT_FULL_RATE * self.progress / draws)

    def mosaic_is_on(self, last_epochs: int) -> bool:
        if self.config.epochs:
            return self.epochs < self.config.epochs - last_epochs
        return not last_epochs or self.progress < 5 / 6

    @property
    def best(self) -> Row | None:
        """The earliest epoch with the highest ready, mean share breaking ties.

        On few regions, it is the latest epoch that can't be told apart from that one.
        """
        highest = max(self.history, key=lambda row: (row["val/ready"], row["val/mean_share"]), default=None)
        if highest is None or not self.few_regions:
            return highest
        floor, _ = wilson_interval(highest["val/ready"], self.few_regions)
        return next(row for row in reversed(self.history) if row["val/ready"] >= floor)

    def saved(self) -> Row:
        names = (
            "epochs",
            "updates",
            "seconds",
            "scoring_seconds",
            "history",
            "caveats",
            "ready_before",
            "ready_kept",
            "done",
        )
        return {name: getattr(self, name) for name in names} | {"batch": self.config.batch}

    def restore(self, saved: Row) -> None:
        vars(self).update({name: value for name, value in saved.items() if name != "batch"})
        self.clock_start = time.monotonic() - self.seconds
