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
from komatrain.errors import UserError, first_few
from komatrain.pages import Box, Page, Region, clipped


def _scaled(box: Box, x: float, y: float) -> Box:
    return box[0] * x, box[1] * y, box[2] * x, box[3] * y


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


class Matcher:
    """By resolved path, else by book and file name, and by page number only where there is no image."""

    def __init__(self, pages: Sequence[Page]) -> None:
        self.pages, self._real = pages, cache(os.path.realpath)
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
            guesses = [("name", book, name), ("name", book, _stem(name))] * book_is_a_guess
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
                x, y = page.width / predicted.width, page.height / predicted.height
                if not math.isclose(x, y, rel_tol=SAME_SHAPE):
                    raise UserError(
                        f"The predictions for page {page.name} are on {predicted.width} x {predicted.height} px, "
                        f"and its image is {page.width} x {page.height}. Predict on the labelled images."
                    )
                (left, top, right, bottom), seen_part = page.bounds, _scaled(predicted.bounds, x, y)
                if (
                    min(right, seen_part[2]) - max(left, seen_part[0]) < 2
                    or min(bottom, seen_part[3]) - max(top, seen_part[1]) < 2
                ):
                    continue
                if (number, predicted.bounds) in seen:
                    raise UserError(f"Two lines of the predictions are for page {page.name}. Keep one.")
                seen.add((number, predicted.bounds))
                lines[number], own = predicted, regions.setdefault(number, [])
                for region in predicted.regions:
                    x0, y0, x1, y1 = box = _scaled(region.box, x, y)
                    if left <= (x0 + x1) / 2 < right and top <= (y0 + y1) / 2 < bottom:
                        own.append(replace(region, box=box, crop=region.crop and _scaled(region.crop, x, y)))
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
