"""Which split each page goes to. Whole books where there are enough, and never moved once placed, except by name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import xxhash

from komatrain.console import say
from komatrain.datasets.corpus.splits import SPLITS, book_finder, parse_entry, splits_of
from komatrain.datasets.ingest.sources import first_group
from komatrain.errors import UserError, first_few, nearest
from komatrain.pages import Page

Placed = Sequence[str | None]
"""Each page's split, if it has one."""


@dataclass(frozen=True)
class SplitOptions:
    """The entries are `BOOK` or `BOOK:FIRST-LAST`."""

    train: Sequence[str] = ()
    val: Sequence[str] = ()
    test: Sequence[str] = ()
    series_pattern: str | None = None
    seed: int = 0

    def series_of(self, book: str) -> str:
        return (self.series_pattern and first_group(self.series_pattern, book, "--series-pattern")) or book


def named_splits(pages: Sequence[Page], options: SplitOptions) -> list[str | None]:
    """The split that the user gave each page, if any."""
    numbers: dict[str, list[int]] = defaultdict(list)
    for page in pages:
        numbers[page.book].append(page.page)
    book_called = book_finder(numbers)
    named: list[str | None] = [None] * len(pages)
    for split, texts in zip(SPLITS, (options.train, options.val, options.test), strict=True):
        for text in texts:
            entry = parse_entry(text, book_called)
            if entry.book not in numbers:
                raise UserError(f"There is no book {entry.book!r} for --{split}. {nearest(entry.book, numbers)}")
            held = numbers[entry.book]
            if not any(entry.first <= number <= entry.last for number in held):
                raise UserError(f"{text} names no page: {entry.book} has pages {min(held)} to {max(held)}.")
        for index, own in enumerate(splits_of(pages, {split: texts}) if texts else ()):
            if own and named[index]:
                raise UserError(f"Page {pages[index].name} is in both --{named[index]} and --{split}. Name it once.")
            named[index] = named[index] or own
    return named


def whole_books(pages: Sequence[Page], placed: Placed) -> dict[str, str]:
    """The books whose pages are all in one split."""
    found: dict[str, set[str | None]] = defaultdict(set)
    for page, split in zip(pages, placed, strict=True):
        found[page.book].add(split)
    return {book: only for book, splits in found.items() if len(splits) == 1 and (only := splits.pop())}


def _with_their_series(pages: Sequence[Page], named: Placed, earlier: Placed, options: SplitOptions) -> Placed:
    """A book that is named whole takes the rest of its series along."""
    series = {book: options.series_of(book) for book in dict.fromkeys(page.book for page in pages)}
    leaders: dict[str, str] = {}
    whole = whole_books(pages, named)
    for book, split in whole.items():
        leader = leaders.setdefault(series[book], book)
        if whole[leader] != split:
            raise UserError(
                f"{leader} and {book} are one series by --series-pattern, but are named for {whole[leader]} and "
                f"{split}. Name them for one split, or change the pattern."
            )
    placed = list(named)
    for index, page in enumerate(pages):
        if named[index] is None and (leader := leaders.get(series[page.book], "")):
            if earlier[index] == "test" != whole[leader]:
                raise UserError(
                    f"{page.book} is a test book, and one series with {leader} by --series-pattern. "
                    f"To move it too, add --{whole[leader]} {page.book}."
                )
            placed[index] = whole[leader]
    sizes = Counter(series.values())
    parted = {page.book for page, split in zip(pages, named, strict=True) if split and page.book not in whole}
    if parted := {book for book in parted if sizes[series[book]] > 1}:
        say(f"Only some pages of {first_few(sorted(parted))} are named, so the rest of their series doesn't follow.")
    return placed


def choose_splits(
    pages: Sequence[Page], earlier: Placed, source_of: Mapping[str, int], options: SplitOptions
) -> list[str]:
    """`earlier` is where the pages were when the corpus was last prepared. `source_of` numbers each book's source."""
    named = _with_their_series(pages, named_splits(pages, options), earlier, options)
    if options.val:  # it names all that validates
        earlier = [None if split == "val" else split for split in earlier]
    placed = [own or before for own, before in zip(named, earlier, strict=True)]
    series: dict[str, list[int]] = defaultdict(list)
    for index, page in enumerate(pages):
        series[options.series_of(page.book)].append(index)
    if options.val or options.test:
        # What isn't named trains, unless it is new to a series that is held out.
        chosen = {name: split for name, split in _series_splits(series, earlier).items() if options.series_pattern}
    elif len(series) == 1 and not any(earlier) and not any(named):
        return _last_fifth(pages)
    else:
        chosen = _series_splits(series, placed)
        members = {name: [pages[index] for index in indices] for name, indices in series.items()}
        chosen |= _held_out(members, chosen, source_of, options.seed)
    return [
        split or chosen.get(options.series_of(page.book), "train") for page, split in zip(pages, placed, strict=True)
    ]


def _series_splits(series: Mapping[str, Sequence[int]], placed: Placed) -> dict[str, str]:
    """Where new pages join each series that has some placed: training, if any of them trains."""
    held = {name: {placed[index] for index in indices} for name, indices in series.items()}
    return {name: next(split for split in SPLITS if split in own) for name, own in held.items() if own != {None}}


def _labelled_by_people(page: Page) -> bool:
    return bool(set(page.annotated) - page.machine_labels)


def _candidates(series: Mapping[str, Sequence[Page]], placed: Collection[str], seed: int) -> list[str]:
    """The series that may be held out, in a seeded order. Those that a model labelled in part come last."""

    def rank(name: str) -> tuple[bool, int]:
        partly_by_model = any(page.machine_made for page in series[name])
        return partly_by_model, xxhash.xxh3_64_intdigest(f"{seed} {name}".encode())

    free = (name for name, pages in series.items() if name not in placed and any(map(_labelled_by_people, pages)))
    return sorted(free, key=rank)


def _held_out(
    series: Mapping[str, Sequence[Page]], placed: Mapping[str, str], source_of: Mapping[str, int], seed: int
) -> dict[str, str]:
    """Series for validation and test: one of each source to validate, and a tenth each from ten series on."""
    split_of = {name: placed.get(name, "train") for name, pages in series.items() if any(p.annotated for p in pages)}
    turn = {name: position for position, name in enumerate(_candidates(series, placed, seed))}

    def fill(split: str, wanted: int, among: Collection[str]) -> None:
        counts = Counter(split_of[name] for name in among)
        free = sorted((name for name in among if name in turn and split_of[name] == "train"), key=turn.__getitem__)
        room = min(wanted - counts[split], counts["train"] - 1)
        split_of.update(dict.fromkeys(free[: max(0, room)], split))

    by_source: dict[int, list[str]] = defaultdict(list)
    for name in split_of:
        by_source[source_of[series[name][0].book]].append(name)
    for names in by_source.values():
        fill("val", 1, names)
    tenth = round(len(split_of) / 10) if len(split_of) >= 10 else 0
    fill("val", max(1, tenth), split_of)
    fill("test", tenth, split_of)
    return split_of


def _last_fifth(pages: Sequence[Page]) -> list[str]:
    # Counted over the pages that people labelled, which are often only the start of a book.
    labelled = [index for index, page in enumerate(pages) if _labelled_by_people(page)]
    held = max(1, round(len(labelled) / 5)) if len(labelled) > 1 else 0
    first = labelled[-held] if held else len(pages)
    return ["val" if index >= first and page.machine_made is not True else "train" for index, page in enumerate(pages)]
