"""From pages to training batches: a window or a whole page is placed on a canvas, then augmented."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from random import Random

import cv2
import numpy as np

from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.generated.collage import OVERSAMPLING, collage, cut_out
from komatrain.datasets.generated.drawing import DRAWING_VERSION, draw_any_page
from komatrain.datasets.io.images import as_rgb, resized
from komatrain.datasets.page_scale import PAD_GREY, PAGE_ASPECT, is_strip, padded, working_scale
from komatrain.datasets.training.augmentation import Augmenter
from komatrain.datasets.training.cache import PageCache
from komatrain.geometry import Array, area, boxes_of, centre, intersection, on_picture, short_side
from komatrain.labels import BUILT_IN, Label
from komatrain.pages import DIRECTIONS, Page

TASK_LABELS: dict[str, tuple[Label, ...]] = {"text": ("text", "sfx"), "panel": ("panel",)}
"""A detector's classes. The first is its main label."""
_UNKNOWN = 100
"""Added to a class to mark an area where that class isn't labelled, so that it moves with the boxes."""


@dataclass(frozen=True)
class ScaledPage:
    """A page at working scale."""

    pixels: Array
    boxes: Array
    """Rows of `x0, y0, x1, y1, class`."""
    unknown: tuple[int, ...] = ()


@dataclass(frozen=True)
class Batch:
    pixels: Array
    """Sample, row, column, RGB."""
    boxes: Array
    """Rows of `sample, x0, y0, x1, y1, class`, in pixels."""
    unknown: Array
    """The same for areas where a class isn't labelled."""


@dataclass(frozen=True)
class Draw:
    """Everything that decides a batch, so that any worker builds the same one."""

    epoch: int
    batch: int
    """Its number in the epoch. All the devices' parts of one batch share it, and so share a canvas."""
    first: int
    pages: tuple[int, ...]
    mosaic: bool


def _boxes_at_scale(page: Page, pixels: Array, labels: Sequence[Label]) -> Array:
    regions = [region for region in page.regions if region.label in labels]
    boxes = on_picture(boxes_of(regions), page, pixels.shape[1::-1])
    return np.column_stack([boxes, [labels.index(region.label) for region in regions]])


