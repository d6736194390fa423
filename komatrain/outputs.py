"""What a command may write or delete. Every command asks here before it touches a path that the user named."""

import os
import shutil
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from types import TracebackType

import xxhash
from pathvalidate import sanitize_filename

from komatrain.errors import UserError, first_few
from komatrain.files import PathLike, read_text, write_file

RECORD = ".komatrain-files"
"""In an output folder: a line for each file that komatrain wrote, with a tab and its digest if it never changes."""
_STAGING = ".komatrain-new"
_ANY_CONTENT = ""
_LASTING = "lasting"
"""In place of a digest: komatrain wrote the file, but it is the user's now."""


def digest_of(content: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def _holds(path: Path, digest: str) -> bool:
    return path.is_file() and digest_of(path.read_bytes()) == digest


def recorded_in(folder: PathLike) -> dict[str, str]:
    """The files that komatrain recorded writing in a folder, by their paths inside it, each with its digest."""
    record = Path(folder) / RECORD
    lines = read_text(record).split("\n") if os.path.isfile(record) else []
    return {name: digest for name, _, digest in (line.rstrip("\r").partition("\t") for line in lines) if name}


def _identity(path: str) -> tuple[int, int] | None:
    """The same through any link, and however the file system folds case."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _input_at_or_under(output: Path, inputs: Iterable[str]) -> str | None:
    wanted = _identity(str(output))
    if wanted is None:
        return None

    @cache
    def lies_within(path: str) -> bool:
        parent = os.path.dirname(path)
        if _identity(path) == wanted or (parent != path and lies_within(parent)):
            return True
        return os.path.islink(path) and os.path.exists(path) and lies_within(os.path.realpath(path))

    return next((path for path in inputs if lies_within(os.path.abspath(_without_detours(Path(path))))), None)


def _without_detours(path: Path) -> Path:
    """`new/../book.cbz` doesn't exist until `new` is made, and `link/..` isn't the folder that holds the link."""
    if ".." not in path.parts:
        return path
    after = len(path.parts) - path.parts[::-1].index("..")
    return Path(os.path.realpath(Path(*path.parts[:after])), *path.parts[after:])


def _file_in_the_way(folders: Iterable[Path]) -> Path | None:
    return next((folder for folder in folders if os.path.lexists(folder) and not folder.is_dir()), None)


class Outputs:
    """One command's outputs. None may be or hold one of its inputs, and none is replaced without `overwrite`."""

    def __init__(self, inputs: Iterable[PathLike | None], overwrite: bool) -> None:
        self.overwrite = overwrite
        self._inputs: set[str] = set()
        self._files: list[Path] = []
        self._folders: list[Path] = []
        self.protect(inputs)

    def protect(self, inputs: Iterable[PathLike | None]) -> None:
        """Add inputs that came to light later, such as the images that a label file names."""
        paths = {os.fspath(path) for path in inputs if path}
        self._inputs |= paths
        for output in (*self._files, *self._folders):
            self._refuse_over(output, paths)

    @staticmethod
    def _refuse_over(output: Path, inputs: Collection[str]) -> None:
        if found := _input_at_or_under(output, sorted(inputs)):
            raise UserError(f"The output {output} would write over the input {found}. Give it a place of its own.")

    def refuse_existing(self, path: Path) -> None:
        if os.path.lexists(path) and not self.overwrite:
            raise UserError(f"{path} exists already. Choose another path, or pass --overwrite to replace it.")

    def _refuse_clash(self, file: Path, other: Path) -> None:
        if other.resolve().is_relative_to(file.resolve()):
            raise UserError(f"Two outputs would both be written at {file}. Give each its own path.")

    def _placed(self, path: PathLike) -> Path:
        path = _without_detours(Path(path))
        self._refuse_over(path, self._inputs)
        if blocking := _file_in_the_way(path.parents):
            raise UserError(f"{path} can't be written, because {blocking} is no folder. Choose another path.")
        return path

    def file(self, path: PathLike, continuing: bool = False) -> Path:
        """Check a file that the user named. `files.write_file` or `files.replacing` then writes it in one step.

        `continuing`: it may be this same job's, so it needs no `overwrite`.
        """
        path = self._placed(path)
        if path.is_dir():
            raise UserError(f"{path} is a folder. Give the name of a file.")
        if not continuing:
            self.refuse_existing(path)
        for file in self._files:
            self._refuse_clash(file, path)
        for other in (*self._files, *self._folders):
            self._refuse_clash(path, other)
        self._files.append(path)
        return path

    def folder(self, path: PathLike, continuing: bool = False) -> "OutputFolder":
        """Check a folder that the user named. `continuing`: it holds this same job, so it needs no `overwrite`."""
        folder = OutputFolder(self._placed(path))
        if _file_in_the_way([folder.root]):
            raise UserError(f"{path} is a file. Give the name of a folder.")
        if not continuing and folder.holds_a_result:
            self.refuse_existing(folder.root)
        for file in self._files:
            self._refuse_clash(file, folder.root)
        self._folders.append(folder.root)
        return folder


class OutputFolder:
    """A folder in which only the files that komatrain recorded writing are ever replaced or removed.

    As a context manager, it holds back what `write` is given until the block ends well. A folder that is written in
    place over a long time, such as a run's, uses `claim` and `remove` instead.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.recorded = recorded_in(root)
        self._staging = root / _STAGING
        self._moving_in = self._staging / "moving-in"
        self.written: dict[str, str] = {}
        """The digest of each file of this job."""
        self._lasting: set[str] = set()
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._keeps_staged = False
        self._existed = root.exists()

    @property
    def holds_a_result(self) -> bool:
        """What an interrupted command left isn't one, so that command can be given again as it was."""
        if not self.root.is_dir() or self._moving_in.exists():
            return False
        return any(not path.name.startswith(".") for path in self.root.iterdir())

    def refuse_holding(self, results: Mapping[str, str]) -> None:
        """Refuse a folder with another kind of result, which a new one would remove. Each is told by a file's name."""
        for name in self.recorded:
            if (result := results.get(Path(name).name)) and (self.root / name).exists():
                raise UserError(f"{self.root} holds {result}, which this would remove. Choose another folder.")

    def for_loose_files(self) -> "OutputFolder":
        """Itself, as a place for pictures or another tool's files, which never replace a corpus or a run."""
        self.refuse_holding({"run.json": "a run", "corpus.json": "a corpus"})
        return self

    def _is_ours(self, name: str) -> bool:
        path = self.root / name
        if name not in self.recorded or not path.resolve().is_relative_to(self.root.resolve()):
            return False
        return path.is_file() and self.recorded[name] in (_ANY_CONTENT, digest_of(path.read_bytes()))

    def _is_theirs(self, name: str) -> bool:
        return os.path.lexists(self.root / name) and not self._is_ours(name)

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse, whatever `overwrite` says, if one of these names is taken by a file of the user's."""
        theirs = [
            name
            for name in names
            if self._is_theirs(name) or _file_in_the_way(self.root / folder for folder in Path(name).parents)
        ]
        if theirs:
            raise UserError(
                f"{self.root} holds {first_few(theirs)}, which komatrain didn't write, or which changed since. "
                "Move that away, or choose another folder."
            )

    def _record(self, digests: dict[str, str]) -> None:
        lines = [f"{name}\t{digest}" if digest else name for name, digest in digests.items()]
        write_file(self.root / RECORD, "".join(f"{line}\n" for line in lines))
        self.recorded = digests

    def adopt(self, names: Iterable[str]) -> None:
        """Count as ours the files that a record of another kind vouches for, such as a version 1 corpus.json."""
        self.recorded = dict.fromkeys(names, _ANY_CONTENT) | self.recorded

    def claim(self, names: Iterable[str]) -> None:
        """Record files that the caller is about to write in place, and may rewrite at any time."""
        claimed = dict.fromkeys(names, _ANY_CONTENT)
        self.require_free(claimed)
        self._record(self.recorded | claimed)

    def remove(self, names: Iterable[str]) -> None:
        """Remove those of the files that are ours, and the folders that this empties."""
        gone = set(names)
        for name in gone:
            if self._is_ours(name):
                (self.root / name).unlink()
                self._prune(Path(name).parent)
        self._record({name: digest for name, digest in self.recorded.items() if name not in gone})

    def _prune(self, inner: Path) -> None:
        for folder in (self.root / part for part in (inner, *inner.parents) if part != Path()):
            if folder.is_symlink() or any(folder.iterdir()):
                return
            folder.rmdir()

    def keep_staged(self, earlier: bool) -> None:
        """Let staged files outlive an interruption. `earlier`: the last attempt's are kept too, for `take_up`."""
        self._keeps_staged = True
        if not earlier:
            shutil.rmtree(self._staging / "files", ignore_errors=True)

    def take_up(self, files: Mapping[str, str]) -> bool:
        """Count an interrupted attempt's files as written, if all are still whole: staged, or moved in already."""
        for name, digest in files.items():
            staged = self.staged_path(name)
            if not _holds(staged if staged.exists() else self.root / name, digest):
                return False
        self.written |= files
        return True

    def staged_path(self, name: str) -> Path:
        """Where a written file can be read until the block ends."""
        return self._staging / "files" / name

    def can_hold(self, name: str, content: bytes) -> bool:
        """Whether the name is free, or ours, or that of a file with just this content."""
        if _file_in_the_way(self.root / folder for folder in Path(name).parents):
            return False
        return not self._is_theirs(name) or _holds(self.root / name, digest_of(content))

    def write(self, name: str, content: str | bytes, lasting: bool = False) -> Path:
        """Stage a file, and return the path that it will have.

        A `lasting` file is one that users go on to build on. Nothing ever replaces or removes it.
        """
        if any(character in name for character in "\t\r\n") or ".." in Path(name).parts or os.path.isabs(name):
            raise UserError(f"{name!r} can't be the name of a file in {self.root}. Rename its source.")
        data = content.encode() if isinstance(content, str) else content
        path = self.root / name
        if not self.can_hold(name, data):
            self.require_free([name])
        staged = self.staged_path(name)
        staged.parent.mkdir(parents=True, exist_ok=True)
        try:
            staged.write_bytes(data)
        except OSError as error:
            error.filename = str(path)
            raise
        self.written[name] = digest_of(data)
        if lasting:
            self._lasting.add(name)
        return path

    def keep(self, names: Iterable[str]) -> None:
        """Hand recorded files over to the user, so that nothing removes them."""
        self.recorded |= {name: _LASTING for name in names if name in self.recorded}

    def __enter__(self) -> "OutputFolder":
        if not self._keeps_staged:
            shutil.rmtree(self._staging / "files", ignore_errors=True)
        return self

    def __exit__(self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None) -> None:
        try:
            if kind is None:
                self._move_in()
        finally:
            if not self._keeps_staged and not self._moving_in.exists():
                shutil.rmtree(self._staging, ignore_errors=True)
                if not self._existed and self.root.is_dir() and not any(self.root.iterdir()):
                    self.root.rmdir()

    def _move_in(self) -> None:
        """A kill in the middle leaves a record that covers the old files and the new, so the job can run again."""
        if not self.written and not self.recorded:
            shutil.rmtree(self._staging, ignore_errors=True)
            return
        # A file of the user's that is just what would be written stays theirs.
        theirs = [name for name in self.written if self._is_theirs(name)]
        self.require_free(name for name in theirs if not _holds(self.root / name, self.written[name]))
        new = {name: self.written[name] for name in self.written.keys() - theirs}
        lasting = {name for name, digest in self.recorded.items() if digest == _LASTING and name not in new}
        stale = self.recorded.keys() - new.keys() - lasting
        handed_over = dict.fromkeys(sorted(lasting | (self._lasting & new.keys())), _LASTING)
        write_file(self._moving_in, b"")
        self._record(self.recorded | dict.fromkeys(new, _ANY_CONTENT) | handed_over)
        for name in new:
            if self.staged_path(name).exists():
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(self.staged_path(name), self.root / name)
        self.remove(stale)
        self._record(dict(sorted(new.items())) | handed_over)
        shutil.rmtree(self._staging)

    def name_for(self, book: str) -> str:
        """A file name for a book that is legal everywhere, and that no other book here has."""
        if book not in self._names:
            name = str(sanitize_filename(unicodedata.normalize("NFC", book), "_", max_len=120)).lstrip(". ") or "book"
            while name.casefold() in self._taken:
                name += "_"
            self._names[book] = name
            self._taken.add(name.casefold())
        return self._names[book]
