"""The run folder: its files and its record."""

import csv
import dataclasses
import re
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from komatrain.configs.loading import Settings, load_config, recipe_settings, to_yaml
from komatrain.configs.schema import RunConfig
from komatrain.console import say
from komatrain.datasets.corpus.corpus import MANIFEST, PAGES, Corpus
from komatrain.errors import UserError
from komatrain.evaluation.figures import Assessment
from komatrain.files import PathLike, read_text, read_versioned, write_file, write_json
from komatrain.outputs import OutputFolder
from komatrain.runs.changes import config_changes
from komatrain.runs.job_folder import JobFolder, Origin
from komatrain.runs.lineage import Lineage

FORMAT_VERSION = 2
_DESCRIPTION = ["config.yaml", f"corpus/{PAGES}", f"corpus/{MANIFEST}"]
_EVERY_RUNS = ["run.json", *_DESCRIPTION, "results.csv", "MODEL_CARD.md"]
RANKER_FILES = [*_EVERY_RUNS, "order.onnx", "order-examples.json", "report.html"]
_CHECKPOINTS = ["last.ckpt", "previous.ckpt", "last.damaged", "previous.damaged"]
_PRUNED = b"Pruned by the sweep.\n"


def detector_files(weights_file: str) -> list[str]:
    return [*_EVERY_RUNS, weights_file, *_CHECKPOINTS]


def fold_files(folds: int) -> list[str]:
    return [f"folds/{number + 1}/{name}" for number in range(folds) for name in _CHECKPOINTS]


class ExportRecord(Struct, frozen=True):
    file: str
    megabytes: float
    milliseconds: float
    ready: float
    reference_ready: float
    regions_lost: int
    passed: bool
    area_ratio: float | None = None


class Record(Struct, frozen=True):
    format_version: int
    task: str
    id: str
    corpus_fingerprint: str
    lineage: Lineage
    start_digest: str | None = None
    """Of the starting weights' file, which may move between attempts."""
    finished: bool = False
    summary: tuple[str, ...] = ()
    """The outcome in words, for the terminal and the model card."""
    exports: tuple[ExportRecord, ...] = ()
    weights_file: str = "best.pt"
    """A detector's. Format version 1 knew no other."""
    origin: Origin = Origin()
    settings: dict[str, Any] | None = None
    """Those that it began with. config.yaml has them too, but may be edited."""
    replays: bool | None = None
    """Whether the starting weights' own corpus was there to be mixed in."""
    generated_share: float | None = None
    changed_images: dict[str, str] | None = None
    """The digests of the pages whose images, when it began, were no longer the ones that were prepared."""
    folds: int = 0
    """Of its cross-validation, if it has one."""
    assessment: Assessment | None = None
    """A finished detector's figures. Format version 1 has only the summary."""
    limits: tuple[str, ...] = ()
    """The lines of the summary that say what the figures don't show."""

    @property
    def file_names(self) -> list[str]:
        return RANKER_FILES if self.task == "order" else [*detector_files(self.weights_file), *fold_files(self.folds)]


