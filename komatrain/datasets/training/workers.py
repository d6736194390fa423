"""Processes that make batches.

`multiprocessing`, and so torch's loader, either forks a process that has threads, which can hang, or runs the caller's
script again and imports torch in each worker. These start on this module alone, and end when their pipe closes.
"""

import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np

from komatrain.datasets.training.batches import Batch, BatchMaker, Draw
from komatrain.errors import UserError
from komatrain.geometry import Array

AHEAD = 3
"""Batches that each worker has in hand."""
_START = f"""
import signal, sys
for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"):  # they are for the trainer to act on
    if hasattr(signal, name):
        signal.signal(getattr(signal, name), signal.SIG_IGN)
sys.modules["torch"] = None  # albumentations imports it if it can
import {__name__} as workers
del sys.modules["torch"]
workers.serve(sys.argv[1])
"""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def _mapped(folder: Path) -> mmap.mmap:
    """Pixels come back through a file that all have mapped. A pipe is slow, and a container's /dev/shm small."""
    with open(folder / "pixels", "r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def _pixels_at(memory: mmap.mmap, offset: int, shape: tuple[int, ...]) -> Array:
    return np.ndarray(shape, np.uint8, memory, offset)


def _send(pipe: IO[bytes] | None, message: object) -> None:
    assert pipe
    with suppress(OSError):  # the other end has gone, which the next read finds
        pipe.write(pickle.dumps(message))
        pipe.flush()


def serve(folder: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints mustn't get among them
    cv2.setNumThreads(0)
    with suppress(EOFError, FileNotFoundError):
        maker, memory = pickle.loads(Path(folder, "maker").read_bytes()), _mapped(Path(folder))
        _send(answers, "started")
        while True:
            draw, offset = pickle.load(sys.stdin.buffer)
            if isinstance(batch := maker.batch_or_problem(draw), str):
                _send(answers, batch)
                continue
            _pixels_at(memory, offset, batch.pixels.shape)[:] = batch.pixels
            _send(answers, (batch.pixels.shape, batch.boxes, batch.unknown))
    os._exit(0)  # without flushing to a closed pipe


class Workers:
    def __init__(self, maker: BatchMaker, count: int, samples: int) -> None:
        """`samples` is the most that a draw has."""
        self._slot_size = samples * 3 * max(max(canvas) for canvas, _ in maker.canvases) ** 2
        self._slots = count * AHEAD
        self._folder = tempfile.TemporaryDirectory(prefix="komatrain-", ignore_cleanup_errors=True)
        folder = Path(self._folder.name)
        (folder / "maker").write_bytes(pickle.dumps(maker))
        with open(folder / "pixels", "wb") as file:
            file.truncate(self._slots * self._slot_size)
        self._memory = _mapped(folder)
        env = os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        self._processes = [
            subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(folder)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=env,
            )
            for _ in range(count)
        ]
        self._starting = list(self._processes)
        self._asked: deque[int] = deque()

    def _worker_of(self, slot: int) -> "subprocess.Popen[bytes]":
        return self._processes[slot % len(self._processes)]

    @staticmethod
    def _answer(process: "subprocess.Popen[bytes]") -> Any:
        assert process.stdout
        try:
            return pickle.load(process.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = process.wait()
            how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"failed with status {status}"
            raise UserError(
                f"A loader process {how}. If memory or {tempfile.gettempdir()} is full, lower trainer.workers."
            ) from None

    def _next(self) -> Batch | str:
        slot = self._asked.popleft()
        if isinstance(answer := self._answer(self._worker_of(slot)), str):
            return answer
        shape, boxes, unknown = answer
        return Batch(_pixels_at(self._memory, slot * self._slot_size, shape), boxes, unknown)

    def batches(self, draws: Iterable[Draw]) -> Iterator[Batch | str]:
        """In order: each batch, or why a page of it couldn't be read. Its pixels last until the next is asked for."""
        while self._starting:
            self._answer(self._starting.pop())
        self._folder.cleanup()  # all have it open, and now not even a kill leaves it behind
        while self._asked:  # of an epoch that was cut short
            self._next()
        for number, draw in enumerate(draws):
            if len(self._asked) == self._slots:
                yield self._next()
            slot = number % self._slots
            _send(self._worker_of(slot).stdin, (draw, slot * self._slot_size))
            self._asked.append(slot)
        while self._asked:
            yield self._next()

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            with suppress(OSError), process:  # closes its pipes, and waits for it
                pass
        self._folder.cleanup()
