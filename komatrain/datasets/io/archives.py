"""The entries of a ZIP, which is read in place, and of a RAR, 7z or TAR, which is unpacked once."""

import lzma
import os
import posixpath
import tempfile
import threading
import unicodedata
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from komatrain.datasets.io.extras import import_extra
from komatrain.datasets.io.kinds import is_litter
from komatrain.datasets.io.limits import MAX_ENTRIES, MAX_ENTRY_BYTES, MAX_UNPACKED_BYTES
from komatrain.errors import UserError
from komatrain.files import cache_folder

_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_TOO_LARGE = "the limit is 1 GiB an entry"
_ENCODINGS = "cp932 for Japanese Windows, gbk or cp950 for Chinese, cp949 for Korean, cp850 for Western, or utf-8"


def require_name_encoding(encoding: str | None) -> None:
    try:
        if encoding is None or b"1/a.jpg".decode(encoding) == "1/a.jpg":
            return
    except (LookupError, ValueError):
        pass
    raise UserError(f"--name-encoding can't be {encoding!r}. Use {_ENCODINGS}.")


def _tidy(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/")).lstrip("/")


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", _tidy(name))


def _is_littered(name: str) -> bool:
    return any(is_litter(part) for part in name.split("/"))


@contextmanager
def scratch_file() -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """A nameless file in the cache folder: one end to write during the block, and one to read after it."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryFile(dir=cache_folder()) as writing:
            yield writing, open(os.dup(writing.fileno()), "rb")  # noqa: SIM115
    except OSError as error:
        error.filename = error.filename or str(cache_folder())
        raise


class Entry(NamedTuple):
    name: str
    size: int
    place: Any = None
    """Where its archive finds it."""
    fault: str | None = None
    """Why it can't be read."""


class Archive(ABC):
    def __init__(self, where: str) -> None:
        self.where = where
        self.scratch_bytes = 0
        """What it takes up in the cache folder while it is open."""
        self.problems: list[UserError] = []
        """What `names` lacks."""
        self._entries: dict[str, Entry] = {}

    def _add(self, entry: Entry) -> None:
        name = _tidy(entry.name)
        if _is_littered(name):
            return
        if _key(name) in self._entries:
            self.problems.append(UserError(f"{self.where} holds {name!r} twice, and only the last is read. Repack it."))
        if len(self._entries) >= MAX_ENTRIES:
            raise UserError(f"{self.where} has over {MAX_ENTRIES:,} entries, which is the limit. Unpack it.")
        self._entries[_key(name)] = entry._replace(name=name)

    def names(self) -> list[str]:
        return [entry.name for entry in self._entries.values()]

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._entries

    def size(self, name: str) -> int:
        return self._entries[_key(name)].size

    def read(self, name: str, count: int | None = None) -> bytes:
        """An entry, or its first `count` bytes."""
        entry = self._entries[_key(name)]
        if entry.fault:
            raise self._unpacking_error(entry, entry.fault)
        return self._read(entry, count)

    def _unpacking_error(self, entry: Entry, cause: object) -> UserError:
        return UserError(f"{self.where}: can't unpack {entry.name} ({cause}). Unpack it yourself, or replace it.")

    def _require_a_readable_entry(self) -> None:
        faults = [entry.fault for entry in self._entries.values()]
        if faults and all(faults):
            raise UserError(f"{self.where} can't be unpacked ({faults[0]}). Unpack it yourself, or replace it.")

    @abstractmethod
    def _read(self, entry: Entry, count: int | None) -> bytes: ...


class Zip(Archive):
    def __init__(self, source: IO[bytes], where: str, encoding: str | None) -> None:
        super().__init__(where)
        try:
            self._zip = zipfile.ZipFile(source, metadata_encoding=encoding)  # type: ignore[call-overload]
        except UnicodeDecodeError:
            raise UserError(
                f"The names in {where} aren't {encoding or 'the UTF-8 that it claims'}. "
                f"Repack it, or give another --name-encoding: {_ENCODINGS}."
            ) from None
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
            raise UserError(f"{where} isn't a readable archive. Unpack it, or download it again.") from None
        self._lock = threading.Lock()
        self._needs_encoding = False
        for info in self._zip.infolist():
            if info.filename.endswith(("/", "\\")) or _is_littered(_tidy(info.filename)):
                continue
            if not (encoding or info.flag_bits & _UTF8_FLAG or info.orig_filename.isascii()):
                self._needs_encoding = True
            self._add(Entry(info.filename, info.file_size, info, self._fault(info)))
        self._require_a_readable_entry()

    @staticmethod
    def _fault(info: zipfile.ZipInfo) -> str | None:
        if info.flag_bits & _ENCRYPTED_FLAG:
            return "it is encrypted with a password"
        return _TOO_LARGE if info.file_size > MAX_ENTRY_BYTES else None

    def names(self) -> list[str]:
        """Only listing asks for the encoding: a version 1 corpus names entries as cp437 garbled them, and reads on."""
        if self._needs_encoding:
            raise UserError(
                f"{self.where} has names that aren't ASCII, and doesn't state their encoding. "
                f"Add --name-encoding: {_ENCODINGS}."
            )
        return super().names()

    def _read(self, entry: Entry, count: int | None) -> bytes:
        try:
            with self._lock, self._zip.open(entry.place) as stream:
                return stream.read(entry.size if count is None else count)
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError, EOFError, OSError, ValueError) as error:
            raise self._unpacking_error(entry, error) from None