def is_whole_archive(path: Path) -> bool:
    """torch saves ZIP archives, and doesn't verify their checksums when it loads one."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, OSError, zlib.error, ValueError, NotImplementedError):
        return False


class RunFolder(JobFolder):
    kind = "run"
    own_names = re.compile(
        "|".join(
            [
                *map(re.escape, [*RANKER_FILES, *_CHECKPOINTS, "test-page.png", "STOP"]),
                r"best[.-][^/]+",
                r"folds/\d+/[^/]+",
            ]
        )
    )

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self.config_file = self.path / "config.yaml"
        self.results_file = self.path / "results.csv"
        self.card = self.path / "MODEL_CARD.md"
        self.corpus = self.path / "corpus"
        self.last = self.path / "last.ckpt"
        self.previous = self.path / "previous.ckpt"
        self.ranker = self.path / "order.onnx"
        self.test_page = self.path / "test-page.png"
        self.stop_request = self.path / "STOP"

    @property
    def record(self) -> Record:
        if not self.exists:
            raise UserError(f"{self.path} isn't a run folder: it has no run.json. `komatrain train` makes one.")
        return read_versioned(self.record_file, Record, FORMAT_VERSION)

    def write_record(self, record: Record) -> None:
        write_json(self.record_file, record)

    @property
    def origin(self) -> Origin:
        return self.record.origin

    @property
    def finished(self) -> bool:
        return self.exists and self.record.finished

    @property
    def settings(self) -> Settings:
        return recipe_settings(self.config_file)

    @property
    def best(self) -> Path:
        return self.path / self.record.weights_file

    @property
    def _model(self) -> Path:
        return self.ranker if self.record.task == "order" else self.best

    @property
    def holds_a_model(self) -> bool:
        return self.exists and self._model.is_file()

    @property
    def model_file(self) -> Path:
        if not self._model.is_file():
            raise UserError(f"{self.path} has no {self._model.name} yet. Run its `komatrain train` command again.")
        return self._model

    @property
    def files(self) -> list[Path]:
        return [self.path / name for name in self._vouched_for()]

    def _vouched_for(self) -> list[str]:
        record = self.record
        names = list(record.file_names)
        for export in record.exports:
            names += [export.file, f"{export.file}.json", self.test_page.name]
        if record.format_version == 1 and (self.path.parent / "sweep.json").is_file():
            names.append(self.stop_request.name)
        return names

    def _outputs(self) -> OutputFolder:
        folder = super()._outputs()
        if self.stop_request.is_file() and self.stop_request.read_bytes() == _PRUNED:
            folder.adopt([self.stop_request.name])
        return folder

    def prune(self) -> None:
        """Ask the run to end after this epoch. The file says whose it is, as only the run's process may record it."""
        write_file(self.stop_request, _PRUNED)

    def require_free(self, names: Iterable[str]) -> None:
        """A STOP file of the user's would end a detector's run after one epoch."""
        needed = list(names)
        if self.last.name in needed:
            needed.append(self.stop_request.name)
        if self.corpus.is_symlink():
            needed.append(self.corpus.name)
        super().require_free(needed)

    def claim(self, paths: Iterable[Path]) -> None:
        """Record files that are about to be written here. One that is the user's is refused."""
        self.claim_names(path.relative_to(self.path).as_posix() for path in paths)

    def fold(self, number: int) -> "RunFolder":
        """Where a fold of the cross-validation keeps its checkpoints, until the run has finished."""
        return RunFolder(self.path / "folds" / str(number + 1))

    def remove_folds(self) -> None:
        self._outputs().remove(name for name in self._written() if name.startswith("folds/"))

    def results(self) -> list[dict[str, Any]]:
        def typed(value: str) -> float | str:
            with suppress(ValueError):
                return float(value)
            return value

        lines = read_text(self.results_file).splitlines() if self.results_file.is_file() else []
        return [{key: typed(value) for key, value in row.items() if value} for row in csv.DictReader(lines)]

    def changes(self, config: RunConfig, corpus: Corpus, start_digest: str | None) -> list[str]:
        """What makes this another run than the one that these would give."""
        record = self.record
        changes = config_changes(record.settings or self.settings, config, record.start_digest, start_digest)
        if record.corpus_fingerprint != corpus.fingerprint:
            details = []
            with suppress(UserError):
                copy = Corpus.load(self.corpus)
                if copy.fingerprint == record.corpus_fingerprint:  # or it has replayed pages too
                    details = corpus.changes_since(copy)
            changes.append(f"the corpus: {'; '.join(details) or 'another'}")
        return changes

    def _mend(self) -> str:
        return f"{super()._mend()} Its own recipe is {self.config_file}."

    def describe(self, config: RunConfig, corpus: Corpus) -> None:
        write_file(self.config_file, to_yaml(dataclasses.replace(config, out=str(self.path.resolve()))))
        corpus.save(self.corpus)

    def _rewrite_from(self, source: "RunFolder") -> list[str]:
        self.describe(load_config(source.config_file), Corpus.load(source.corpus))
        return _DESCRIPTION

    def checkpoint(self) -> Path | None:
        """The newest checkpoint that is whole."""
        present = [path for path in (self.last, self.previous) if path.exists()]
        for path in present:
            if is_whole_archive(path):
                return path
            say(f"{path} is damaged, and is set aside.")
            path.replace(path.with_suffix(".damaged"))
        return None
