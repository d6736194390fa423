"""What the folders of a run and of a sweep share: which files are theirs, and when a command continues or replaces.

`--overwrite` never touches a folder that holds a model. The new job runs in `replacement/` inside it, and moves up
once it is whole.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Self

from msgspec import Struct

from komatrain.errors import UserError
from komatrain.files import PathLike
from komatrain.outputs import RECORD, OutputFolder, Outputs, recorded_in
from komatrain.runs.lock import held
from komatrain.runs.signals import slurm_job, was_requeued

REPLACEMENT = "replacement"


class Origin(Struct, frozen=True):
    """How the command that began a job was given."""

    overwrite: bool = False
    slurm_job: str | None = None


def _move_unless_taken(source: Path, target: Path) -> None:
    """For what others wrote beside a job, such as W&B, SLURM or a user's callback."""
    for path in list(source.iterdir()):
        place = target / path.name
        if path.is_dir() and not path.is_symlink() and place.is_dir():
            _move_unless_taken(path, place)
        elif path.name != RECORD and not place.exists() and not place.is_symlink():
            path.rename(place)
    with suppress(OSError):
        source.rmdir()


class JobFolder(ABC):
    kind: ClassVar[str]
    own_names: ClassVar[re.Pattern[str]]
    """Every name that such a job may write. What another command recorded in the same folder is left alone."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.record_file = self.path / f"{self.kind}.json"
        self.lock_file = self.path / ".lock"
        self._replacement_record = f"{REPLACEMENT}/{self.record_file.name}"

    @property
    @abstractmethod
    def origin(self) -> Origin: ...

    @property
    @abstractmethod
    def finished(self) -> bool: ...

    @property
    def is_whole(self) -> bool:
        """It can take the place of an older job."""
        return self.finished

    @property
    @abstractmethod
    def holds_a_model(self) -> bool: ...

    @abstractmethod
    def _vouched_for(self) -> Iterable[str]:
        """The files that a job with this record has written, for a folder that doesn't list them (format version 1)."""

    @property
    def exists(self) -> bool:
        return self.record_file.is_file()

    @property
    def replacement(self) -> Self:
        return type(self)(self.path / REPLACEMENT)

    @property
    def is_being_replaced(self) -> bool:
        return self._replacement_record in recorded_in(self.path) and self.replacement.exists

    @property
    def home(self) -> Self:
        """Where the job will be once it is whole."""
        above = type(self)(self.path.parent)
        return above if self.path.name == REPLACEMENT and above._replacement_record in recorded_in(above.path) else self

    def guard(self, inputs: Iterable[PathLike | None], overwrite: bool) -> Outputs:
        """Refuse a folder that holds an input, or, without `overwrite`, something other than such a job."""
        outputs = Outputs(inputs, overwrite)
        was_begun = self.record_file.name in recorded_in(self.path)
        outputs.folder(self.path, continuing=self.exists or was_begun or self.is_being_replaced)
        return outputs

    @contextmanager
    def locked(self) -> Iterator[None]:
        is_new = not self.path.exists()
        try:
            with held(self.lock_file):
                for folder in (self.path, self.replacement.path):
                    for scratch in folder.glob(f".partial-{'[0-9a-f]' * 8}*"):
                        scratch.unlink()
                yield
        finally:
            if is_new:
                with suppress(OSError):  # it only goes if a refusal left it empty
                    self.path.rmdir()

    def _outputs(self) -> OutputFolder:
        folder = OutputFolder(self.path)
        if self.exists and self.record_file.name not in folder.recorded:
            try:
                folder.adopt(name for name in self._vouched_for() if (self.path / name).is_file())
            except UserError as error:
                raise UserError(f"{error} It isn't replaced: move it away, or choose another `out`.") from None
        return folder

    def _written(self) -> list[str]:
        return [name for name in self._outputs().recorded if self.own_names.fullmatch(name)]

    def require_free(self, names: Iterable[str]) -> None:
        self._outputs().require_free(names)

    def claim_names(self, names: Iterable[str]) -> None:
        """Record files that are about to be written here. One that is the user's is refused."""
        self._outputs().claim(names)

    def release_unwritten(self) -> None:
        """A file that turns up under one of these names later is the user's."""
        self._outputs().remove(name for name in self._written() if not (self.path / name).exists())

    def to_continue(self, changes_in: Callable[[Self], Sequence[str]], overwrite: bool) -> Self | None:
        """The folder whose job this command goes on with, which may have finished. None if it begins a new one.

        With `overwrite`, that is a job that the same command began and left unfinished, or any after a requeue.
        """
        self._outputs()
        just_moved_up = self.finish_replacing()
        changes: Sequence[str] = ()
        for folder, present in ((self.replacement, self.is_being_replaced), (self, self.exists)):
            if not present:
                continue
            changes = changes_in(folder)
            interrupted = just_moved_up or (folder.origin.overwrite and not folder.finished)
            if not changes and (interrupted or was_requeued() or not overwrite):
                return folder
            if changes and was_requeued() and slurm_job() and folder.origin.slurm_job == slurm_job():
                raise UserError(
                    f"This job was requeued, and its {self.kind} in {folder.path} can't resume: {', '.join(changes)}. "
                    "Undo that, or submit a new job to start again."
                )
        if not overwrite:
            self.require_unchanged(changes)
        return None

    def require_unchanged(self, changes: Sequence[str]) -> None:
        if changes:
            raise UserError(f"{self.path} holds a different {self.kind} ({', '.join(changes)}). {self._mend()}")

    def _mend(self) -> str:
        return "Choose another `out`, or pass --overwrite to replace it."

    def make_room(self, names: Sequence[str]) -> Self:
        """The folder in which a new job may write these files. Every refusal comes before any change."""
        self.require_free(names)
        replacement = self.replacement
        if self.holds_a_model:
            self._require_replacement_free()
            replacement.require_free(names)
        if self._replacement_record in recorded_in(self.path):
            replacement.clear()
        if self.holds_a_model:
            self.claim_names([self._replacement_record])
            replacement.claim_names(names)
            return replacement
        self.clear()
        self.claim_names(names)
        return self

    def _require_replacement_free(self) -> None:
        path = self.replacement.path
        if self._replacement_record not in recorded_in(self.path) and (path.exists() or path.is_symlink()):
            raise UserError(
                f"--overwrite trains in {path} until the new {self.kind} is whole, and something else is there. "
                "Move that away, or choose another `out`."
            )

    def clear(self) -> None:
        """Remove what the job wrote. Its record goes last, so that a killed removal can be done again."""
        if not self.path.is_dir():
            return
        self._outputs().remove(name for name in self._written() if name != self.record_file.name)
        self._forget([self.record_file.name])

    def _forget(self, names: Iterable[str]) -> None:
        folder = self._outputs()
        folder.remove(names)
        if not folder.recorded:
            (self.path / RECORD).unlink()
            with suppress(OSError):
                self.path.rmdir()

    def finish_replacing(self) -> bool:
        """Move a replacement up if it is whole. After a kill at any point, calling this again completes it."""
        replacement = self.replacement
        if not (self.is_being_replaced and replacement.is_whole):
            return False
        self.require_free(replacement._written())
        if self.exists:
            self.clear()
        self.take_over(replacement)
        if not replacement.path.exists():
            self._forget([self._replacement_record])
        return True

    def take_over(self, source: Self) -> None:
        """Move a job into this folder, which holds none. Its record moves last."""
        names = source._written()
        self.claim_names(names)
        rewritten = self._rewrite_from(source)
        record = self.record_file.name
        for name in (*(name for name in names if name != record), record):
            if name not in rewritten and (source.path / name).exists():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (source.path / name).replace(self.path / name)
        source.clear()
        if source.path.exists():
            _move_unless_taken(source.path, self.path)

    @abstractmethod
    def _rewrite_from(self, source: Self) -> list[str]:
        """Bring over the files that can't just be moved, because they hold paths, and return their names."""
