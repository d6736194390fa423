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
BARE_PAGE = 0.3
ENOUGH_CUTS, ENOUGH_PAGES, MOST_IMAGES = 2, 6, 16
"""A book's images are looked at only until they have told what they are."""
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


def _bare_share(pixels: Array) -> float:
    """Of the rows. A page has only its margins and gutters, and a strip has long gaps."""
    return float((resized(as_grey(pixels), COLUMNS, COLUMNS).std(axis=1) < PLAIN / 2).mean())


def looks_sliced(book: Book) -> bool | None:
    """None if it can't be told."""
    images = [image for image in book.images if isinstance(image, Address)]
    start = max(0, (len(images) - MOST_IMAGES) // 2)  # covers and title cards say little
    edges, shapes, bare, cuts = [], [], [], Counter[Cut]()
    for image in images[start : start + MOST_IMAGES]:
        with suppress(UserError):  # predicting names it
            pixels = load_image(image, 1 / 4)
            edges.append(edges_of(pixels))
            shapes.append(len(pixels) / pixels.shape[1])
            bare.append(_bare_share(pixels))
        cuts = Counter(cut_between(*pair) for pair in pairwise(edges))
        are_full_pages = len(edges) >= ENOUGH_PAGES and not cuts["runs on"] and np.median(bare) < BARE_PAGE
        if are_full_pages or abs(cuts["runs on"] - cuts["breaks"]) >= ENOUGH_CUTS:
            break
    if cuts["runs on"] > 2 * cuts["breaks"]:
        return True
    if cuts["breaks"] > cuts["runs on"]:
        return False
    if len(shapes) < 2 or cuts["runs on"]:
        return None
    if np.ptp(shapes) < 0.05 * np.median(shapes):
        return False if np.median(bare) < BARE_PAGE else None
    # Some tools cut only in the gaps, which leaves long slices of many lengths.
    return True if np.median(shapes) > STRIP_ASPECT and np.std(shapes) > 0.1 * np.median(shapes) else None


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
