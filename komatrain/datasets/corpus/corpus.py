"""A corpus: a folder with `pages.jsonl` and `corpus.json`."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec
import xxhash
from msgspec import Struct
from msgspec.structs import replace

from komatrain.console import say
from komatrain.datasets.corpus.fingerprints import fingerprint_of, pages_digest, version_1_pages_match
from komatrain.datasets.corpus.licences import Licence
from komatrain.datasets.corpus.sections import as_sections
from komatrain.datasets.corpus.splits import SPLITS, Splits, splits_of
from komatrain.errors import UserError, counted, first_few, require_choice
from komatrain.files import PathLike, read_text, read_versioned, relocated, write_file
from komatrain.labels import Label, LabelSpec, in_usual_order, spec_of
from komatrain.pages import Page, clipped, encoded_pages, pages_in

FORMAT_VERSION = 2
PAGES = "pages.jsonl"
MANIFEST = "corpus.json"
UNREADABLE = "unreadable, so left out"


class Source(Struct, frozen=True):
    """Where some of a corpus's books came from."""

    name: str = ""
    format: str = "pages"
    books: tuple[str, ...] = ()
    licence: Licence = Licence()
    credit: str | None = None
    label_version: str | None = None
    text_boxes: str | None = None
    """`lettering`, or `balloons` where balloon outlines stand in for text."""
    location: str | None = None
    """A COCO source's file, whose image ids a COCO results file may use."""


class Note(Struct, frozen=True):
    """Something that preparing changed or left out, for the audit."""

    kind: str
    page: str
    detail: str = ""
    image: str = ""
    """The page's image file, where it has one."""


class Manifest(Struct, frozen=True):
    format_version: int
    splits: Splits
    sources: tuple[Source, ...] = ()
    fingerprint: str = ""
    notes: tuple[Note, ...] = ()
    book_sides: dict[str, str] = {}
    """The split of every book that this corpus has ever held whole, so that preparing again keeps it."""
    labels: tuple[LabelSpec, ...] = ()
    pages_digest: str = ""
    """Like the fingerprint, but without the splits, which may be edited by hand."""
    written_in: str | None = None
    default_val: tuple[str, ...] = ()
    """The validation entries, if komatrain chose them and not the user."""


def corpus_folder(path: PathLike) -> Path | None:
    """The corpus that a path names, by its folder or by one of its two files."""
    folder = Path(path).parent if Path(path).name in (PAGES, MANIFEST) else Path(path)
    return folder if (folder / MANIFEST).is_file() else None


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise UserError(f"{folder} isn't a corpus: it has no {MANIFEST}. Make one with `komatrain prepare`.")
    manifest = read_versioned(folder / MANIFEST, Manifest, FORMAT_VERSION)
    for split in manifest.splits:
        require_choice(f"A split in {folder / MANIFEST}", split, SPLITS)
    return manifest


def pages_match(manifest: Manifest, pages: Sequence[Page], text: str) -> bool | None:
    """Whether the pages, read from `text`, are those that were saved with the manifest. None if it can't be told."""
    if not manifest.fingerprint:  # written by hand
        return True
    if manifest.pages_digest:
        return manifest.pages_digest == pages_digest(pages)
    books = {book for source in manifest.sources for book in source.books}
    return version_1_pages_match(manifest.fingerprint, manifest.splits, manifest.book_sides, books, pages, text)


def identity(page: Page) -> str:
    """Equal for the same page in any corpus. Without an image, its boxes are all there is to go by."""
    if page.content:
        return page.content.digest
    held = ((page.image, page.member), page.bounds) if page.image else (page.size, [r.box for r in page.regions])
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(held))


