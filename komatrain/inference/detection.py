"""The one path from pixels to boxes and crops. Validation, `evaluate`, `predict` and exports all take it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from komatrain.datasets.io.images import resized
from komatrain.datasets.page_scale import LARGEST_TYPE, STRIP_ASPECT, is_strip, working_pixels, working_scale
from komatrain.datasets.spreads import has_gutter
from komatrain.evaluation.operating_point import CONFIDENCES, OperatingPoint, Scored
from komatrain.geometry import Array, as_box
from komatrain.inference import looks
from komatrain.inference.tiling import Tile, grid_for, tiles_for
from komatrain.inference.views import Found, View, look_at
from komatrain.labels import Label
from komatrain.models.info import Network
from komatrain.pages import Page, Region
from komatrain.parallel import threaded_map

LARGEST_TILE = 2048
NEWSPAPER_ASPECT = 4.5
"""A strip that is no wider than this is seen whole, since any cut would go through one of its few panels."""
T = TypeVar("T")
PixelSource = Callable[[Page, int], Array]


def in_image_pixels(found: Scored, page: Page, pixels: Array) -> Scored:
    """Rounded as a pages file holds them, so that scoring the file gives the same figure."""
    boxes = found.boxes * np.tile(np.divide(page.size, pixels.shape[1::-1]), 2) + page.bounds[:2] * 2
    return Scored(boxes.round(2), found.scores.round(4))


def _view(network: Network, pixels: Array) -> View:
    """Of a page at any scale."""
    height, width = pixels.shape[:2]
    widest, tallest = network.fixed_input or (LARGEST_TILE, LARGEST_TILE)
    if width > 1.4 * widest and height > 1.4 * tallest:
        return View(pixels, grid_for(width, height, (widest, tallest)))
    if not network.fixed_input and STRIP_ASPECT * height < width <= NEWSPAPER_ASPECT * height:
        return View(pixels, [[Tile((0, 0, width, height))]])
    return View(pixels, [tiles_for(width, height, has_gutter(pixels), network.info.size)])


def _shrunk(pixels: Array) -> Array:
    """Less a last row or two: by a whole factor, OpenCV is several times faster."""
    height, width = (side // looks.STEP for side in pixels.shape[:2])
    return resized(pixels[: height * looks.STEP, : width * looks.STEP], width, height)


def _with_coarse_looks(
    network: Network, pictures: Sequence[Array], found: Sequence[Found], floor: float
) -> list[Found]:
    found = list(found)
    smaller = dict(enumerate(pictures))
    for factor in (looks.STEP, looks.STEP**2):
        smaller = {
            n: _shrunk(pixels) for n, pixels in smaller.items() if min(pixels.shape[:2]) >= looks.SMALLEST_PICTURE
        }
        views = [View(one, [tiles_for(one.shape[1], len(one), False, network.info.size)]) for one in smaller.values()]
        for n, coarse in zip(smaller, look_at(network, views, floor), strict=True):
            found[n] = {label: looks.with_coarse(found[n][label], coarse[label], factor) for label in coarse}
        smaller = {
            n: pixels
            for n, pixels in smaller.items()
            if is_strip(*pixels.shape[1::-1]) or looks.wants_another_look(found[n][network.info.labels[0]])
        }
    return found


def detect_pixels(
    network: Network,
    scaled: Sequence[tuple[Page, Array]],
    floor: float = CONFIDENCES[0],
    source: PixelSource | None = working_pixels,
    keep_scale: bool = False,
) -> list[Found]:
    """Boxes down to a confidence of `floor`, in image pixels, from pages' pixels at working scale.

    `source` gives a page again, if it needs to be larger. With `keep_scale`, only the given pixels are looked at.
    """
    info = network.info
    main = info.labels[0]
    any_size = info.any_size and not keep_scale
    floor = min(floor, looks.SURE) if any_size else floor
    pictures = [pixels for _, pixels in scaled]
    found = look_at(network, [_view(network, pixels) for pixels in pictures], floor)
    for n, (page, pixels) in enumerate(scaled):
        if any_size and source and not is_strip(*page.size):
            size = round(info.size * looks.enlargement(found[n][main], main, info.size))
            if working_scale(*page.size, size) > looks.LEAST_GAIN * len(pixels) / page.size[1]:
                pictures[n] = source(page, size)
                (found[n],) = look_at(network, [_view(network, pictures[n])], floor)
    if any_size and main in LARGEST_TYPE:
        found = _with_coarse_looks(network, pictures, found, floor)
    return [
        {label: in_image_pixels(scored, page, pixels) for label, scored in own.items()}
        for (page, _), pixels, own in zip(scaled, pictures, found, strict=True)
    ]


def in_batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def detect(network: Network, pages: Iterable[Page], pixels: PixelSource = working_pixels) -> Iterator[Found]:
    def work(batch: list[Page]) -> list[Found]:
        return detect_pixels(network, [(page, pixels(page, network.info.size)) for page in batch], source=pixels)

    for found in threaded_map(work, in_batches(pages, network.batch)):
        yield from found


def as_regions(label: Label, found: Scored, point: OperatingPoint, page: Page) -> list[Region]:
    kept = found.above(point.confidence)
    return [
        Region(label, as_box(box), score=float(score), crop=as_box(crop, 6))
        for box, score, crop in zip(kept.boxes, kept.scores, point.crops(found, page.bounds), strict=True)
    ]
