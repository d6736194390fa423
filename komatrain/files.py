"""Reading users' text, and writing outputs so that nothing is lost or left half-written."""

import codecs
import csv
import errno
import io
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import platformdirs

from komatrain.errors import UserError, require_version

PathLike = str | os.PathLike[str]
T = TypeVar("T")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def as_list(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def cache_folder() -> Path:
    return Path(os.environ.get("KOMATRAIN_CACHE") or platformdirs.user_cache_dir("komatrain"))


def shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    """How many parts two paths have in common at their start."""
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def relocated(path: PathLike, was_at: PathLike, now_at: PathLike) -> Path:
    """Where an absolute `path` is now, given that the folder that recorded it moved from `was_at` to `now_at`.

    That is the same place relative to the folder, if it exists: the two moved together. Otherwise `path` is unchanged.
    """
    # Not os.path.relpath: the path may have been recorded on another drive, or under another system.
    target, old = (os.fspath(one).replace("\\", "/").rstrip("/").split("/") for one in (path, was_at))
    shared = shared_length(target, old)
    beside = Path(os.path.normpath(os.path.join(now_at, *[os.pardir] * (len(old) - shared), *target[shared:])))
    return beside if shared and os.path.exists(beside) else Path(path)


def decode_text(data: bytes, where: object) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        if b"\0" in data and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UserError(f"{where} isn't a text file. Check that it is the one you meant.") from None
        raise UserError(f"{where} isn't UTF-8 text (byte {error.start}). Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{path}: no such file.")
    return decode_text(path.read_bytes(), path)


class _Versioned(msgspec.Struct):
    format_version: int


def parse_versioned(text: str, kind: type[T], newest: int, where: object) -> T:
    """The version is read first, so that a newer file is refused as newer, not as damaged."""
    try:
        require_version(where, msgspec.json.decode(text, type=_Versioned).format_version, newest)
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        raise UserError(f"{where} is damaged: {error}.") from None


def read_versioned(path: Path, kind: type[T], newest: int) -> T:
    return parse_versioned(read_text(path), kind, newest, path)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` in one step, or vanishes if the block fails."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno in NO_ROOM or error.filename == str(scratch):
            error.filename = str(path)  # a failed write names no file, and the user doesn't know the scratch one
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: object) -> None:
    write_file(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    def as_text(value: Any) -> Any:
        # A spreadsheet would run a name such as =SUM(A1) as a formula.
        return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value

    records = [{as_text(key): as_text(value) for key, value in row.items()} for row in rows]
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(dict.fromkeys(key for row in records for key in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    write_file(path, buffer.getvalue())