@dataclass(frozen=True)
class Corpus:
    folder: Path
    pages: Sequence[Page]
    splits: Splits
    sources: Sequence[Source]
    notes: Sequence[Note] = ()
    book_sides: Mapping[str, str] = field(default_factory=dict)
    label_specs: Sequence[LabelSpec] = ()
    default_val: Sequence[str] = ()

    @classmethod
    def load(cls, folder: PathLike) -> "Corpus":
        folder = Path(folder)
        manifest = read_manifest(folder)
        text = read_text(folder / PAGES)
        pages = pages_in(text, folder / PAGES)
        matching = pages_match(manifest, pages, text)
        if matching is None:
            say(f"{folder} no longer matches its fingerprint: its splits or its pages were edited.")
        elif not matching:
            raise UserError(
                f"{folder / PAGES} has changed since it was prepared: it no longer matches the corpus's fingerprint. "
                f"Prepare the corpus again from its sources, with --overwrite. To keep the changes, run "
                f"`komatrain prepare {folder} --out NEW`."
            )
        return cls.of(folder, manifest, pages)

    @classmethod
    def of(cls, folder: Path, manifest: Manifest, pages: Sequence[Page]) -> "Corpus":
        sources = list(manifest.sources)
        for index, source in enumerate(sources):
            if source.location and manifest.written_in:
                location = relocated(source.location, manifest.written_in, folder.resolve())
                sources[index] = replace(source, location=str(location))
        return cls(
            folder,
            pages,
            manifest.splits,
            tuple(sources),
            manifest.notes,
            manifest.book_sides,
            manifest.labels,
            manifest.default_val,
        )

    def as_read_back(self) -> "Corpus":
        """Reading clips boxes and makes floats of whole numbers, and the fingerprint must hold for what is read."""
        pages = msgspec.json.decode(msgspec.json.encode(list(self.pages)), type=list[Page], strict=False)
        return dataclasses.replace(self, pages=[clipped(page) for page in pages])

    def contents(self, folder: Path) -> dict[str, bytes]:
        """Its two files, as they are in `folder`. Only for pages that `as_read_back` wouldn't change."""
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            splits=self.splits,
            sources=tuple(self.sources),
            fingerprint=self.fingerprint,
            notes=tuple(self.notes),
            book_sides=dict(self.book_sides),
            labels=tuple(map(self.spec, self.labels)),
            pages_digest=pages_digest(self.pages),
            written_in=str(folder.resolve()),
            default_val=tuple(self.default_val),
        )
        return {
            PAGES: encoded_pages(self.pages, folder / PAGES),
            MANIFEST: msgspec.json.format(msgspec.json.encode(manifest)) + b"\n",
        }

    def save(self, folder: Path) -> None:
        """In place, for a folder that the caller owns, such as a run's copy."""
        for name, content in self.as_read_back().contents(folder).items():
            write_file(folder / name, content)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return in_usual_order(label for page in self.pages for label in page.labels)

    def spec(self, label: Label) -> LabelSpec:
        return spec_of(label, self.label_specs)

    @property
    def files(self) -> list[PathLike]:
        """All that it is made of, for `Outputs` to protect."""
        images = dict.fromkeys(page.image for page in self.pages if page.image)
        return [self.folder / MANIFEST, self.folder / PAGES, *images]

    @cached_property
    def page_splits(self) -> list[str | None]:
        return splits_of(self.pages, self.splits)

    @cached_property
    def _sections(self) -> list[tuple[Page, str | None]]:
        return list(as_sections(self.pages, self.page_splits))

    @property
    def pictures(self) -> list[Page]:
        """The pages as models see them, and as `split` gives them: slices are joined into sections of their strip."""
        return [page for page, _ in self._sections]

    def split(self, *names: str) -> list[Page]:
        """Validation and test pages come without what a model made, since they are scored against."""
        for name in names:
            require_choice("The split", name, SPLITS)
        return [
            page if split == "train" else page.as_people_labelled_it()
            for page, split in self._sections
            if split in names
        ]

    @property
    def val_was_named(self) -> bool:
        """By `--val` or an edit of `splits`, or for all that is known. Such pages never train."""
        return list(self.splits.get("val", ())) != list(self.default_val)

    def splits_inside_a_book(self, split: str) -> bool:
        placed = {(page.book, own) for page, own in zip(self.pages, self.page_splits, strict=True)}
        return any((book, "train") in placed for book, own in placed if own == split)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any label, image or split, but not when files move."""
        return fingerprint_of(self.pages, self.page_splits)

    def changes_since(self, before: "Corpus") -> list[str]:
        def states(corpus: Corpus) -> dict[str, tuple[object, ...]]:
            found: dict[str, tuple[object, ...]] = {}
            for page, split in zip(corpus.pages, corpus.page_splits, strict=True):
                of_book = (page.direction, page.layout, page.style)
                labels = (page.annotated, page.regions, page.machine_made, of_book, page.bounds)
                found[page.name] = (labels, page.content, split)
            return found

        old = states(before)
        new = states(self)
        found = {"added": [n for n in new if n not in old], "removed": [n for n in old if n not in new]}
        for part, what in enumerate(("relabelled", "with a changed image", "moved to another split")):
            found[what] = [name for name in new if name in old and new[name][part] != old[name][part]]
        return [
            f"{counted(len(names), 'page')} {what} ({first_few(names, 3)})" for what, names in found.items() if names
        ]

    def sources_of(self, pages: Sequence[Page]) -> list[Source]:
        """The sources of some pages, each cut down to those books. A book that none claims has no known licence."""
        books = {page.book for page in pages}
        unclaimed = books - {book for source in self.sources for book in source.books}
        sources = [*self.sources, Source(name=self.folder.name, books=tuple(sorted(unclaimed)))]
        cut = [replace(s, books=tuple(book for book in s.books if book in books), location=None) for s in sources]
        return [source for source in cut if source.books]


def files_of_corpora(paths: Sequence[Path]) -> list[PathLike]:
    """Of those paths that name a corpus. One whose pages were edited is refused, as by every command."""
    return [file for path in paths if (folder := corpus_folder(path)) for file in Corpus.load(folder).files]
