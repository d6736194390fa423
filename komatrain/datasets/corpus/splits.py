"""Which pages train, validate and test. Whole books where there are enough, and never moved once placed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import xxhash

from komatrain.errors import UserError, nearest
from komatrain.pages import Page

SPLITS = ("train", "val", "test")
Splits = dict[str, list[str]]


@dataclass(frozen=True)
class PageRange:
    book: str
    first: float = float("-inf")
    last: float = float("inf")


def parse_entry(text: str, books: Iterable[str]) -> PageRange:
    """`BOOK` or `BOOK:FIRST-LAST`. A book whose own name looks like a range is still that book."""
    if text not in books and (match := re.fullmatch(r"(.+):(\d+)(?:-(\d+))?", text)):
        return PageRange(match[1], int(match[2]), int(match[3] or match[2]))
    return PageRange(text)


def splits_of(pages: Sequence[Page], splits: Mapping[str, Sequence[str]]) -> list[str | None]:
    books = {page.book for page in pages}
    by_book: dict[str, list[tuple[PageRange, str]]] = defaultdict(list)
    for side, texts in splits.items():
        for text in texts:
            entry = parse_entry(text, books)
            by_book[entry.book].append((entry, side))
    return [
        next((side for entry, side in by_book[page.book] if entry.first <= page.page <= entry.last), None)
        for page in pages
    ]


def as_entries(pages: Sequence[Page], sides: Sequence[str | None]) -> Splits:
    """The shortest entries that put each page on its side. A page with no side is in no entry."""
    by_book: dict[str, list[tuple[int, str | None]]] = defaultdict(list)
    for page, side in zip(pages, sides, strict=True):
        by_book[page.book].append((page.page, side))
    splits: Splits = {side: [] for side in SPLITS}
    for book, placed in by_book.items():
        placed.sort()
        starts = [i for i in range(len(placed)) if i == 0 or placed[i][1] != placed[i - 1][1]]
        for start, end in zip(starts, [*starts[1:], len(placed)], strict=True):
            if (side := placed[start][1]) is not None:
                splits[side].append(book if len(starts) == 1 else f"{book}:{placed[start][0]}-{placed[end - 1][0]}")
    return splits


def named_splits(pages: Sequence[Page], val: Sequence[str], test: Sequence[str]) -> list[str | None]:
    """The side that the user gave each page, if any."""
    numbers: dict[str, list[int]] = defaultdict(list)
    for page in pages:
        numbers[page.book].append(page.page)
    for text in (*val, *test):
        entry = parse_entry(text, numbers)
        if entry.book not in numbers:
            raise UserError(f"There is no book {entry.book!r} to hold out. {nearest(entry.book, numbers)}")
        held = numbers[entry.book]
        if not any(entry.first <= number <= entry.last for number in held):
            raise UserError(f"{text} names no page: {entry.book} has pages {min(held)} to {max(held)}.")
    in_val, in_test = splits_of(pages, {"val": val}), splits_of(pages, {"test": test})
    for page, a, b in zip(pages, in_val, in_test, strict=True):
        if a and b:
            raise UserError(f"Page {page.name} is in both --val and --test. Name it once.")
    return [a or b for a, b in zip(in_val, in_test, strict=True)]


def default_splits(
    pages: Sequence[Page],
    placed: Sequence[str | None],
    source_of: Mapping[str, int],
    series_of: Callable[[str], str],
    seed: int,
) -> list[str]:
    """Sides for the pages that have none in `placed`. A series moves as one, like a book."""
    groups: dict[str, list[int]] = defaultdict(list)
    for index, page in enumerate(pages):
        groups[series_of(page.book)].append(index)
    if len(groups) == 1 and not any(placed):
        return _last_fifth(pages)
    side_of = {
        name: next(side for side in SPLITS if any(placed[i] == side for i in members))
        for name, members in groups.items()
        if any(placed[i] for i in members)
    }
    teaches = {name for name, members in groups.items() if any(pages[i].annotated for i in members)}
    free = sorted(teaches - side_of.keys(), key=lambda name: xxhash.xxh3_64_intdigest(f"{seed} {name}".encode()))
    source = {name: source_of[pages[members[0]].book] for name, members in groups.items()}

    def fill(side: str, wanted: int, among: Iterable[str]) -> None:
        among = set(among)
        for name in [name for name in free if name in among]:
            for_training = sum(side_of.get(other, "train") == "train" for other in among)
            if sum(side_of.get(other) == side for other in among) >= wanted or for_training <= 1:
                return
            side_of[name] = side
            free.remove(name)

    for number in sorted(set(source.values())):
        fill("val", 1, [name for name in teaches if source[name] == number])
    tenth = round(len(teaches) / 10) if len(teaches) >= 10 else 0
    fill("val", max(1, tenth), teaches)
    fill("test", tenth, teaches)
    return [side or side_of.get(series_of(page.book), "train") for page, side in zip(pages, placed, strict=True)]


def _last_fifth(pages: Sequence[Page]) -> list[str]:
    # Counted over labelled pages, since people often label only the start of a book.
    labelled = [index for index, page in enumerate(pages) if page.annotated]
    held = max(1, round(len(labelled) / 5)) if len(labelled) > 1 else 0
    first = labelled[-held] if held else len(pages)
    return ["val" if index >= first else "train" for index in range(len(pages))]
