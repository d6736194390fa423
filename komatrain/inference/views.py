"""One look at a picture: its tiles go through the network, and their boxes come back in the picture's pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from komatrain.datasets.io.images import as_rgb, is_blank, resized
from komatrain.evaluation.operating_point import CONFIDENCES, Scored
from komatrain.geometry import Array, as_boxes, hull, short_side
from komatrain.inference.long_panels import parted_at_scenes
from komatrain.inference.tiling import Tile, stitch
from komatrain.labels import Label
from komatrain.models.info import DetectorInfo, Network
from komatrain.models.registry import family_named

MOST_CANDIDATES = 3000
MOST_BOXES = 300
"""Both per tile and label."""
NOTHING = Scored(np.empty((0, 4)), np.empty(0))
Found = Mapping[Label, Scored]


@dataclass(frozen=True)
class View:
    pixels: Array
    runs: Sequence[Sequence[Tile]]
    """A page, a spread or a strip is one run of tiles. A picture that is large both ways has one for each column."""

    @property
    def tiles(self) -> list[Tile]:
        return [tile for run in self.runs for tile in run]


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


def _joined(view: View, by_tile: Mapping[Tile, Found], label: Label, iou: float) -> Scored:
    def along(tiles: Sequence[Tile], parts: Sequence[Scored]) -> Scored:
        if len(parts) == 1:
            return parts[0]
        found = stitch(tiles, parts)
        # A long panel's parts may repeat other boxes, so it is parted first.
        return suppress_overlaps(parted_at_scenes(found, view.pixels) if label == "panel" else found, iou)

    columns = [Tile(tuple(hull(as_boxes(tile.box for tile in run)).astype(int))) for run in view.runs]
    by_run = [along(run, [by_tile.get(tile, {}).get(label, NOTHING) for tile in run]) for run in view.runs]
    return along(columns, by_run)


def look_at(network: Network, views: Sequence[View], floor: float) -> list[Found]:
    """Boxes down to a confidence of `floor`."""
    # A faint box in one tile may be the rest of a sure one in the next.
    floors = [floor if len(view.tiles) == 1 else min(floor, CONFIDENCES[0]) for view in views]
    results: list[dict[Tile, Found]] = [{} for _ in views]
    waiting: dict[tuple[int, ...], list[tuple[int, Tile, Array, Array]]] = {}

    def run(shape: tuple[int, ...]) -> None:
        jobs = waiting.pop(shape)
        for (number, tile, _, factors), output in zip(jobs, network(np.stack([job[2] for job in jobs])), strict=True):
            results[number][tile] = _decode(network, output, factors, tile, floors[number])

    for number, view in enumerate(views):
        for tile in view.tiles:
            x0, y0, x1, y1 = tile.box
            if not is_blank(view.pixels[y0:y1, x0:x1]):
                canvas, factors = fitted_input(network.info, view.pixels[y0:y1, x0:x1], network.fixed_input)
                waiting.setdefault(canvas.shape, []).append((number, tile, canvas, factors))
                if len(waiting[canvas.shape]) == network.batch:
                    run(canvas.shape)
    for shape in list(waiting):
        run(shape)
    return [
        {label: _joined(view, by_tile, label, network.info.iou) for label in network.info.labels}
        for view, by_tile in zip(views, results, strict=True)
    ]
