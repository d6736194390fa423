"""Fewer threads while other programs are using the cores."""

import time
from typing import Any

import psutil
import pytorch_lightning as pl
import torch

SECONDS_BETWEEN_LOOKS = 0.5
BUSY_SHARE = 0.35
"""A core that others use for more than this is left to them."""


class KeepToFreeCores(pl.Callback):
    """torch's threads wait for each other at every operation, so one that shares its core slows all severalfold.

    The number of threads changes the rounding, so this is only for runs that go by the clock, which can't be repeated
    to the bit anyway.
    """

    def __init__(self, most_threads: int) -> None:
        self.most_threads = most_threads
        self._last = self._reading()

    @staticmethod
    def _reading() -> tuple[float, float]:
        """The time, and the seconds of our cores that went to this process or to nobody."""
        process, every = psutil.Process(), psutil.cpu_times(percpu=True)
        allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(every))  # not on macOS
        idle = sum(every[core].idle for core in allowed if core < len(every))
        return time.monotonic(), time.process_time() + idle

    def on_train_batch_end(self, *_: Any) -> None:
        if time.monotonic() - self._last[0] < SECONDS_BETWEEN_LOOKS:
            return
        (then, had), (now, has) = self._last, self._reading()
        self._last = now, has
        threads = max(1, min(self.most_threads, int((has - had) / (now - then) + BUSY_SHARE)))
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
