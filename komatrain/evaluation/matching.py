"""Which labelled page each prediction belongs to."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec.structs import replace

from komatrain.datasets.ingest.image_finder import original_names
from komatrain.datasets.ingest.page_builder import SAME_SHAPE
from komatrain.datasets.io.folders import folder_of, telling_folders
from komatrain.datasets.io.images import address_of
from komatrain.datasets.slicing import rescaled
from komatrain.errors import UserError, first_few
from komatrain.pages import Page, Region, clipped


def _scales(predicted: Page, page: Page) -> tuple[float, float]:
    """From the pixels that were predicted on to those of the labelled image."""
    x, y = page.width / predicted.width, page.height / predicted.height
    if not math.isclose(x, y, rel_tol=SAME_SHAPE):
        raise UserError(
            f"The predictions for page {page.name} are on {predicted.width} x {predicted.height} px, "
            f"and its image is {page.width} x {page.height}. Predict on the labelled images."
        )
    return x, y


def _regions_on(page: Page, predicted: Page) -> list[Region] | None:
    """The predictions whose centres the page holds, in its pixels. None if they are for another part of its image."""
    across, down = _scales(predicted, page)
    left, top, right, bottom = page.bounds
    x0, y0, x1, y1 = predicted.bounds
    if min(right, x1 * across) - max(left, x0 * across) < 2 or min(bottom, y1 * down) - max(top, y0 * down) < 2:
        return None
    regions = predicted.regions
    if (across, down) != (1, 1):
        regions = tuple(rescaled(region, across, down) for region in regions)
    return [
        one
        for one in regions
        if left <= (one.box[0] + one.box[2]) / 2 < right and top <= (one.box[1] + one.box[3]) / 2 < bottom
    ]


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


class Matcher:
    """By resolved path, else by book and file name, and by page number only where there is no image."""

    def __init__(self, pages: Sequence[Page]) -> None:
        self.pages = pages
        self._real = cache(os.path.realpath)
        self._books = {page.book for page in pages}
        self._index: dict[tuple[object, ...], list[int]] = defaultdict(list)
        for number, page in enumerate(pages):
            keys: set[tuple[object, ...]] = {("number", page.book, page.page)}
            if page.image:
                address = address_of(page)
                books = (page.book, *telling_folders(folder_of(address))[-1:], None)
                names = original_names(address.file_name)
                keys |= {("name", book, name) for book in books for name in (*names, *map(_stem, names))}
                keys.add(("path", self._real(page.image), page.member))
            for key in keys:
                self._index[key].append(number)

    def _labelled(self, predicted: Page, book_is_a_guess: bool) -> list[int]:
        if predicted.image:
            name = address_of(predicted).file_name
            book = None if book_is_a_guess and predicted.book not in self._books else predicted.book
            guesses = [("name", book, name), ("name", book, _stem(name))] if book_is_a_guess else []
            for key in (
                ("path", self._real(predicted.image), predicted.member),
                ("name", predicted.book, name),
                *guesses,
            ):
                found = self._index.get(key, [])
                if len(images := {address_of(self.pages[number]) for number in found}) > 1:
                    raise UserError(
                        f"The predictions for {name} could be for any of {first_few(sorted(map(str, images)), 3)}. "
                        "Name the file, or its pages' `book`, after the book."
                    )
                if found:
                    return found
        numbered = self._index.get(("number", predicted.book, predicted.page), [])
        return [number for number in numbered if not (predicted.image and self.pages[number].image)]

    def match(self, predictions: Iterable[Page], book_is_a_guess: bool = False) -> list[Page | None]:
        """For each labelled page, a page of the predictions whose centres it holds; None if it has no line."""
        regions: dict[int, list[Region]] = {}
        lines: dict[int, Page] = {}
        seen = set()
        for predicted in predictions:
            for number in self._labelled(predicted, book_is_a_guess):
                page = self.pages[number]
                if (own := _regions_on(page, predicted)) is None:
                    continue
                if (number, predicted.bounds) in seen:
                    raise UserError(f"Two lines of the predictions are for page {page.name}. Keep one.")
                seen.add((number, predicted.bounds))
                lines[number] = predicted
                regions.setdefault(number, []).extend(own)
        return [
            clipped(
                replace(
                    page,
                    regions=tuple(regions[n]),
                    annotated=lines[n].annotated,
                    order_confidence=lines[n].order_confidence,
                )
            )
            if n in lines
            else None
            for n, page in enumerate(self.pages)
        ]
