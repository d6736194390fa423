"""One writer for a folder, also across hosts that share it."""

import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import SoftFileLease, Timeout

from komatrain.console import say
from komatrain.errors import UserError

LEASE_SECONDS = 60.0


class Busy(UserError):
    """Another process holds the folder."""


def _stop(_: object) -> None:
    say("Another process has taken over this folder, so this one stops.")
    os.kill(os.getpid(), signal.SIGTERM)


def _is_no_lease(path: Path, lease: SoftFileLease) -> bool:
    """filelock would break such a file as a stale lock. A real one may come or go between these looks."""
    with suppress(FileNotFoundError):
        return lease.owner is None and path.stat().st_size > 0 and lease.owner is None and path.exists()
    return False


@contextmanager
def held(path: Path, lease_seconds: float = LEASE_SECONDS) -> Iterator[None]:
    """A holder that died on this host is replaced at once, and one elsewhere when it stops renewing its lease."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lease = SoftFileLease(path, lease_duration=lease_seconds, heartbeat_interval=lease_seconds / 6, on_compromise=_stop)
    if _is_no_lease(path, lease):
        raise UserError(f"{path} isn't komatrain's lock. Move it away, or choose another `out`.")
    try:
        try:
            lease.acquire(timeout=0.3)
        except Timeout:
            if (owner := lease.owner) and owner.hostname == socket.gethostname():
                raise
            say(f"{path.parent} is locked from another host. Waiting {lease_seconds:g} s to see if that job is alive.")
            lease.acquire(timeout=lease_seconds * 1.25)
    except Timeout:
        holder = f" (process {owner.pid} on {owner.hostname})" if (owner := lease.owner) else ""
        raise Busy(f"Another process is writing {path.parent}{holder}. Wait for it, or choose another `out`.") from None
    try:
        yield
    finally:
        lease.release()
