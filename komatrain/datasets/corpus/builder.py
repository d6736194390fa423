"""From pages to a corpus: each in its split, where it was before if it was there, and none in two."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Corpus, Note, Source, identity
from komatrain.datasets.corpus.placement import SplitOptions, choose_splits, whole_books
from komatrain.datasets.corpus.splits import SPLITS, as_entries
from komatrain.datasets.io.images import address_of
from komatrain.labels import LabelSpec
from komatrain.pages import Page


def build_corpus(
    folder: Path,
    pages: Sequence[Page],
    sources: Sequence[Source],
    options: SplitOptions,
    notes: Sequence[Note] = (),
    earlier: Sequence[Corpus] = (),
    label_specs: Sequence[LabelSpec] = (),
) -> Corpus:
    """A page keeps the split that it has in the first of the `earlier` corpora that knows it."""
    placed: Sequence[str | None] = [None] * len(pages)
    remembered: dict[str, str] = {}
    for corpus in earlier:
        placed = [own or other for own, other in zip(placed, _splits_in(corpus, pages), strict=True)]
        remembered = _book_splits(corpus) | remembered
    books = {page.book for page in pages}
    sources = [replace(source, books=tuple(book for book in source.books if book in books)) for source in sources]
    source_of = {book: number for number, source in reversed(list(enumerate(sources))) for book in source.books}
    splits = choose_splits(pages, placed, source_of, options)
    remembered = {book: split for book, split in remembered.items() if book not in books} | whole_books(pages, splits)
    kept, left_out = _without_leaks(pages, splits)
    sources = [source for source in sources if source.books]
    entries = as_entries(pages, kept)
    named = options.val or any(corpus.val_was_named for corpus in earlier)
    default_val = () if named else entries["val"]
    return Corpus(folder, pages, entries, sources, [*notes, *left_out], remembered, label_specs, default_val)


def _book_splits(corpus: Corpus) -> dict[str, str]:
    """The split of each book that the corpus holds or once held whole. An edit of its `splits` by hand wins."""
    used = [(page, split) for page, split in zip(corpus.pages, corpus.page_splits, strict=True) if split]
    whole = whole_books(corpus.pages, corpus.page_splits)
    edited = {page.book for page, split in used if corpus.book_sides.get(page.book, split) != split}
    splits = {book: split for book, split in corpus.book_sides.items() if book not in edited} | whole
    return {unicodedata.normalize("NFC", book): split for book, split in splits.items()}


def _splits_in(corpus: Corpus, pages: Sequence[Page]) -> list[str | None]:
    """By book, or else by file, or else by picture, which survives a book's renaming and a page's renumbering."""
    by_book = _book_splits(corpus)
    old = [(page, split) for page, split in zip(corpus.pages, corpus.page_splits, strict=True) if page.annotated]
    by_file = {(page.book, page.image or page.page, page.member, page.window): split for page, split in old}
    by_picture = {identity(page): split for page, split in old if split and page.content and page.content.sketch}
    return [
        by_book.get(page.book)
        or by_file.get((page.book, page.image or page.page, page.member, page.window))
        or by_picture.get(identity(page))
        for page in pages
    ]


def _without_leaks(pages: Sequence[Page], splits: Sequence[str]) -> tuple[list[str | None], list[Note]]:
    """A page that is in two splits stays in one: training if it is there, else test. A model's labels only train."""
    seen: dict[str, dict[str, str]] = {split: {} for split in SPLITS}
    for page, split in zip(pages, splits, strict=True):
        if page.content and page.content.sketch:
            seen[split].setdefault(page.content.digest, page.name)
    kept: list[str | None] = list(splits)
    notes = []
    for index, (page, split) in enumerate(zip(pages, splits, strict=True)):
        if split == "train":
            continue
        digest = page.content.digest if page.content else ""
        image = address_of(page).file_name if page.image else ""
        if twin := seen["train"].get(digest) or (split == "val" and seen["test"].get(digest)):
            notes.append(Note("identical page, kept out of val and test", page.name, f"same as {twin}", image))
            kept[index] = None
        elif page.machine_made:
            by_model = ", ".join(sorted(page.machine_labels))
            notes.append(Note("machine-made, kept out of val and test", page.name, by_model, image))
            if not page.as_people_labelled_it().annotated:
                kept[index] = None
    return kept, notes
