"""95% intervals that allow for pages of one book being alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from komatrain.evaluation.evidence import Interval, as_if_independent, effective_count, paired_interval, wilson_interval
from komatrain.geometry import Array

FEWEST_BOOKS = 5
DRAWS = 4000


def _resampled_means(group: Array, values: Array, rng: np.random.Generator) -> Array:
    sums, sizes = np.bincount(group, values), np.bincount(group)
    picks = (rng.integers(len(sizes), size=(DRAWS // 20, len(sizes))) for _ in range(20))
    return np.concatenate([sums[pick].sum(axis=1) / sizes[pick].sum(axis=1) for pick in picks])


@dataclass(frozen=True)
class Stratum:
    """Items that are resampled among themselves: by book, or by page if they come from too few books."""

    items: Array
    group: Array
    by_book: bool
    sure_as: float
    """As how many unrelated items."""


@dataclass(frozen=True)
class Resampler:
    """Items are regions, or whatever else is counted."""

    strata: list[Stratum]
    book: Array
    books: list[str]
    seed: int

    @classmethod
    def over(
        cls, book_of_page: Sequence[str], page_of_item: Array, seed: int = 0, styles: Iterable[Array] = ()
    ) -> "Resampler":
        """`styles` has a mask of the items of each style. The styles then weigh equally."""
        books, book = np.unique(np.array(book_of_page)[page_of_item], return_inverse=True)
        strata = []
        for items in list(styles) or [np.ones(len(book), dtype=bool)]:
            by_book = len(np.unique(book[items])) >= FEWEST_BOOKS
            _, group = np.unique((book if by_book else page_of_item)[items], return_inverse=True)
            strata.append(Stratum(items, group, by_book, as_if_independent(page_of_item[items])))
        return cls(strata, book, books.tolist(), seed)

    @property
    def unit(self) -> str:
        return "books" if all(stratum.by_book for stratum in self.strata) else "pages"

    def interval(self, values: Array, lowest: float = 0.0) -> Interval:
        """Of the share of items that are true. For a paired difference, pass the differences and `lowest=-1`."""
        from scipy.special import ndtr, stdtrit

        count = min(stratum.group.max() + 1 for stratum in self.strata)
        if count < 2:
            return lowest, 1.0
        rng = np.random.default_rng(self.seed)
        means = np.mean([_resampled_means(one.group, values[one.items], rng) for one in self.strata], axis=0)
        # Plain percentiles are too narrow with few groups: widen them as Student's t widens the normal.
        tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
        low, high = np.quantile(means, [tail, 1 - tail])
        # Groups that happen to agree resample to no width at all, though they are no surer than their count allows.
        least_low, least_high = self._by_count(values, paired=lowest < 0)
        return min(float(low), least_low), max(float(high), least_high)

    def _by_count(self, values: Array, paired: bool) -> Interval:
        count = effective_count(one.sure_as for one in self.strata)
        won, lost = (float(np.mean([own[one.items].mean() for one in self.strata])) for own in (values > 0, values < 0))
        return paired_interval(won, lost, count) if paired else wilson_interval(won, count)

    def by_book(self, values: Array) -> dict[str, tuple[float, int]]:
        """Each book's mean, and how many items it has."""
        sums, sizes = np.bincount(self.book, values), np.bincount(self.book)
        return {
            book: (float(total / size), int(size)) for book, total, size in zip(self.books, sums, sizes, strict=True)
        }
