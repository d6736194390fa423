"""Which unlabelled pages would teach a detector the most."""

from collections.abc import Sequence

import numpy as np

from komatrain.datasets.corpus.duplicates import NEAR_BITS, sketch_words
from komatrain.geometry import Array
from komatrain.inference.views import Found

_COPY_BITS = 12
"""Sketches of the very same picture, taken at two scales, differ in no more."""


def uncertainty(found: Found) -> float:
    """Each box counts most at a confidence of one half. The mass of faint ones counts for nothing."""
    scores = np.concatenate([one.above(0.05).scores for one in found.values()])
    return float((4 * scores * (1 - scores)).sum())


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
        worth[book == book[best]] *= 0.8
        worth[_differing_bits(words, words[best]) <= NEAR_BITS] = 0
    return picked
