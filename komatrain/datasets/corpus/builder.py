"""From pages to a saved corpus: each on its side, where it was before if it was there, and none on two sides."""

from collections.abc import Sequence
from pathlib import Path

from komatrain.console import say
from komatrain.datasets.corpus.corpus import Corpus, Note, Source, identity
from komatrain.datasets.corpus.duplicates import with_content
from komatrain.datasets.corpus.splits import SPLITS, as_entries, default_splits, named_splits
from komatrain.datasets.ingest.sources import first_group
from komatrain.pages import Page


def save_corpus(
    out: Path,
    pages: Sequence[Page],
    sources: Sequence[Source],
    notes: Sequence[Note] = (),
    *,
    val: Sequence[str] = (),
    test: Sequence[str] = (),
    series_pattern: str | None = None,
    seed: int = 0,
) -> Corpus:
    def series_of(book: str) -> str:
        return (series_pattern and first_group(series_pattern, book, "--series-pattern")) or book

    before = Corpus.load(out) if (out / "corpus.json").is_file() else None
    named = named_splits(pages, val, test) if val or test else None
    pages = with_content(pages)
    if named:
        sides = [side or "train" for side in named]
    else:
        source_of = {book: number for number, source in reversed(list(enumerate(sources))) for book in source.books}
        sides = default_splits(pages, _earlier_splits(pages, before), source_of, series_of, seed)
    whole = {book: side for side, books in as_entries(pages, sides).items() for book in books}
    remembered = {**(before.book_sides if before else {})}
    for book in dict.fromkeys(page.book for page in pages):
        remembered.pop(book, None)
        remembered |= {book: whole[book]} if book in whole else {}
    kept, left_out = _without_leaks(pages, sides)
    corpus = Corpus(out, pages, as_entries(pages, kept), sources, [*notes, *left_out], remembered)
    corpus.save(out)
    if before:
        say(f"Since it was last prepared: {'; '.join(corpus.changes_since(before)) or 'no page has changed'}.")
    return corpus


def _earlier_splits(pages: Sequence[Page], before: Corpus | None) -> list[str | None]:
    """By book, or else by picture, which survives a book's renaming and a page's renumbering."""
    if before is None:
        return [None] * len(pages)
    placed = {side_book: side for side in SPLITS for side_book in before.splits.get(side, [])} | dict(before.book_sides)
    old = [(page, side) for page, side in zip(before.pages, before.page_splits, strict=True) if page.annotated and side]
    by_picture = {identity(page): side for page, side in old if page.content and page.content.sketch}
    by_file = {(page.book, page.image or page.page, page.member, page.window): side for page, side in old}
    return [
        placed.get(page.book)
        or by_file.get((page.book, page.image or page.page, page.member, page.window))
        or by_picture.get(identity(page))
        for page in pages
    ]


def _without_leaks(pages: Sequence[Page], sides: Sequence[str]) -> tuple[list[str | None], list[Note]]:
    """A page that stands on two sides stays on one: training if it is there, else test."""
    seen: dict[str, dict[str, str]] = {side: {} for side in SPLITS}
    for page, side in zip(pages, sides, strict=True):
        if page.content and page.content.sketch:
            seen[side].setdefault(page.content.digest, page.name)
    kept: list[str | None] = []
    notes = []
    for page, side in zip(pages, sides, strict=True):
        digest = page.content.digest if page.content else ""
        twin = side != "train" and (seen["train"].get(digest) or (side == "val" and seen["test"].get(digest)))
        if twin:
            notes.append(Note("identical page, kept out of val and test", page.name, f"same as {twin}"))
        elif side != "train" and page.machine_made:
            notes.append(Note("machine-made, kept out of val and test", page.name))
        kept.append(None if twin or (side != "train" and page.machine_made) else side)
    return kept, notes