class BatchMaker:
    def __init__(self, pages: Sequence[Page], config: DetectorConfig) -> None:
        self.pages, self.config = pages, config
        self.labels = TASK_LABELS[config.task]
        self.cache = PageCache(config.cache)
        self.augment = Augmenter(config.augment)
        # Few shapes, because each new one costs the convolution library a round of planning.
        self.canvases = Counter(self._canvas_for(page) for page in pages).most_common(3)

    def _canvas_for(self, page: Page) -> tuple[int, int]:
        size, train = self.config.model.size, self.config.train
        if train.window or train.square:
            return (train.window or size,) * 2
        width, height = page.size if not is_strip(*page.size) else (1000, round(1000 * PAGE_ASPECT))
        scale = working_scale(width, height, size)
        return padded(width * scale), padded(height * scale)

    def sheet(self, index: int, enlarged: int = 1) -> ScaledPage:
        generated = index >= len(self.pages)
        sheet = self._generated(index - len(self.pages)) if generated else self._real(self.pages[index], enlarged)
        return replace(sheet, boxes=sheet.boxes + self.config.train.box_margin * np.array([-1, -1, 1, 1, 0]))

    def _real(self, page: Page, enlarged: int) -> ScaledPage:
        pixels = self.cache.pixels(page, self.config.model.size * enlarged)
        unknown = tuple(number for number, label in enumerate(self.labels) if label not in page.annotated)
        boxes = _boxes_at_scale(page, pixels, self.labels)
        return ScaledPage(pixels, boxes[~np.isin(boxes[:, 4], unknown)], unknown)

    def _generated(self, number: int) -> ScaledPage:
        size = self.config.model.size

        @cache
        def drawn() -> tuple[Array, Array]:
            page, pixels = draw_any_page(number, max(800, round(size * 1.15)))
            pixels = resized(pixels, *(round(side * working_scale(*page.size, size)) for side in page.size))
            return pixels, _boxes_at_scale(page, pixels, list(BUILT_IN))

        key = f"generated {DRAWING_VERSION} {number} {size}"
        boxes = self.cache.fetch(f"{key} boxes", lambda: drawn()[1])
        own = [
            (*row[:4], self.labels.index(list(BUILT_IN)[int(row[4])]))
            for row in boxes
            if list(BUILT_IN)[int(row[4])] in self.labels
        ]
        return ScaledPage(self.cache.fetch(key, lambda: drawn()[0]), np.array(own).reshape(-1, 5))

    def _collage(self, index: int, canvas: tuple[int, int], rng: Random) -> ScaledPage:
        """Its panels come from nearby pages, which are mostly of one book."""
        nearby = {min(max(index + rng.randint(-10, 10), 0), len(self.pages) - 1) for _ in range(2)} | {index}
        sheets = [self.sheet(number, OVERSAMPLING) for number in sorted(nearby)]
        panels = [panel for sheet in sheets for panel in cut_out(sheet.pixels, sheet.boxes[:, :4])]
        if len(panels) < 3 or is_strip(*self.pages[index].size):
            return self.sheet(index)
        pixels, boxes = collage(rng, panels, canvas, self.pages[index].direction or rng.choice(DIRECTIONS))
        return ScaledPage(pixels, np.column_stack([boxes, np.zeros(len(boxes))]))

    def __call__(self, draw: Draw) -> Batch:
        seed = f"{self.config.seed} {draw.epoch}"
        canvas = Random(f"{seed} batch {draw.batch}").choices(*zip(*self.canvases, strict=True))[0]
        samples = [
            self._sample(page, canvas, draw.mosaic, Random(f"{seed} sample {draw.first + offset}"))
            for offset, page in enumerate(draw.pages)
        ]
        rows = np.concatenate([np.insert(boxes, 0, n, axis=1) for n, (_, boxes) in enumerate(samples)]).astype(
            np.float32
        )
        unknown = rows[:, 5] >= _UNKNOWN
        rows[unknown, 5] -= _UNKNOWN
        return Batch(np.stack([pixels for pixels, _ in samples]), rows[~unknown], rows[unknown])

    def _sample(self, index: int, canvas: tuple[int, int], mosaic: bool, rng: Random) -> tuple[Array, Array]:
        augment, (width, height) = self.config.augment, canvas
        stretch = 1 + rng.uniform(-augment.stretch, augment.stretch)
        zoom = (1 + rng.uniform(-augment.scale, augment.scale)) * np.array([stretch, 1 / stretch]) ** 0.5
        shift = np.array([rng.uniform(-augment.translate, augment.translate) for _ in range(2)]) * canvas
        angle = math.radians(rng.uniform(-augment.degrees, augment.degrees))
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        wants_collage = self.config.task == "panel" and index < len(self.pages) and rng.random() < augment.collage
        sheets = [self._collage(index, canvas, rng) if wants_collage else self.sheet(index)]
        if mosaic and rng.random() < augment.mosaic:
            sheets += [self.sheet(rng.randrange(len(self.pages))) for _ in range(3)]
            middle = (np.array([rng.uniform(-0.5, 0.5) for _ in range(2)]) * zoom + 0.5) * canvas + shift
            pixels, boxes = _mosaic(sheets, turn * zoom, middle, canvas)
        else:
            zoom, anchor = self._view(sheets[0], zoom, canvas, rng)
            offset = np.divide(canvas, 2) + shift - turn * zoom @ anchor
            pixels, boxes = _placed(sheets[0], turn * zoom, offset, (0, 0, width, height))
        pixels, boxes = self.augment(pixels, boxes, rng)
        # A warp may have shrunk the unknown areas. A class that no page here knows is unknown everywhere.
        nowhere = set.intersection(*(set(sheet.unknown) for sheet in sheets))
        return pixels, np.vstack([boxes, *((0, 0, width, height, _UNKNOWN + number) for number in nowhere)])

    def _view(self, sheet: ScaledPage, zoom: Array, canvas: tuple[int, int], rng: Random) -> tuple[Array, Array]:
        """The final zoom, and the point of the sheet that goes to the middle of the canvas."""
        size = np.array(sheet.pixels.shape[1::-1])
        fit = np.divide(canvas, size)
        if not self.config.train.window and fit.max() / fit.min() < 1.6:
            return zoom * (fit if self.config.augment.stretch else min(1.0, fit.min())), size / 2
        half = np.divide(canvas, 2) / zoom
        anchor = np.array([rng.random(), rng.random()]) * size
        if len(sheet.boxes) and rng.random() < self.config.augment.focus:
            anchor = centre(sheet.boxes[rng.randrange(len(sheet.boxes)), :4]) + half * [
                rng.uniform(-0.7, 0.7) for _ in range(2)
            ]
        return zoom, anchor.clip(np.minimum(half * 0.9, size / 2), np.maximum(size - half * 0.9, size / 2))


