"""Work spread over this process's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from komatrain.errors import UserError

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    """The cores that this process may use. A launcher that shares a machine sets KOMATRAIN_CORES."""
    for variable in ("KOMATRAIN_CORES", "SLURM_CPUS_PER_TASK"):
        granted = os.environ.get(variable, "").strip()
        if granted.isdecimal():
            return max(1, int(granted))
        if granted.lower() not in ("", "auto"):
            raise UserError(f"{variable} can't be {granted!r}. Set it to a whole number of cores, or to auto.")
    from joblib import cpu_count  # knows of affinity masks and container quotas, but is slow to import

    return int(cpu_count())


def threaded_map(work: Callable[[T], R], items: Iterable[T], threads: int | None = None) -> Iterator[R]:
    """`map` on threads, in order, and never more than a few items ahead of the consumer."""
    threads = threads or cores()
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
