"""Which unlabelled pages would teach a detector the most."""

from collections.abc import Sequence

import numpy as np

from komatrain.datasets.corpus.duplicates import NEAR_BITS, sketch_words
from komatrain.geometry import Array
from komatrain.inference.views import Found
from komatrain.labels import Label

_COPY_BITS = 12
"""Sketches of the very same picture, taken at two scales, differ in no more."""
_AFTER_A_PICK = 0.8
"""What is left of the worth of a book's other pages."""


def uncertainty(found: Found) -> float:
    """Each box counts most at a confidence of one half. The mass of faint ones counts for nothing."""
    scores = np.concatenate([one.above(0.05).scores for one in found.values()])
    return float((4 * scores * (1 - scores)).sum())


def goes_by_doubt(main_label: Label) -> bool:
    """The pages that a panel model doubts taught it no more than any others."""
    return main_label != "panel"


def equal_worth(count: int) -> Array:
    """For `pick`, in place of doubt: a seeded random choice. It varies too little to keep books from taking turns."""
    return np.random.default_rng(0).uniform(_AFTER_A_PICK**0.5, 1, count)


def _differing_bits(words: Array, one: Array) -> Array:
    return np.bitwise_count(words ^ one).sum(axis=1)


def has_a_copy(sketch: str, among: Sequence[str]) -> bool:
    return bool((_differing_bits(sketch_words(among), sketch_words([sketch])) <= _COPY_BITS).any())


def pick(doubt: Array, sketches: Sequence[str], books: Sequence[str], count: int) -> list[int]:
    """The most doubtful first, but never one that looks like an earlier pick, and spread over the books."""
    worth = doubt + 1e-6
    words = sketch_words(sketches)
    book = np.array(books)
    picked: list[int] = []
    while len(picked) < count and worth.max(initial=0) > 0:
        picked.append(best := int(worth.argmax()))
        worth[book == book[best]] *= _AFTER_A_PICK
        worth[_differing_bits(words, words[best]) <= NEAR_BITS] = 0
    return picked
