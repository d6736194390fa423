"""Split entries, `BOOK` or `BOOK:FIRST-LAST`, and the pages that they name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from komatrain.pages import Page

SPLITS = ("train", "val", "test")
Splits = dict[str, list[str]]


@dataclass(frozen=True)
class PageRange:
    book: str
    first: float = float("-inf")
    last: float = float("inf")


def book_finder(books: Iterable[str]) -> Callable[[str], str | None]:
    """Finds the book of a name, in whichever Unicode form that was typed."""
    exact = set(books)
    composed = {unicodedata.normalize("NFC", book): book for book in sorted(exact)}
    return lambda name: name if name in exact else composed.get(unicodedata.normalize("NFC", name))


def parse_entry(text: str, book_called: Callable[[str], str | None]) -> PageRange:
    """A book whose own name looks like a range is still that book."""
    match = re.fullmatch(r"(.*):(-?\d+)(?:-(-?\d+))?", text, re.DOTALL)
    if match and book_called(text) is None:
        return PageRange(book_called(match[1]) or match[1], int(match[2]), int(match[3] or match[2]))
    return PageRange(book_called(text) or text)


def splits_of(pages: Sequence[Page], splits: Mapping[str, Sequence[str]]) -> list[str | None]:
    book_called = book_finder(page.book for page in pages)
    by_book: dict[str, list[tuple[PageRange, str]]] = defaultdict(list)
    for split, texts in splits.items():
        for text in texts:
            entry = parse_entry(text, book_called)
            by_book[entry.book].append((entry, split))
    return [
        next((split for entry, split in by_book[page.book] if entry.first <= page.page <= entry.last), None)
        for page in pages
    ]


def as_entries(pages: Sequence[Page], page_splits: Sequence[str | None]) -> Splits:
    """The shortest entries that put each page in its split. A page with no split is in no entry."""
    by_book: dict[str, list[tuple[int, str | None]]] = defaultdict(list)
    for page, split in zip(pages, page_splits, strict=True):
        by_book[page.book].append((page.page, split))
    splits: Splits = {split: [] for split in SPLITS}
    for book, placed in by_book.items():
        placed.sort()
        starts = [i for i in range(len(placed)) if i == 0 or placed[i][1] != placed[i - 1][1]]
        for start, end in zip(starts, [*starts[1:], len(placed)], strict=True):
            if (split := placed[start][1]) is not None:
                splits[split].append(book if len(starts) == 1 else f"{book}:{placed[start][0]}-{placed[end - 1][0]}")
    return splits
