"""Stopping cleanly on a signal, and which SLURM job this process is in."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from komatrain.errors import Stopped

TIME_WARNINGS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
"""What `sbatch --signal` and submitit send before the time limit. Windows has neither."""
STOPS = [signal.SIGINT, signal.SIGTERM, *TIME_WARNINGS]


def can_handle_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def handling_stops(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in (STOPS if can_handle_signals() else [])}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Every file is written atomically, so a job can stop anywhere, and a handler has nothing to save."""
    stopping = False

    def stop(number: int, _: FrameType | None) -> None:
        nonlocal stopping
        if not stopping or number == signal.SIGINT:
            stopping = True
            raise Stopped(number)

    with handling_stops(stop):
        yield


def slurm_job() -> str | None:
    return os.environ.get("SLURM_JOB_ID") or None


def times_requeued() -> int:
    return int(os.environ.get("SLURM_RESTART_COUNT") or 0)


def was_requeued() -> bool:
    return times_requeued() > 0
