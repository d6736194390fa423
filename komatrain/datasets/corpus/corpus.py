"""A corpus: a folder with `pages.jsonl` and `corpus.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec
import xxhash
from msgspec import Struct

from komatrain.datasets.corpus.licences import Licence
from komatrain.datasets.corpus.splits import SPLITS, Splits, splits_of
from komatrain.errors import UserError, counted, first_few, require_choice
from komatrain.files import PathLike, read_versioned, write_json
from komatrain.labels import Label, LabelSpec, in_usual_order, spec_of
from komatrain.pages import Page, read_pages, write_pages

FORMAT_VERSION = 1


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


class Manifest(Struct, frozen=True):
    format_version: int
    splits: Splits
    sources: tuple[Source, ...] = ()
    fingerprint: str = ""
    notes: tuple[Note, ...] = ()
    book_sides: dict[str, str] = {}
    """The side of every book that this corpus has ever held whole, so that preparing again keeps it."""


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

    @classmethod
    def load(cls, folder: PathLike) -> "Corpus":
        folder = Path(folder)
        if not (folder / "corpus.json").is_file():
            raise UserError(f"{folder} isn't a corpus: it has no corpus.json. Make one with `komatrain prepare`.")
        manifest = read_versioned(folder / "corpus.json", Manifest, FORMAT_VERSION)
        for side in manifest.splits:
            require_choice(f"A split in {folder / 'corpus.json'}", side, SPLITS)
        return cls(
            folder,
            read_pages(folder / "pages.jsonl"),
            manifest.splits,
            manifest.sources,
            manifest.notes,
            manifest.book_sides,
        )

    def save(self, folder: Path) -> None:
        write_pages(folder / "pages.jsonl", self.pages)
        manifest = Manifest(
            FORMAT_VERSION, self.splits, tuple(self.sources), self.fingerprint, tuple(self.notes), dict(self.book_sides)
        )
        write_json(folder / "corpus.json", manifest)

    @cached_property
    def labels(self) -> tuple[Label, ...]:
        return in_usual_order(label for page in self.pages for label in page.labels)

    def spec(self, label: Label) -> LabelSpec:
        return spec_of(label, self.label_specs)

    @property
    def files(self) -> list[PathLike]:
        """All that it is made of, for `Outputs` to protect."""
        images = dict.fromkeys(page.image for page in self.pages if page.image)
        return [self.folder / "corpus.json", self.folder / "pages.jsonl", *images]

    @cached_property
    def page_splits(self) -> list[str | None]:
        return splits_of(self.pages, self.splits)

    def split(self, *sides: str) -> list[Page]:
        for side in sides:
            require_choice("The split", side, SPLITS)
        return [page for page, side in zip(self.pages, self.page_splits, strict=True) if side in sides]

    def splits_inside_a_book(self, side: str) -> bool:
        placed = {(page.book, own) for page, own in zip(self.pages, self.page_splits, strict=True)}
        return any((book, "train") in placed for book, own in placed if own == side)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any label, image or split, but not when files move."""
        digest, encode = xxhash.xxh3_64(), msgspec.json.Encoder().encode
        for page, side in zip(self.pages, self.page_splits, strict=True):
            content = page.content and page.content.digest
            held = (page.book, page.page, page.bounds, page.direction, page.style, page.annotated, page.regions)
            digest.update(encode((held, content, side)))
        return digest.hexdigest()

    def changes_since(self, before: "Corpus") -> list[str]:
        def states(corpus: Corpus) -> dict[str, tuple[object, ...]]:
            return {
                page.name: ((page.annotated, page.regions, page.direction, page.style, page.bounds), page.content, side)
                for page, side in zip(corpus.pages, corpus.page_splits, strict=True)
            }

        old, new = states(before), states(self)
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
        cut = [
            msgspec.structs.replace(s, books=tuple(book for book in s.books if book in books), location=None)
            for s in sources
        ]
        return [source for source in cut if source.books]