def _placed(sheet: ScaledPage, linear: Array, offset: Array, frame: tuple[int, int, int, int]) -> tuple[Array, Array]:
    """The part of a transformed sheet that falls in a frame of the canvas, and its boxes in canvas pixels."""
    x0, y0, x1, y1 = frame
    # OpenCV counts from the centres of pixels, boxes from their corners.
    matrix = np.column_stack([linear, offset - (x0, y0) + linear @ (0.5, 0.5) - 0.5])
    pixels = as_rgb(_warp(sheet.pixels, matrix, (x1 - x0, y1 - y0)))
    corners = sheet.boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2) @ linear.T + offset
    whole = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    seen = intersection(whole, np.array(frame))
    kept = (short_side(seen) >= 2) & ((area(seen) >= 0.15 * area(whole)) | (short_side(seen) >= 24))
    unknown = [(*frame, _UNKNOWN + number) for number in sheet.unknown]
    return pixels, np.vstack([np.column_stack([seen, sheet.boxes[:, 4]])[kept], *unknown])


def _warp(pixels: Array, matrix: Array, size: tuple[int, int]) -> Array:
    """Only the part in view is handed to OpenCV, which refuses a side over 32,767 px."""
    view = np.array([(0, 0, 1), (size[0], 0, 1), (0, size[1], 1), (*size, 1)]) @ cv2.invertAffineTransform(matrix).T
    last = np.array(pixels.shape[1::-1]) - 1
    (x0, y0), (x1, y1) = (
        (view.min(axis=0) - 2).astype(int).clip(0, last),
        (view.max(axis=0) + 2).astype(int).clip(0, last),
    )
    matrix = np.column_stack([matrix[:, :2], matrix @ (x0, y0, 1)])
    return cv2.warpAffine(pixels[y0 : y1 + 1, x0 : x1 + 1], matrix, size, borderValue=(PAD_GREY,) * 3)


def _mosaic(sheets: Sequence[ScaledPage], linear: Array, middle: Array, canvas: tuple[int, int]) -> tuple[Array, Array]:
    """Four pages that meet, corner to corner, at one point."""
    pixels, boxes = np.full((*canvas[::-1], 3), PAD_GREY, dtype=np.uint8), []
    x, y = middle.round().astype(int).clip(0, canvas)
    for sheet, (right, below) in zip(sheets, np.ndindex(2, 2), strict=True):
        (x0, x1), (y0, y1) = (0, x, canvas[0])[right : right + 2], (0, y, canvas[1])[below : below + 2]
        if x1 > x0 and y1 > y0:
            corner = np.array(sheet.pixels.shape[1::-1]) * (1 - right, 1 - below)
            pixels[y0:y1, x0:x1], own = _placed(sheet, linear, middle - linear @ corner, (x0, y0, x1, y1))
            boxes.append(own)
    return pixels, np.concatenate(boxes)
