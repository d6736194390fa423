"""ZIP and CBZ files, read in place."""

import os
import zipfile
import zlib
from functools import lru_cache
from pathlib import PurePosixPath

from komatrain.errors import UserError

ARCHIVE_SUFFIXES = (".zip", ".cbz")
MAX_ENTRY_BYTES = 1 << 30
MAX_ENTRIES = 500_000


def is_litter(name: str) -> bool:
    """What file managers and version control leave behind, and hidden files in general."""
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir")


@lru_cache(maxsize=8)
def _opened(path: str, _modified: int, _process: int) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


def open_archive(path: str) -> zipfile.ZipFile:
    try:
        archive = _opened(path, os.stat(path).st_mtime_ns, os.getpid())
    except zipfile.BadZipFile:
        raise UserError(f"{path} isn't a readable ZIP archive. Unpack it, or download it again.") from None
    if len(archive.filelist) > MAX_ENTRIES:
        raise UserError(f"{path} has over {MAX_ENTRIES:,} entries, which is the limit. Unpack it.")
    return archive


def members(path: str) -> list[str]:
    return [
        name
        for name in open_archive(path).namelist()
        if not name.endswith("/") and not any(is_litter(part) for part in PurePosixPath(name).parts)
    ]


def entry(path: str, member: str) -> zipfile.ZipInfo:
    try:
        info = open_archive(path).getinfo(member)
    except KeyError:
        raise UserError(f"{path} has no entry {member}.") from None
    if info.file_size > MAX_ENTRY_BYTES:
        raise UserError(f"{path}: {member} unpacks to {info.file_size >> 20:,} MiB. The limit is 1 GiB an entry.")
    return info


def read_member(path: str, member: str) -> bytes:
    try:
        return open_archive(path).read(entry(path, member))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise UserError(f"{path}: can't unpack {member} ({error}).") from None
