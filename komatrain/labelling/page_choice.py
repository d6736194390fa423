"""Which unlabelled pages would teach a detector the most."""

from collections.abc import Sequence

import numpy as np

from komatrain.datasets.corpus.duplicates import NEAR_BITS, sketch_words
from komatrain.geometry import Array
from komatrain.inference.detection import Found


def uncertainty(found: Found) -> float:
    """Each box counts most at a confidence of one half. The mass of faint ones counts for nothing."""
    scores = np.concatenate([one.above(0.05).scores for one in found.values()])
    return float((4 * scores * (1 - scores)).sum())


def pick(doubt: Array, sketches: Sequence[str], books: Sequence[str], count: int) -> list[int]:
    """The most doubtful first, but never one that looks like an earlier pick, and spread over the books."""
    worth, words, book = doubt + 1e-6, sketch_words(sketches), np.array(books)
    picked: list[int] = []
    while len(picked) < count and worth.max(initial=0) > 0:
        picked.append(best := int(worth.argmax()))
        worth = (
            worth
            * np.where(book == book[best], 0.8, 1)
            * (np.bitwise_count(words ^ words[best]).sum(axis=1) > NEAR_BITS)
        )
    return picked
