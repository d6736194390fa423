"""The one path from pixels to boxes and crops. Validation, `evaluate`, `predict` and exports all take it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

import cv2
import numpy as np

from komatrain.datasets.io.images import as_rgb, is_blank, resized
from komatrain.datasets.page_scale import working_pixels
from komatrain.datasets.spreads import has_gutter
from komatrain.evaluation.operating_point import CONFIDENCES, OperatingPoint, Scored
from komatrain.geometry import Array, as_box, short_side
from komatrain.inference.long_panels import parted_at_scenes
from komatrain.inference.tiling import Tile, stitch, tiles_for
from komatrain.labels import Label
from komatrain.models.info import DetectorInfo, Network
from komatrain.models.registry import family_named
from komatrain.pages import Page, Region
from komatrain.parallel import threaded_map

MOST_CANDIDATES = 3000
MOST_BOXES = 300
"""Both per tile and label."""
NOTHING = Scored(np.empty((0, 4)), np.empty(0))
Found = Mapping[Label, Scored]
PixelSource = Callable[[Page, int], Array]


def suppress_overlaps(found: Scored, iou: float, most: int | None = None) -> Scored:
    sized = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
    kept = np.array(cv2.dnn.NMSBoxes(sized, found.scores.astype(np.float32), 0, iou), dtype=np.intp)[:most]  # type: ignore[arg-type]
    return Scored(found.boxes[kept], found.scores[kept])


def fitted_input(info: DetectorInfo, pixels: Array, size: tuple[int, int] | None) -> tuple[Array, Array]:
    """A tile at the top left of a grey canvas, of `size` if it is given, and the factors from canvas back to tile."""
    rules = family_named(info.family).input_rules
    height, width = pixels.shape[:2]
    shrink = min(1.0, size[0] / width, size[1] / height) if size else rules.shrinkage(info.labels, width, height)
    size = size or (rules.padded(width * shrink), rules.padded(height * shrink))
    fitted = [min(side, max(1, round(own * shrink))) for side, own in zip(size, (width, height), strict=True)]
    canvas = np.full((size[1], size[0], 3), rules.pad_value, dtype=np.uint8)
    canvas[: fitted[1], : fitted[0]] = as_rgb(resized(pixels, *fitted))
    return canvas, np.tile(np.divide((width, height), fitted), 2)


def _decode(network: Network, output: Array, factors: Array, tile: Tile, floor: float) -> Found:
    """Each candidate counts for its best trained class."""
    info = network.info
    found = {}
    by_label = np.stack([output[4:][[own == label for own in info.classes]].max(axis=0) for label in info.labels])
    best = by_label.argmax(axis=0)
    for number, label in enumerate(info.labels):
        scores = by_label[number]
        chosen = np.flatnonzero((scores >= floor) & (best == number))
        chosen = chosen[np.argsort(-scores[chosen], kind="stable")[:MOST_CANDIDATES]]
        middle, size = np.split(output[:4, chosen].T.astype(np.float64), 2, axis=1)
        boxes = np.hstack([middle - size / 2, middle + size / 2]) * factors + tile.box[:2] * 2
        boxes = boxes.clip(tile.box[:2] * 2, tile.box[2:] * 2)
        real = short_side(boxes) >= 1
        found[label] = suppress_overlaps(
            Scored(boxes[real], scores[chosen][real].astype(np.float64)), info.iou, MOST_BOXES
        )
    return found


def in_image_pixels(found: Scored, page: Page, pixels: Array) -> Scored:
    """Rounded as a pages file holds them, so that scoring the file gives the same figure."""
    boxes = found.boxes * np.tile(np.divide(page.size, pixels.shape[1::-1]), 2) + page.bounds[:2] * 2
    return Scored(boxes.round(2), found.scores.round(4))


def detect_pixels(network: Network, scaled: Sequence[tuple[Page, Array]], floor: float = CONFIDENCES[0]) -> list[Found]:
    """Boxes down to a confidence of `floor`, in image pixels, from pages' pixels at working scale."""
    plans = [tiles_for(pixels.shape[1], len(pixels), has_gutter(pixels)) for _, pixels in scaled]
    # A faint box in one tile may be the rest of a sure one in the next.
    floors = [floor if len(tiles) == 1 else min(floor, CONFIDENCES[0]) for tiles in plans]
    results: dict[tuple[int, Tile], Found] = {}
    waiting: dict[tuple[int, ...], list[tuple[int, Tile, Array, Array]]] = {}

    def run(shape: tuple[int, ...]) -> None:
        jobs = waiting.pop(shape)
        for (number, tile, _, factors), output in zip(jobs, network(np.stack([job[2] for job in jobs])), strict=True):
            results[number, tile] = _decode(network, output, factors, tile, floors[number])

    for number, ((_, pixels), tiles) in enumerate(zip(scaled, plans, strict=True)):
        for tile in tiles:
            x0, y0, x1, y1 = tile.box
            if not is_blank(pixels[y0:y1, x0:x1]):
                canvas, factors = fitted_input(network.info, pixels[y0:y1, x0:x1], network.fixed_input)
                waiting.setdefault(canvas.shape, []).append((number, tile, canvas, factors))
                if len(waiting[canvas.shape]) == network.batch:
                    run(canvas.shape)
    for shape in list(waiting):
        run(shape)

    def on_page(number: int, label: Label) -> Scored:
        (page, pixels), tiles = scaled[number], plans[number]
        parts = [results.get((number, tile), {}).get(label, NOTHING) for tile in tiles]
        found = parts[0] if len(parts) == 1 else stitch(tiles, parts)
        if len(parts) > 1:  # a long panel's parts may repeat other boxes, so it is parted first
            found = suppress_overlaps(parted_at_scenes(found, pixels) if label == "panel" else found, network.info.iou)
        return in_image_pixels(found, page, pixels)

    return [{label: on_page(number, label) for label in network.info.labels} for number in range(len(scaled))]


def in_batches(pages: Iterable[Page], size: int) -> Iterator[list[Page]]:
    remaining = iter(pages)
    while batch := list(islice(remaining, size)):
        yield batch


def detect(network: Network, pages: Iterable[Page], pixels: PixelSource = working_pixels) -> Iterator[Found]:
    def work(batch: list[Page]) -> list[Found]:
        return detect_pixels(network, [(page, pixels(page, network.info.size)) for page in batch])

    for found in threaded_map(work, in_batches(pages, network.batch)):
        yield from found


def as_regions(label: Label, found: Scored, point: OperatingPoint, page: Page) -> list[Region]:
    kept = found.above(point.confidence)
    return [
        Region(label, as_box(box), score=float(score), crop=as_box(crop, 6))
        for box, score, crop in zip(kept.boxes, kept.scores, point.crops(found, page.bounds), strict=True)
    ]
