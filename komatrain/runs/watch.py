"""Ending all the processes of a job together, when one of them is signalled, fails or dies.

Python runs a signal's handler in the main thread, which may be waiting in a collective for a rank that will never come.
So each process has a thread that hears signals, and that has a connection to rank 0, which closes when either dies.

A signal is only passed on to rank 0. It requeues the job, stops and releases its folder, and only then ends the others:
the first process to exit may take the whole job with it.
"""

import _thread
import os
import selectors
import signal
import socket
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

import msgspec
from msgspec import Struct

from komatrain.console import say
from komatrain.errors import Stopped, UserError
from komatrain.runs.requeue import requeue_if_due
from komatrain.runs.signals import STOPS, can_handle_signals, handling_stops

STOPPED = "Stopped. Run the same command again to continue."
FIRST_RANKS_SECONDS = 10.0
OTHER_RANKS_SECONDS = 4.0
"""How long a rank has to unwind before it exits as it is. Rank 0 has a lock to release, and W&B to close."""
_NEWS_SECONDS = 2.0
"""A broken collective raises at about the time that its cause is heard of. Each waits this long for the other."""
_ANSWER_SECONDS = 120.0
"""For rank 0 to hear from SLURM."""
_AGAIN_SECONDS = 0.5


class RankLost(UserError):
    """Another process of the run has gone. Nothing need be wrong with the run itself."""


class Ending(Struct, frozen=True):
    """What ranks tell each other. With no field set, the sender has finished its work."""

    signal_number: int = 0
    requeued: bool | None = None
    failure: str = ""
    loss: str = ""

    def exception(self) -> Stopped | UserError:
        if self.signal_number:
            return Stopped(self.signal_number, self.requeued)
        return UserError(self.failure) if self.failure else RankLost(self.loss)


_FINISHED = Ending()


def _loss_of(rank: int) -> Ending:
    return Ending(
        loss=f"Rank {rank} has ended. If it gave no reason, it was killed, and may lack memory. "
        "Run the same command again to continue."
    )


