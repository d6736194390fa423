"""The files of a folder or an archive, and what their folders' names say about books."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from natsort import natsort_keygen, ns

from komatrain.datasets.io import archives
from komatrain.datasets.io.images import IMAGE_SUFFIXES, Address
from komatrain.errors import UserError

natural = natsort_keygen(alg=ns.IGNORECASE | ns.PATH)
_GENERIC = re.compile(
    r"(jpeg|png)?images?|imgs?|pages|scans|labels?|annotations?|xmls?|data|default|_ocr|ja|\.\.?|"
    r"(train|training|val|valid|validation|test)\d*|obj_\w+_data",
    re.IGNORECASE,
)


def walk(path: Path, unreadable: Callable[[UserError], None] | None = None) -> Iterator[Address]:
    """Every file under a path, with archives opened as if they were folders."""
    if path.is_file() and path.suffix.lower() not in archives.ARCHIVE_SUFFIXES:
        yield Address(str(path))
    elif path.is_file():
        try:
            yield from [Address(str(path), name) for name in archives.members(str(path))]
        except UserError as error:
            if unreadable is None:
                raise
            unreadable(error)
    visited = set()
    for folder, subfolders, names in os.walk(path, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not archives.is_litter(name))
        for name in sorted(names):
            if not archives.is_litter(name):
                file = os.path.join(folder, name)
                yield from (
                    walk(Path(file), unreadable)
                    if name.lower().endswith(archives.ARCHIVE_SUFFIXES)
                    else [Address(file)]
                )


def is_image(address: Address) -> bool:
    return address.file_name.lower().endswith(IMAGE_SUFFIXES)


def folder_of(address: Address) -> str:
    return address.virtual_path.rpartition("/")[0]


def relative(address: Address, name: str) -> Address:
    """A name as written in a file, taken from that file's folder."""
    name = name.replace("\\", "/")
    if isinstance(address.member, str) and not os.path.isabs(name):
        return Address(address.path, posixpath.normpath(posixpath.join(posixpath.dirname(address.member), name)))
    return Address(os.path.normpath(os.path.join(os.path.dirname(address.path), name)))


def inside(folder: Address, name: str) -> Address:
    if folder.member is None:
        return Address(f"{folder.path}{os.sep}{name}")
    return Address(folder.path, f"{folder.member}/{name}")


def exists(address: Address) -> bool:
    if isinstance(address.member, str):
        return os.path.isfile(address.path) and address.member in archives.open_archive(address.path).NameToInfo
    return os.path.isfile(address.path)


def book_name(folder: str) -> str:
    """An archive's book is named without its suffix."""
    name = folder.rpartition("/")[2]
    return name[:-4] if name.lower().endswith((*archives.ARCHIVE_SUFFIXES, ".pdf")) else name


@lru_cache(maxsize=4096)
def telling_folders(folder: str) -> tuple[str, ...]:
    """The parts of a path that could name a book: not `images`, `train` and their like."""
    return tuple(book_name(part) for part in folder.split("/") if part and not _GENERIC.fullmatch(part))


class Listing:
    def __init__(
        self, root: Path, name_encoding: str | None = None, unreadable: Callable[[UserError], None] | None = None
    ) -> None:
        self.root = root
        self.name_encoding = name_encoding
        self.unreadable = unreadable
        self._prefix = root.as_posix().rstrip("/") + "/"

    @cached_property
    def files(self) -> list[Address]:
        return list(walk(self.root, self.unreadable))

    @cached_property
    def images(self) -> list[Address]:
        return [file for file in self.files if is_image(file)]

    def holds(self, address: Address) -> bool:
        return address.virtual_path.startswith(self._prefix)

    def inner_path(self, address: Address) -> str:
        return address.virtual_path.removeprefix(self._prefix) if self.holds(address) else address.file_name
