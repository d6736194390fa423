"""Every file under a path, told by its content, with archives opened as if they were folders."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from komatrain.datasets.io import kinds
from komatrain.datasets.io.archives import require_name_encoding
from komatrain.datasets.io.containers import container, locate
from komatrain.datasets.io.decoders import not_an_image
from komatrain.datasets.io.images import Address
from komatrain.errors import UserError

_UNUSABLE_IN_A_NAME = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class File:
    address: Address
    role: Literal["page", "book", "other"]
    """A book that is read here is a PDF: an archive gives its entries instead."""
    kind: str | None = None
    problem: UserError | None = None
    """Why it can't be read. Then it only may be a page or a book."""
    within: tuple[str, ...] = ()
    """Its entry's name in each archive that it lies in, from the outermost."""


def has_usable_name(address: Address) -> bool:
    """Whether JSON and XML can hold its path."""
    return not _UNUSABLE_IN_A_NAME.search(address.virtual_path)


def _unreadable(address: Address, problem: UserError) -> File:
    is_book = address.file_name.lower().endswith(kinds.BOOK_SUFFIXES)
    return File(address, "book" if is_book else "page", problem=problem)


def _head(path: str, within: tuple[str, ...], encoding: str | None) -> bytes:
    if within:
        return container(path, within[:-1], encoding).read(within[-1], kinds.HEAD_BYTES)
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
            raise UserError(f"{path} isn't a regular file. Take it out.")
        with open(path, "rb", buffering=0) as file:
            return file.read(kinds.HEAD_BYTES)
    except OSError as error:
        if os.path.islink(path) and not os.path.exists(path):
            raise UserError(f"{path} is a link to {os.readlink(path)!r}, which isn't there. Mend the link.") from None
        raise UserError(f"{path} can't be opened: {error.strerror}.") from None


def kind_at(address: Address) -> str | None:
    """None too where there is nothing that can be read."""
    try:
        if isinstance(address.member, str):
            archive, name = locate(address.path, address.member, address.encoding)
            return kinds.kind_of(archive.read(name, kinds.HEAD_BYTES))
        return kinds.kind_of(_head(address.path, (), None))
    except UserError:
        return None


def _told(path: str, within: tuple[str, ...], encoding: str | None) -> File:
    address = Address(path, "/".join(within), encoding) if within else Address(path)
    name = address.file_name.lower()
    try:
        head = _head(path, within, encoding)
    except UserError as error:
        return File(address, "other") if kinds.is_clutter(name, b"") else _unreadable(address, error)
    kind = kinds.kind_of(head)
    if kind in kinds.IMAGE_KINDS:
        return File(address, "page", kind, within=within)
    if kind and not name.endswith((*kinds.ZIPPED_CLUTTER_SUFFIXES, *kinds.DRAWING_SUFFIXES)):
        return File(address, "book", kind, within=within)
    if kinds.is_clutter(name, head):
        return File(address, "other")
    if head and name.endswith((".zip", ".cbz")):  # a ZIP is told by its end, so it may start with anything
        return File(address, "book", "ZIP", within=within)
    if head and name.endswith(kinds.BOOK_SUFFIXES):
        mend = "Replace it, or convert it to CBZ."
        return _unreadable(address, UserError(f"{address} isn't a ZIP, RAR, 7z, TAR, EPUB or PDF file. {mend}"))
    return _unreadable(address, not_an_image(address, head))


def _file_or_entries(path: str, within: tuple[str, ...], encoding: str | None) -> Iterator[File]:
    file = _told(path, within, encoding)
    if file.role != "other" and not has_usable_name(file.address):
        cause = "has control characters in its path, or bytes that aren't text"
        yield File(file.address, file.role, problem=UserError(f"{str(file.address)!r} {cause}. Rename it."))
    elif file.kind in kinds.ARCHIVE_KINDS:
        yield from _entries(file, encoding)
    else:
        yield file


def _entries(file: File, encoding: str | None) -> Iterator[File]:
    try:
        archive = container(file.address.path, file.within, encoding)
        names, problems = archive.names(), archive.problems
    except UserError as error:
        names, problems = [], [error]
    if not names and not problems:
        problems = [UserError(f"{file.address} is an empty archive. Replace it, or take it out.")]
    for name in names:
        yield from _file_or_entries(file.address.path, (*file.within, name), encoding)
    for problem in problems:
        yield File(file.address, "book", problem=problem)


def walk(
    path: Path, encoding: str | None = None, passed_over: Callable[[str], Collection[str]] | None = None
) -> Iterator[File]:
    """`passed_over` is asked about each folder on disk, and gives the paths of files at or below it to leave out."""
    require_name_encoding(encoding)
    if not path.is_dir():
        if os.path.lexists(path):
            yield from _file_or_entries(str(path), (), encoding)
        return
    visited: set[str] = set()
    left_out: set[str] = set()
    closed: list[OSError] = []
    for folder, subfolders, names in os.walk(path, onerror=closed.append, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not kinds.is_litter(name))
        if passed_over:
            left_out.update(passed_over(folder))
        for name in sorted(names):
            if not kinds.is_litter(name) and (file := os.path.join(folder, name)) not in left_out:
                yield from _file_or_entries(file, (), encoding)
    for error in closed:
        problem = UserError(f"The folder {error.filename} can't be opened: {error.strerror}.")
        yield File(Address(error.filename), "book", problem=problem)