class Unpacked(Archive):
    """Reaching an entry of a solid archive means decoding all before it, so one pass goes into a scratch file."""

    def __init__(self, source: IO[bytes], where: str, kind: str, encoding: str | None) -> None:
        super().__init__(where)
        self._library = import_extra(
            "libarchive", "archives", f"{where} is a {kind} archive", "libarchive (on Debian, libarchive13)"
        )
        self._lock = threading.Lock()
        os.lseek(source.fileno(), 0, os.SEEK_SET)
        with source, scratch_file() as (writing, self._scratch):
            try:
                with self._library.fd_reader(source.fileno(), kind.lower(), header_codec=encoding or "utf-8") as reader:
                    for packed in reader:
                        if not packed.isdir:
                            self._add(self._unpack(packed, writing))
            except self._library.ArchiveError as error:
                part = "to its end" if self._entries else "at all"
                cause = error.msg or "it is damaged"
                self.problems.append(
                    UserError(f"{where} can't be unpacked {part} ({cause}). Unpack it yourself, or replace it.")
                )
            self.scratch_bytes = writing.tell()
        self._require_a_readable_entry()

    def _unpack(self, packed: Any, writing: IO[bytes]) -> Entry:
        if packed.pathname is None:
            raise UserError(f"{self.where} has names that this locale can't hold. Set LC_ALL=C.UTF-8.")
        if not isinstance(packed.pathname, str):
            raise UserError(f"{self.where} has names in an unknown encoding. Add --name-encoding: {_ENCODINGS}.")
        entry = Entry(packed.pathname, packed.size or 0, writing.tell())
        if not packed.isreg:
            return entry._replace(fault="it is a link")
        if entry.size > MAX_ENTRY_BYTES:
            return entry._replace(fault=_TOO_LARGE)
        if writing.tell() + entry.size > MAX_UNPACKED_BYTES:
            raise UserError(f"{self.where} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB, the limit. Unpack it.")
        written = 0
        try:
            for block in packed.get_blocks(1 << 16):
                written += writing.write(block)
                if written > entry.size:
                    break
        except self._library.ArchiveError as error:
            return entry._replace(fault=str(error.msg or "it is damaged"))
        # libarchive only warns of a 7z's wrong checksum, and then the count of bytes is off.
        return entry if written == entry.size else entry._replace(fault="it is damaged")

    def _read(self, entry: Entry, count: int | None) -> bytes:
        with self._lock:
            self._scratch.seek(entry.place)
            return self._scratch.read(entry.size if count is None else min(count, entry.size))
