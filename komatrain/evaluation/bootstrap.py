"""95% intervals that allow for pages of one book being alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from komatrain.geometry import Array

FEWEST_BOOKS = 5
DRAWS = 4000
Interval = tuple[float, float]


@dataclass(frozen=True)
class Resampler:
    """Resamples books; or pages, if there are too few books. Items are regions, or whatever else is counted."""

    unit: str
    group: Array
    book: Array
    books: list[str]
    seed: int

    @classmethod
    def over(cls, book_of_page: Sequence[str], page_of_item: Array, seed: int = 0) -> "Resampler":
        books, book = np.unique(np.array(book_of_page)[page_of_item], return_inverse=True)
        if len(books) >= FEWEST_BOOKS:
            return cls("books", book, book, books.tolist(), seed)
        return cls("pages", np.unique(page_of_item, return_inverse=True)[1], book, books.tolist(), seed)

    def interval(self, values: Array, lowest: float = 0.0) -> Interval:
        """Of the mean of a value for each item. For a paired difference, pass the differences and `lowest=-1`."""
        from scipy.special import ndtr, stdtrit

        sums, sizes = np.bincount(self.group, values), np.bincount(self.group)
        count = len(sizes)
        if count < 2:
            return lowest, 1.0
        rng = np.random.default_rng(self.seed)
        picks = (rng.integers(count, size=(DRAWS // 20, count)) for _ in range(20))
        means = np.concatenate([sums[pick].sum(axis=1) / sizes[pick].sum(axis=1) for pick in picks])
        # Plain percentiles are too narrow with few groups: widen them as Student's t widens the normal.
        tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
        low, high = np.quantile(means, [tail, 1 - tail])
        return float(low), float(high)

    def by_book(self, values: Array) -> dict[str, tuple[float, int]]:
        """Each book's mean, and how many items it has."""
        sums, sizes = np.bincount(self.book, values), np.bincount(self.book)
        return {
            book: (float(total / size), int(size)) for book, total, size in zip(self.books, sums, sizes, strict=True)
        }
