"""The run folder: its files, its record, and the lock that keeps it to one writer."""

import csv
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from komatrain.configs.loading import Settings, flattened, settings_of, to_yaml
from komatrain.configs.schema import RunConfig
from komatrain.configs.yaml_text import parse_yaml
from komatrain.console import say
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import UserError, first_few
from komatrain.files import PathLike, read_text, read_versioned, write_file, write_json
from komatrain.outputs import OutputFolder
from komatrain.runs.lineage import Lineage
from komatrain.runs.lock import held

FORMAT_VERSION = 2
FREE_TO_CHANGE = ("data", "out", "trainer.", "cache.", "wandb.")
"""Settings that don't change what is learnt, so a run may resume with others."""


class ExportRecord(Struct, frozen=True):
    file: str
    megabytes: float
    milliseconds: float
    ready: float
    reference_ready: float
    regions_lost: int
    passed: bool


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


def is_whole_archive(path: Path) -> bool:
    """torch saves ZIP archives, and doesn't verify their checksums when it loads one."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, OSError, zlib.error, ValueError, NotImplementedError):
        return False


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.record_file = self.path / "run.json"
        self.config_file = self.path / "config.yaml"
        self.results_file = self.path / "results.csv"
        self.card = self.path / "MODEL_CARD.md"
        self.corpus = self.path / "corpus"
        self.last = self.path / "last.ckpt"
        self.previous = self.path / "previous.ckpt"
        self.ranker = self.path / "order.onnx"
        self.test_page = self.path / "test-page.png"
        self.stop_request = self.path / "STOP"
        self.lock_file = self.path / ".lock"

    @property
    def exists(self) -> bool:
        return self.record_file.is_file()

    @property
    def record(self) -> Record:
        if not self.exists:
            raise UserError(f"{self.path} isn't a run folder: it has no run.json. `komatrain train` makes one.")
        return read_versioned(self.record_file, Record, FORMAT_VERSION)

    @property
    def best(self) -> Path:
        return self.path / self.record.weights_file

    def write_record(self, record: Record) -> None:
        write_json(self.record_file, record)

    @property
    def settings(self) -> Settings:
        return flattened(parse_yaml(read_text(self.config_file), self.config_file))

    @property
    def model_file(self) -> Path:
        path = self.ranker if self.record.task == "order" else self.best
        if not path.is_file():
            raise UserError(f"{self.path} has no {path.name} yet. Run its `komatrain train` command again.")
        return path

    @property
    def files(self) -> list[Path]:
        own = [self.record_file, self.config_file, self.results_file, self.card, self.best, self.last, self.previous]
        exports = [self.path / export.file for export in self.record.exports]
        return [*own, self.ranker, *self.corpus.glob("*"), *exports]

    def claim(self, paths: Iterable[Path]) -> None:
        """Record files that are about to be written here. One that is the user's is refused."""
        folder = OutputFolder(self.path)
        for export in self.record.exports:
            folder.adopt([export.file, f"{export.file}.json", self.test_page.name])
        folder.claim(path.relative_to(self.path).as_posix() for path in paths)

    def results(self) -> list[dict[str, Any]]:
        def typed(value: str) -> float | str:
            with suppress(ValueError):
                return float(value)
            return value

        lines = read_text(self.results_file).splitlines() if self.results_file.is_file() else []
        return [{key: typed(value) for key, value in row.items() if value} for row in csv.DictReader(lines)]

    @contextmanager
    def locked(self) -> Iterator[None]:
        if self.path.is_file():
            raise UserError(f"{self.path} is a file. Give `out` a folder.")
        is_new = not self.path.exists()
        try:
            with held(self.lock_file):
                for scratch in self.path.glob(".partial-*"):
                    scratch.unlink()
                yield
        finally:
            if is_new:
                with suppress(OSError):  # it only goes if a refusal left it empty
                    self.path.rmdir()

    def require_unused(self) -> None:
        if strangers := [path.name for path in self.path.iterdir() if not path.name.startswith(".")]:
            raise UserError(
                f"{self.path} isn't a run folder, and holds {first_few(strangers)}. "
                "Choose another `out`, or pass --overwrite."
            )

    def require_same(self, config: RunConfig, corpus: Corpus, start_digest: str | None) -> None:
        before = self.settings if self.config_file.exists() else {}
        if start_digest and start_digest == self.record.start_digest:
            before.pop("model.weights", None)
        changes = [
            f"{name}: {before[name]} -> {value}"
            for name, value in settings_of(config).items()
            if name in before and before[name] != value and not name.startswith(FREE_TO_CHANGE)
        ]
        if start_digest and self.record.start_digest not in (None, start_digest):
            changes.append("model.weights holds other weights")
        if self.record.corpus_fingerprint != corpus.fingerprint:
            copied = (self.corpus / "corpus.json").is_file()
            changes.append(
                f"the corpus: {'; '.join(corpus.changes_since(Corpus.load(self.corpus))) if copied else 'another'}"
            )
        if changes:
            raise UserError(
                f"{self.path} holds a different run ({', '.join(changes)}). "
                f"Choose another `out`, or pass --overwrite to replace it. Its own recipe is {self.config_file}."
            )

    def start(self, config: RunConfig, corpus: Corpus, record: Record) -> None:
        """Only files that runs write are removed. The record goes first, so a killed start is still a run."""
        weights = [self.best] if self.exists else []
        own = (self.results_file, self.card, *weights, self.last, self.previous, self.ranker, self.stop_request)
        exports = [self.path / export.file for export in self.record.exports] if self.exists else []
        for path in (*own, *exports, *(Path(f"{export}.json") for export in exports)):
            path.unlink(missing_ok=True)
        self.write_record(record)
        self.describe(config, corpus)

    def describe(self, config: RunConfig, corpus: Corpus) -> None:
        write_file(self.config_file, to_yaml(config))
        corpus.save(self.corpus)

    def checkpoint(self) -> Path | None:
        """The newest checkpoint that is whole."""
        present = [path for path in (self.last, self.previous) if path.exists()]
        for path in present:
            if is_whole_archive(path):
                return path
            say(f"{path} is damaged, and is set aside.")
            path.replace(path.with_suffix(".damaged"))
        return None