class Watch:
    """Until it is linked to others, a process decides for itself."""

    _alarm: socket.socket

    def __init__(self) -> None:
        self.advanced: Callable[[], bool] = lambda: False
        """Whether this attempt has saved any progress. One that hasn't isn't requeued at its time limit."""
        self.rank = 0
        self._links: list[socket.socket] = []
        self._selector = selectors.DefaultSelector()
        self._turn = threading.RLock()
        self._interrupts = can_handle_signals()
        self._signal_number = 0
        self._ending: Ending | None = None
        self._ended = threading.Event()
        self._interrupt_at = self._exit_at = float("inf")
        self._interrupting = self._caught = self._closed = False
        self._raised: Callable[[], Stopped | None] = lambda: None

    def link(self, connection: socket.socket, other_rank: int) -> None:
        with self._turn:
            self._links.append(connection)
            self._selector.register(connection, selectors.EVENT_READ, (other_rank, bytearray()))

    @contextmanager
    def as_rank(self, rank: int) -> Iterator[None]:
        """On leaving, the linked ranks are told why."""
        self.rank = rank
        try:
            with self._explaining():
                yield
        except Stopped as stop:
            self._tell(Ending(stop.signal_number, stop.requeued))
            raise
        except BaseException as error:
            if rank and not isinstance(error, RankLost):
                reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
                self._tell(Ending(failure=f"Rank {rank} failed. {reason}"))
            else:
                self._tell(_loss_of(rank))
            raise
        self._tell(_FINISHED)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """An ending breaks collectives and kills loader workers. What they raise is replaced by the ending itself."""
        try:
            yield
        except BaseException as error:
            already_explained, self._caught = self._caught, True
            if isinstance(error, Exception) and not isinstance(error, UserError) and not already_explained:
                self._await_ending()
            with self._turn:
                ending = self._ending
            if ending and (ending.signal_number or not isinstance(error, UserError)):
                raise ending.exception() from None
            raise

    def _await_ending(self) -> None:
        with self._turn:
            self._listen(0)
        if self._links:
            self._ended.wait(_ANSWER_SECONDS if self._signal_number else _NEWS_SECONDS)

    def _tell(self, ending: Ending) -> None:
        with self._turn:
            for connection in self._links:
                with suppress(OSError):  # that rank has gone, which its connection reports
                    connection.sendall(msgspec.json.encode(ending) + b"\n")

    def _listen(self, seconds: float) -> None:
        if not self._selector.select(seconds):
            return
        with self._turn:
            for key, _ in self._selector.select(0):
                if key.fileobj is self._alarm:
                    for number in self._alarm.recv(64):
                        self._on_signal(number)
                else:
                    self._read(key)

    def _read(self, key: selectors.SelectorKey) -> None:
        assert isinstance(key.fileobj, socket.socket)
        rank, unread = key.data
        received = b""
        with suppress(OSError):
            received = key.fileobj.recv(4096)
        *lines, rest = bytes(unread + received).split(b"\n")
        unread[:] = rest
        heard = [msgspec.json.decode(line, type=Ending) for line in lines] if received else [_loss_of(rank)]
        if not received or _FINISHED in heard:
            self._selector.unregister(key.fileobj)
        for ending in heard:
            if ending.signal_number and self.rank == 0:
                self._on_signal(ending.signal_number)
            elif ending != _FINISHED:
                self._end(ending)

    def _on_signal(self, number: int) -> None:
        if number not in STOPS or self._signal_number or self._ending:
            return
        self._signal_number = number
        if self.rank and self._links:
            self._tell(Ending(number))
            self._exit_at = time.monotonic() + _ANSWER_SECONDS
        else:
            requeued = None
            with suppress(OSError, SystemExit):  # Rich exits if stderr's reader has gone, which would end this thread
                requeued = requeue_if_due(number, self.advanced())
            self._end(Ending(number, requeued))

    def _end(self, ending: Ending) -> None:
        if self._ending:
            return
        self._ending = ending
        self._ended.set()
        if self.rank == 0 and not ending.signal_number:
            self._tell(Ending(loss=ending.loss or ending.failure))
        now = time.monotonic()
        self._interrupt_at = now if ending.signal_number else now + _NEWS_SECONDS
        if self._links:
            self._exit_at = now + (OTHER_RANKS_SECONDS if self.rank else FIRST_RANKS_SECONDS)

    def _keep(self) -> None:
        while not self._closed:
            self._listen(0.2)
            if time.monotonic() >= self._interrupt_at:
                self._interrupt_at = time.monotonic() + _AGAIN_SECONDS
                self._interrupt()
            if time.monotonic() >= self._exit_at:
                self._exit()

    @property
    def _unwinding(self) -> bool:
        return self._caught or self._raised() is not None

    def _interrupt(self) -> None:
        """Once isn't enough: a wait that is about to begin isn't cut short, and a `__del__` swallows what is raised."""
        if not self._interrupts or self._unwinding:
            return
        self._interrupting = True
        if hasattr(signal, "pthread_kill"):  # unlike interrupt_main, which Windows must do with, it cuts a wait short
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        else:
            _thread.interrupt_main(signal.SIGTERM)

    def _handle(self, number: int, _: FrameType | None) -> None:
        """Unwinding is left in peace, except by a second Ctrl-C."""
        if self._interrupting and not self._closed and (not self._unwinding or number == signal.SIGINT):
            raise self._followed(Stopped(number))

    def _followed(self, stop: Stopped) -> Stopped:
        self._raised = weakref.ref(stop)
        return stop

    def _exit(self) -> None:
        """Nothing else gets a thread out of NCCL. Every file is written atomically, so none is left torn."""
        ending = self._ending or Ending(self._signal_number)
        error = ending.exception()
        try:
            self._tell(ending)
            if not isinstance(error, Stopped):
                say(f"Error: {error}")
            elif self.rank == 0:
                say(STOPPED)
        finally:
            os._exit(128 + error.signal_number if isinstance(error, Stopped) else 2)

    @contextmanager
    def running(self) -> Iterator[None]:
        """A signal raises `Stopped` in the block, once SLURM has been asked to requeue the job if that is due."""
        with ExitStack() as stack:
            self._alarm, bell = map(stack.enter_context, socket.socketpair())
            bell.setblocking(False)
            stack.enter_context(self._selector).register(self._alarm, selectors.EVENT_READ)
            if self._interrupts:
                stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(bell.fileno()))
            stack.enter_context(handling_stops(self._handle))
            thread = threading.Thread(target=self._keep, name="komatrain-watch", daemon=True)
            thread.start()
            try:
                with self._explaining():
                    yield
            finally:
                self._closed = True
                bell.send(b"\0")
                thread.join()
                for connection in self._links:
                    connection.close()
            if self._ending and self._ending.signal_number:
                raise self._ending.exception()


def _stop_watching() -> None:
    """A forked child would pass its own signals to its parent's watch, and ignore them itself."""
    if isinstance(getattr(signal.getsignal(signal.SIGTERM), "__self__", None), Watch):
        signal.set_wakeup_fd(-1)
        for number in STOPS:
            signal.signal(number, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_watching)
