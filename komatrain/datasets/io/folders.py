"""The files of a folder or an archive, and what their folders' names say about books."""

import os
import posixpath
import re
from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path

from natsort import natsort_keygen, ns

from komatrain.console import say
from komatrain.datasets.io import kinds
from komatrain.datasets.io.containers import find
from komatrain.datasets.io.images import Address
from komatrain.datasets.io.unreadable import OnUnreadable, stop
from komatrain.datasets.io.walking import File, has_usable_name, kind_at, walk

natural = natsort_keygen(alg=ns.IGNORECASE | ns.PATH)
_GENERIC = re.compile(
    r"(jpeg|png)?images?|imgs?|pages|scans|labels?|annotations?|xmls?|data|default|_ocr|ja|\.\.?|"
    r"(train|training|val|valid|validation|test)\d*|obj_\w+_data",
    re.IGNORECASE,
)


def _named_as_image(address: Address) -> bool:
    return address.file_name.lower().endswith(kinds.IMAGE_SUFFIXES)


def is_image(address: Address) -> bool:
    """By its content. One that is only named as an image counts too, so that opening it says what is wrong."""
    return _named_as_image(address) or kind_at(address) in kinds.IMAGE_KINDS


def folder_of(address: Address) -> str:
    return address.virtual_path.rpartition("/")[0]


def relative(address: Address, name: str) -> Address:
    """A name as written in a file, taken from that file's folder."""
    name = name.replace("\\", "/")
    if isinstance(address.member, str) and not os.path.isabs(name):
        return address._replace(member=posixpath.normpath(posixpath.join(posixpath.dirname(address.member), name)))
    return Address(os.path.normpath(os.path.join(os.path.dirname(address.path), name)))


def inside(folder: Address, name: str) -> Address:
    if folder.member is None:
        return Address(f"{folder.path}{os.sep}{name}")
    return folder._replace(member=f"{folder.member}/{name}")


def exists(address: Address) -> bool:
    if isinstance(address.member, str):
        return os.path.isfile(address.path) and find(address.path, address.member, address.encoding) is not None
    return os.path.isfile(address.path)


def book_name(folder: str) -> str:
    """An archive's book is named without its suffix."""
    name = folder.rpartition("/")[2]
    suffix = next((suffix for suffix in (*kinds.BOOK_SUFFIXES, ".acbf") if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(suffix)] or name


def distinct_names(paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Namesakes get as many of their parent folders as tell them apart."""
    by_name = defaultdict(list)
    for path in sorted(paths):
        by_name[path[-1]].append(path)
    names: dict[tuple[str, ...], str] = {}
    for name, namesakes in by_name.items():
        depth = 1
        while len({path[-depth:] for path in namesakes}) < len(namesakes):
            depth += 1
        names |= {path: "/".join(path[-depth:]) for path in namesakes}
        if depth > 1:
            longer = ", ".join(names[path] for path in namesakes)
            say(f"{len(namesakes)} folders are called {name}, so they are: {longer}.")
    return names


@lru_cache(maxsize=4096)
def telling_folders(folder: str) -> tuple[str, ...]:
    """The parts of a path that could name a book: not `images`, `train` and their like."""
    return tuple(book_name(part) for part in folder.split("/") if part and not _GENERIC.fullmatch(part))


class Listing:
    """`unreadable` hears of each book or possible page that can't be read. Without it, the first one raises.

    A file that is named as an image is listed whatever it holds, so that its labels find it and opening it fails.
    """

    def __init__(self, root: Path, name_encoding: str | None = None, unreadable: OnUnreadable | None = None) -> None:
        self.root = root
        self.name_encoding = name_encoding
        self.unreadable = stop if unreadable is None else unreadable
        self._prefix = root.as_posix().rstrip("/") + "/"

    @cached_property
    def _found(self) -> list[File]:
        found = []
        for file in walk(self.root, self.name_encoding):
            is_root = file.address == Address(str(self.root)) and file.role == "page"  # the user says that it is labels
            fails_when_opened = has_usable_name(file.address) and (is_root or _named_as_image(file.address))
            if file.problem is None or fails_when_opened:
                found.append(file)
            else:
                self.unreadable(file.problem)
        return found

    @cached_property
    def files(self) -> list[Address]:
        return [file.address for file in self._found]

    @cached_property
    def images(self) -> list[Address]:
        return [file.address for file in self._found if file.kind in kinds.IMAGE_KINDS or _named_as_image(file.address)]

    def holds(self, address: Address) -> bool:
        return address.virtual_path.startswith(self._prefix)

    def inner_path(self, address: Address) -> str:
        return address.virtual_path.removeprefix(self._prefix) if self.holds(address) else address.file_name
