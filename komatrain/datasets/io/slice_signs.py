"""Telling the slices of a strip from pages, by whether the picture runs on from one image to the next."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Literal

import numpy as np

from komatrain.console import say
from komatrain.datasets.io.images import Address, as_grey, load_image, resized
from komatrain.datasets.io.inputs import Book
from komatrain.datasets.page_scale import STRIP_ASPECT
from komatrain.errors import UserError
from komatrain.geometry import Array

Cut = Literal["runs on", "bare", "breaks"]
COLUMNS = 96
PLAIN = 8
"""Grey levels. A row that varies less shows nothing."""
FEWEST_IMAGES, MOST_IMAGES = 4, 12
"""How many of a book's are looked at: more only while it may yet be a strip."""
MOST_BOOKS = 3


def edges_of(pixels: Array) -> Array:
    """The first two rows and the last two."""
    rows = np.clip([0, 1, len(pixels) - 2, len(pixels) - 1], 0, len(pixels) - 1)
    return resized(as_grey(pixels[rows]), COLUMNS, 4).astype(np.float32)


def cut_between(upper: Array, lower: Array) -> Cut:
    """From two images' `edges_of`."""
    last, first = upper[3], lower[0]
    step = abs(last - first).mean()
    usual_step = max(abs(last - upper[2]).mean(), abs(first - lower[1]).mean())
    if step > PLAIN + 3 * usual_step:
        return "breaks"
    # A frame or a scanner's shadow is the same on every page, at its top as at its foot.
    elsewhere = min(abs(last - upper[0]).mean(), abs(first - lower[3]).mean())
    is_picture = min(last.std(), first.std()) > PLAIN and np.corrcoef(last, first)[0, 1] > 0.8
    return "runs on" if is_picture and step < elsewhere / 3 else "bare"


def looks_sliced(book: Book) -> bool | None:
    """None if it can't be told."""
    images = [image for image in book.images if isinstance(image, Address)]
    start = max(0, (len(images) - MOST_IMAGES) // 2)  # covers and title cards say little
    edges, shapes, cuts = [], [], Counter[Cut]()
    for image in images[start : start + MOST_IMAGES] if len(images) > 1 else ():
        with suppress(UserError):  # predicting names it
            pixels = load_image(image, 1 / 4)
            edges.append(edges_of(pixels))
            shapes.append(len(pixels) / pixels.shape[1])
        cuts = Counter(cut_between(*pair) for pair in pairwise(edges))
        if abs(cuts["runs on"] - cuts["breaks"]) >= FEWEST_IMAGES - 1:
            break
    if cuts["runs on"] > cuts["breaks"] and (cuts["runs on"] > 1 or cuts.total() <= 2):
        return True
    if cuts["breaks"] > cuts["runs on"]:
        return False
    if len(shapes) < 2 or cuts["runs on"]:
        return None
    # Some tools cut only in the gaps, which leaves long slices of many lengths.
    if np.ptp(shapes) < 0.05 * np.median(shapes):
        return False
    return True if np.median(shapes) > STRIP_ASPECT else None


def say_if_mistaken(books: Sequence[Book], strip: bool) -> None:
    """One note at most, from the first few books."""
    for book in [book for book in books if len(book.images) > 1][:MOST_BOOKS]:
        verdict = looks_sliced(book)
        if verdict and not strip:
            say(f"{book.name} looks like the slices of one strip. Add --strip to find whole what its cuts have parted.")
            return
        if strip and verdict is False:
            say(
                f"{book.name} doesn't look like the slices of a strip: its picture doesn't run on from one image to "
                "the next. If they are pages, leave out --strip."
            )
            return
