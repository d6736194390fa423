"""From pages to training batches: a window or a whole page is placed on a canvas, then augmented."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.generated.collage import OVERSAMPLING, collage, cut_out
from komatrain.datasets.generated.strokes import log_uniform
from komatrain.datasets.page_scale import PAGE_ASPECT, InputRules, is_strip, working_scale
from komatrain.datasets.training.augmentation import Augmenter
from komatrain.datasets.training.cache import PageCache
from komatrain.datasets.training.generated_pages import GeneratedPages
from komatrain.datasets.training.looseness import TIGHT, looseness
from komatrain.datasets.training.placement import Sample, ScaledPage, mosaic_of, placed, unknown_areas, with_margin
from komatrain.errors import UserError
from komatrain.geometry import Array, boxes_of, centre, on_picture
from komatrain.labels import Label
from komatrain.pages import DIRECTIONS, Page

FARTHEST, NEAREST = 1 / 4, 4
"""The zooms that `augment.any_size` draws between."""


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


def _numbered(per_sample: Sequence[Array]) -> Array:
    return np.vstack([np.insert(rows, 0, number, axis=1) for number, rows in enumerate(per_sample)]).astype(np.float32)


class BatchMaker:
    def __init__(self, pages: Sequence[Page], config: DetectorConfig, rules: InputRules, generated: float = 0) -> None:
        self.pages = pages
        self.config = config
        self.rules = rules
        self.labels = config.labels
        self.cache = PageCache(config.cache)
        self.augment = Augmenter(config.augment)
        mixed = 0 < generated < 1 and "text" in self.labels
        habit = looseness(pages, lambda page: self.cache.pixels(page, config.model.size)) if mixed else TIGHT
        self.generated = GeneratedPages(self.cache, config.model, self.labels, habit)
        # Few shapes, because each new one costs the convolution library a round of planning.
        self.canvases = Counter(self._canvas_for(page) for page in pages).most_common(3)

    def _canvas_for(self, page: Page) -> tuple[int, int]:
        size, train = self.config.model.size, self.config.train
        if train.window or train.square:
            return (train.window or size,) * 2
        width, height = page.size if not is_strip(*page.size) else (1000, round(1000 * PAGE_ASPECT))
        scale = working_scale(width, height, size)
        return self.rules.padded(width * scale), self.rules.padded(height * scale)

    def _classes_besides(self, known: Sequence[Label]) -> tuple[int, ...]:
        return tuple(number for number, label in enumerate(self.labels) if label not in known)

    def scaled_page(self, index: int, enlarged: int = 1) -> ScaledPage:
        if index >= len(self.pages):
            return self.generated[index - len(self.pages)]
        return self._real(self.pages[index], enlarged)

    def _real(self, page: Page, enlarged: int) -> ScaledPage:
        pixels = self.cache.pixels(page, self.config.model.size * enlarged)
        unknown = self._classes_besides(page.annotated)
        boxes = _boxes_at_scale(page, pixels, self.labels)
        return ScaledPage(pixels, boxes[~np.isin(boxes[:, 4], unknown)], unknown)

    def _collage(self, index: int, canvas: tuple[int, int], rng: Random) -> ScaledPage:
        """Its panels come from nearby pages, which are mostly of one book. What is inside them is unknown."""
        nearby = {min(max(index + rng.randint(-10, 10), 0), len(self.pages) - 1) for _ in range(2)} | {index}
        pages = [self.scaled_page(number, OVERSAMPLING) for number in sorted(nearby)]
        panels = [panel for page in pages for panel in cut_out(page.pixels, page.boxes[page.boxes[:, 4] == 0, :4])]
        if len(panels) < 3 or is_strip(*self.pages[index].size):
            return self.scaled_page(index)
        pixels, boxes = collage(rng, panels, canvas, self.pages[index].direction or rng.choice(DIRECTIONS))
        return ScaledPage(pixels, np.column_stack([boxes, np.zeros(len(boxes))]), self._classes_besides(["panel"]))

    def __call__(self, draw: Draw) -> Batch:
        seed = f"{self.config.seed} {draw.epoch}"
        rng = Random(f"{seed} batch {draw.batch}")
        canvas = rng.choices(*zip(*self.canvases, strict=True))[0]
        if rng.random() < self.config.augment.squared:
            canvas = (max(canvas),) * 2
        samples = [
            self._sample(page, canvas, draw.mosaic, Random(f"{seed} sample {draw.first + offset}"))
            for offset, page in enumerate(draw.pages)
        ]
        return Batch(
            np.stack([sample.pixels for sample in samples]),
            _numbered([sample.boxes for sample in samples]),
            _numbered([sample.unknown for sample in samples]),
        )

    def batch_or_problem(self, draw: Draw) -> Batch | str:
        """Why a page couldn't be read is text, which passes between processes."""
        try:
            return self(draw)
        except (UserError, FileNotFoundError) as error:
            return str(error)

    def _sample(self, index: int, canvas: tuple[int, int], mosaic: bool, rng: Random) -> Sample:
        augment = self.config.augment
        stretch = 1 + rng.uniform(-augment.stretch, augment.stretch)
        zoom = (1 + rng.uniform(-augment.scale, augment.scale)) * np.array([stretch, 1 / stretch]) ** 0.5
        shift = np.array([rng.uniform(-augment.translate, augment.translate) for _ in range(2)]) * canvas
        angle = math.radians(rng.uniform(-augment.degrees, augment.degrees))
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        wants_collage = self.labels[0] == "panel" and index < len(self.pages) and rng.random() < augment.collage
        pages = [self._collage(index, canvas, rng) if wants_collage else self.scaled_page(index)]
        if mosaic and rng.random() < augment.mosaic:
            pages += [self.scaled_page(rng.randrange(len(self.pages))) for _ in range(3)]
            middle = (np.array([rng.uniform(-0.5, 0.5) for _ in range(2)]) * zoom + 0.5) * canvas + shift
            sample = mosaic_of(pages, turn * zoom, middle, canvas, self.rules.pad_value)
        elif index >= len(self.pages) and self.config.train.window and rng.random() < augment.any_size:
            sample = self._at_any_size(pages[0], turn * zoom, canvas, rng)
        else:
            zoom, anchor = self._view(pages[0], zoom, canvas, rng)
            offset = np.divide(canvas, 2) + shift - turn * zoom @ anchor
            sample = placed(pages[0], turn * zoom, offset, (0, 0, *canvas), self.rules.pad_value)
        sample = with_margin(self.augment(sample, rng), self.config.train.box_margin)
        # A warp may have shrunk the unknown areas. A class that no page here knows is unknown everywhere.
        nowhere = sorted(set.intersection(*(set(page.unknown_classes) for page in pages)))
        return replace(sample, unknown=np.vstack([sample.unknown, unknown_areas((0, 0, *canvas), nowhere)]))

    def _at_any_size(self, page: ScaledPage, linear: Array, canvas: tuple[int, int], rng: Random) -> Sample:
        """From far off, as a coarse look sees a page, or from close up. Some are cut out around one region."""
        zoom = log_uniform(rng, FARTHEST, NEAREST)
        linear = linear * zoom
        _, anchor = self._view(page, np.full(2, zoom), canvas, rng)
        size = np.array(canvas)
        if len(page.boxes) and rng.random() < 0.25:
            box = page.boxes[rng.randrange(len(page.boxes)), :4]
            anchor = centre(box)
            size = np.minimum(size, (box[2:] - box[:2]) * zoom * rng.uniform(1.1, 2) + rng.uniform(8, 40)).astype(int)
        part = placed(page, linear, size / 2 - linear @ anchor, (0, 0, size[0], size[1]), self.rules.pad_value)
        pixels = np.full((*canvas[::-1], 3), self.rules.pad_value, dtype=np.uint8)
        pixels[: size[1], : size[0]] = part.pixels
        return replace(part, pixels=pixels)

    def _view(self, page: ScaledPage, zoom: Array, canvas: tuple[int, int], rng: Random) -> tuple[Array, Array]:
        """The final zoom, and the point of the page that goes to the middle of the canvas."""
        size = np.array(page.pixels.shape[1::-1])
        fit = np.divide(canvas, size)
        if not self.config.train.window and fit.max() / fit.min() < 1.7:
            return zoom * (fit if self.config.augment.stretch else min(1.0, fit.min())), size / 2
        half = np.divide(canvas, 2) / zoom
        anchor = np.array([rng.random(), rng.random()]) * size
        if len(page.boxes) and rng.random() < self.config.augment.focus:
            anchor = centre(page.boxes[rng.randrange(len(page.boxes)), :4]) + half * [
                rng.uniform(-0.7, 0.7) for _ in range(2)
            ]
        return zoom, anchor.clip(np.minimum(half * 0.9, size / 2), np.maximum(size - half * 0.9, size / 2))
