"""A corpus as a command's output: what it may replace, and writing its two files together."""

import itertools
import shutil
from contextlib import suppress
from pathlib import Path

from komatrain.console import say
from komatrain.datasets.corpus.corpus import MANIFEST, PAGES, Corpus, pages_match, read_manifest
from komatrain.errors import UserError
from komatrain.files import read_text
from komatrain.outputs import OutputFolder, Outputs
from komatrain.pages import Page, pages_in


def read_unchecked(folder: Path) -> tuple[Corpus, bool]:
    """A corpus for its splits and specs, whatever became of its pages, and whether they are as they were saved."""
    manifest = read_manifest(folder)
    pages: list[Page] = []
    intact = False
    with suppress(UserError):
        text = read_text(folder / PAGES)
        pages = pages_in(text, folder / PAGES)
        intact = bool(pages_match(manifest, pages, text))
    return Corpus.of(folder, manifest, pages), intact


class CorpusOutput:
    def __init__(self, outputs: Outputs, path: Path) -> None:
        self.folder: OutputFolder = outputs.folder(path)
        self.folder.refuse_holding({"run.json": "a run"})
        self.before: Corpus | None = None
        """The corpus that is being replaced."""
        self._pages_changed = False
        if (path / MANIFEST).is_file() and self._is_komatrains(path):
            self.before, intact = read_unchecked(path)
            self._pages_changed = not intact and (path / PAGES).is_file()
            # Editing `splits` or relinking changes these files, and version 1 recorded neither.
            for name in (PAGES, MANIFEST):
                self.folder.recorded.pop(name, None)
            self.folder.adopt([PAGES, MANIFEST])
        self.folder.require_free([PAGES, MANIFEST])

    @staticmethod
    def _is_komatrains(path: Path) -> bool:
        """Only komatrain writes a fingerprint."""
        try:
            return bool(read_manifest(path).fingerprint)
        except UserError as error:
            raise UserError(f"{error} It isn't replaced: move it away, or choose another folder.") from None

    def stage(self, corpus: Corpus) -> None:
        """Call this last in `with self.folder`, which then moves both files in."""
        for name, content in corpus.contents(self.folder.root).items():
            self.folder.write(name, content)
        if self._pages_changed:
            pages = self.folder.root / PAGES
            names = (pages.with_name(f"{PAGES}.changed-{number}") for number in itertools.count(1))
            copy = shutil.copy(pages, next(path for path in names if not path.exists()))
            say(f"{pages} had changed since it was prepared. A copy is kept as {copy}.")
        elif self.before:
            say(f"Since it was last prepared: {'; '.join(corpus.changes_since(self.before)) or 'no page has changed'}.")
