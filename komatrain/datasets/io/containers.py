"""Finding an entry, through archives within archives. The latest containers are kept open."""

import os
import threading
from collections import OrderedDict
from typing import IO

from komatrain.datasets.io.acbf_images import EmbeddedImages
from komatrain.datasets.io.archives import Archive, Unpacked, Zip, scratch_file
from komatrain.datasets.io.kinds import ARCHIVE_KINDS, HEAD_BYTES, kind_of
from komatrain.datasets.io.limits import MAX_NESTING
from komatrain.datasets.io.paged import Paged
from komatrain.datasets.io.tiff import Tiff
from komatrain.errors import UserError

MOST_OPEN = 64
MOST_SCRATCH_BYTES = 4 << 30

_open: OrderedDict[object, Archive] = OrderedDict()
_lock = threading.RLock()


def _start_afresh() -> None:
    """A forked process would otherwise share its parent's position in each file."""
    global _lock
    _lock = threading.RLock()
    _open.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def _from_file(source: IO[bytes], where: str, encoding: str | None) -> Archive:
    source.seek(0)
    head = source.read(HEAD_BYTES)
    source.seek(0)
    kind = kind_of(head)
    if kind == "PDF":
        from komatrain.datasets.io.pdf import Pdf

        return Pdf(source, where)
    if kind == "TIFF":
        return Tiff(source, where)
    if kind and kind in ARCHIVE_KINDS and kind != "ZIP":
        return Unpacked(source, where, kind, encoding)
    if kind is None and (b"<ACBF" in head or where.lower().endswith((".acbf", ".acbf)"))):
        return EmbeddedImages(source, where)
    return Zip(source, where, encoding)  # told by its end, so it may start with anything


def _new(path: str, within: tuple[str, ...], encoding: str | None) -> Archive:
    if not within:
        return _from_file(open(path, "rb"), path, encoding)
    where = f"{path} ({'/'.join(within)})"
    if len(within) > MAX_NESTING:
        raise UserError(f"{where} lies within more than {MAX_NESTING} archives, which is the limit. Unpack it.")
    with scratch_file() as (writing, reading):
        size = writing.write(container(path, within[:-1], encoding).read(within[-1]))
    inner = _from_file(reading, where, encoding)
    inner.scratch_bytes = inner.scratch_bytes or size
    return inner


def _over_budget() -> bool:
    if len(_open) <= MAX_NESTING + 2:  # those that lead to the entry in hand
        return False
    return len(_open) > MOST_OPEN or sum(one.scratch_bytes for one in _open.values()) > MOST_SCRATCH_BYTES


def container(path: str, within: tuple[str, ...] = (), encoding: str | None = None) -> Archive:
    """The file at `path`, or the one reached from it by opening each entry of `within` in turn."""
    try:
        status = os.stat(path)
        key = (path, status.st_ino, status.st_size, status.st_mtime_ns, within, encoding)
        with _lock:
            if key not in _open:
                _open[key] = _new(path, within, encoding)
                while _over_budget():
                    _open.popitem(last=False)
            _open.move_to_end(key)
            return _open[key]
    except OSError as error:
        if error.filename != path:  # such as a full cache folder, which is no fault of the book's
            raise
        raise UserError(f"{path} can't be opened: {error.strerror}.") from None


def paged(path: str) -> Paged:
    if not isinstance(opened := container(path), Paged):
        raise UserError(f"{path} has no numbered pages. Give the entry's name as the page's `member`.")
    return opened


def find(path: str, member: str, encoding: str | None) -> tuple[Archive, str] | None:
    """The archive that holds `member`, and its name there. `a.cbz/1.png` is `1.png` in the entry `a.cbz`."""
    within: tuple[str, ...] = ()
    archive = container(path, within, encoding)
    while member not in archive:
        parts = member.split("/")
        outer = ("/".join(parts[:length]) for length in range(1, len(parts)))
        name = next((name for name in outer if name in archive), None)
        if name is None:
            return None
        within = (*within, name)
        member = member[len(name) + 1 :]
        archive = container(path, within, encoding)
    return archive, member


def locate(path: str, member: str, encoding: str | None) -> tuple[Archive, str]:
    if (found := find(path, member, encoding)) is None:
        raise UserError(f"{path} has no entry {member}.")
    return found
