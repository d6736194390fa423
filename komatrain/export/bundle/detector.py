"""One detector in the graph: the twin of `inference/views.py` and `inference/detection.py`.

The network is in the graph once, inside a loop over tiles, inside a loop over looks.
"""

from dataclasses import dataclass

import ndonnx as ndx
import onnx
import spox.opset.ai.onnx.v21 as op

from komatrain.datasets.page_scale import LARGEST_TYPE, SQUEEZE, STRIP_ASPECT, USUAL_SIZE
from komatrain.evaluation.operating_point import CONFIDENCES
from komatrain.export.bundle import pictures
from komatrain.export.bundle.found import (
    COLUMNS,
    LABEL,
    SCORE,
    has_rows,
    same_label,
    scored,
    twice,
    with_boxes,
    without_overlaps,
)
from komatrain.export.bundle.pictures import is_strip, size_of, working_picture, working_scale
from komatrain.export.bundle.scenes import parted_at_scenes
from komatrain.export.bundle.tiles import stitched, tiles_for
from komatrain.export.bundle.tracing import (
    applied,
    chosen,
    constant,
    either,
    inlined,
    length,
    no_rows,
    number,
    repeated,
    sorted_by,
    taken,
    vector,
)
from komatrain.geometry import area, short_side
from komatrain.inference import looks
from komatrain.inference.detection import NEWSPAPER_ASPECT
from komatrain.inference.views import MOST_BOXES
from komatrain.models.info import DetectorInfo
from komatrain.models.ranker.tables import Tensor
from komatrain.models.registry import family_named

FIRST, ENLARGED, COARSE, COARSEST = range(4)
"""The looks, in their order."""


def _sure_boxes(found: Tensor) -> Tensor:
    """Of the main label."""
    return chosen(found[:, :4], (found[:, LABEL] == 0) & (found[:, SCORE] >= looks.SURE))


def _with_coarse(fine: Tensor, coarse: Tensor, factor: Tensor) -> Tensor:
    coarse = chosen(coarse, short_side(coarse) >= looks.SMALLEST_COARSE_BOX)
    coarse = coarse * vector(factor, factor, factor, factor, looks.COARSE_TRUST, 1)
    both = ndx.concat([fine, coarse])

    def winners() -> Tensor:
        rivals, fine_wins = looks.contest(scored(coarse[:, None, :]), scored(fine))
        rivals = rivals & same_label(coarse, fine)
        coarse_stays = ndx.sum(number(rivals & fine_wins), axis=1) == 0
        fine_stays = ndx.sum(number(rivals & coarse_stays[:, None]), axis=0) == 0
        return chosen(both, ndx.concat([fine_stays, coarse_stays]))

    return either(has_rows(fine, coarse), winners, both)


def _rounded(values: Tensor, digits: int) -> Tensor:
    return applied(op.round, values * 10**digits) / 10**digits


@dataclass(frozen=True)
class Detector:
    info: DetectorInfo
    network: onnx.ModelProto
    """It takes one picture of any size that the family allows, and gives what a `Network` does."""

    @property
    def _confidences(self) -> list[float]:
        return [self.info.point(label).confidence for label in self.info.labels]

    def _fitted(self, tile: Tensor) -> tuple[Tensor, Tensor]:
        """The network's input, and the factors from that back to the tile."""
        rules = family_named(self.info.family).input_rules
        own = wanted = size_of(tile)
        if rules.longest_box and "panel" in self.info.labels:
            wanted = own * ndx.minimum(rules.longest_box / ndx.max(own), 1.0)
        canvas = ndx.maximum(ndx.ceil(wanted / rules.stride - SQUEEZE), 1.0) * rules.stride
        size = ndx.minimum(canvas, ndx.maximum(applied(op.round, wanted), 1.0))

        def padded(fitted: Tensor) -> Tensor:
            return pictures.on_canvas(fitted, canvas, rules.pad_value / 255)

        shrinks = ndx.sum(own - size) > 0
        return either(shrinks, lambda: padded(pictures.resized(tile, size)), lambda: padded(tile)), own / size

    def _in_tile(self, picture: Tensor, box: Tensor, floor: Tensor) -> Tensor:
        info, tile = self.info, pictures.part_of(picture, box)

        def decoded() -> Tensor:
            canvas, factors = self._fitted(tile)
            output = inlined(self.network, canvas)[0][0, ...]
            classes = [n for label in info.labels for n, own in enumerate(info.classes) if own == label]
            scores = taken(output, constant(classes) + 4)
            best = applied(op.arg_max, scores, axis=0, keepdims=0)
            labels = taken(constant([info.labels.index(info.classes[n]) for n in classes]), best)
            best_scores = ndx.max(scores, axis=0)
            rows = ndx.concat([output[:4, :], best_scores[None, :], labels[None, :]])
            rows = chosen(ndx.permute_dims(rows, (1, 0)), best_scores >= floor)
            middle, half = rows[:, :2], rows[:, 2:4] / 2
            boxes: Tensor = ndx.concat([middle - half, middle + half], axis=1) * twice(factors) + twice(box[:2])
            boxes = ndx.minimum(ndx.maximum(boxes, twice(box[:2])), twice(box[2:]))
            rows = chosen(with_boxes(rows, boxes), short_side(boxes) >= 1)
            return without_overlaps(rows, len(info.labels), info.iou, MOST_BOXES)

        return either(pictures.has_ink(tile), decoded, no_rows(COLUMNS))

    def _look(self, picture: Tensor, is_spread: Tensor, is_fine: Tensor) -> Tensor:
        size = size_of(picture)
        is_newspaper = is_fine & (STRIP_ASPECT * size[1] < size[0]) & (size[0] <= NEWSPAPER_ASPECT * size[1])
        tiles = tiles_for(size, is_spread & is_fine, is_newspaper, self.info.size)
        floor = min(min(self._confidences) - 1e-4, looks.SURE)
        # A faint box in one tile may be the rest of a sure one in the next.
        in_tiles = ndx.where(length(tiles) > 1, constant(min(floor, CONFIDENCES[0])), constant(floor))
        found = stitched(tiles, lambda box: self._in_tile(picture, box, in_tiles))
        found = chosen(found, found[:, SCORE] >= floor)
        if "panel" in self.info.labels:
            found = either(
                length(tiles) > 1, lambda: parted_at_scenes(found, self.info.labels.index("panel"), picture), found
            )
        return without_overlaps(found, len(self.info.labels), self.info.iou)

    def _enlargement(self, found: Tensor) -> Tensor:
        sure, main = _sure_boxes(found), self.info.labels[0]
        count = length(sure)

        def zoom() -> Tensor:
            sides: Tensor = area(sure) ** 0.5
            middle = vector(ndx.floor((count - 1) / 2), ndx.floor(count / 2))
            median = ndx.sum(taken(sorted_by(sides, sides), middle)) / 2
            wanted = looks.USUAL_BOX[main] * self.info.size / USUAL_SIZE[main] / median
            counts, zooms = map(constant, zip(*looks.LEAST_ZOOMS.items(), strict=True))
            is_tiny = ndx.sum(number((count >= counts) & (wanted >= zooms))) > 0
            return ndx.where(is_tiny, ndx.minimum(applied(op.round, wanted * 2) / 2, float(looks.MOST_ZOOM)), 1.0)

        return either(count >= min(looks.LEAST_ZOOMS), zoom, constant(1))

    def _every_look(self, page: Tensor, size: Tensor, first: Tensor, is_spread: Tensor) -> tuple[Tensor, Tensor]:
        """What all the looks find, and the size of the finest, whose pixels that is in."""
        has_coarse_looks = self.info.labels[0] in LARGEST_TYPE

        def look(
            _: Tensor, which: Tensor, picture: Tensor, found: Tensor, finest: Tensor
        ) -> tuple[Tensor, list[Tensor]]:
            is_fine, own_size = which < COARSE, size_of(picture)
            new = self._look(picture, is_spread, is_fine)
            factor = ndx.where(which == COARSE, constant(looks.STEP), constant(looks.STEP**2))
            found = either(is_fine, lambda: new, lambda: _with_coarse(found, new, factor)) if has_coarse_looks else new

            page_size = applied(op.round, self.info.size * self._enlargement(found))
            gains = working_scale(size, page_size) > looks.LEAST_GAIN * own_size[1] / size[1]
            enlarges = (which == FIRST) & ~is_strip(size) & gains
            is_sparse = is_strip(own_size) | (length(_sure_boxes(found)) < looks.ENOUGH_SURE)
            is_wanted = (is_fine | ((which == COARSE) & is_sparse)) & has_coarse_looks
            shrinks = is_wanted & (ndx.min(own_size) >= looks.SMALLEST_PICTURE)

            def smaller() -> Tensor:
                return either(shrinks, lambda: pictures.shrunk(picture, looks.STEP), picture[:, :1, :1])

            return enlarges | shrinks, [
                ndx.where(enlarges, constant(ENLARGED), ndx.maximum(which + 1, float(COARSE))),
                either(enlarges, lambda: working_picture(page, size, page_size), smaller),
                found,
                ndx.where(is_fine, own_size, finest),
            ]

        *_, found, finest = repeated(constant(COARSEST + 1), look, [constant(FIRST), first, no_rows(COLUMNS), size])
        return found, finest

    def __call__(self, page: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes that reach their label's confidence, in the page's pixels, and whether the page has a gutter."""
        picture = working_picture(page, size, constant(self.info.size))
        is_spread = pictures.has_gutter(picture)
        if self.info.any_size:
            found, finest = self._every_look(page, size, picture, is_spread)
        else:
            found, finest = self._look(picture, is_spread, ndx.asarray(True)), size_of(picture)
        boxes = ndx.minimum(_rounded(found[:, :4] * twice(size / finest), 2), twice(size))
        found = ndx.concat([boxes, _rounded(found[:, SCORE, None], 4), found[:, LABEL, None]], axis=1)
        return chosen(found, found[:, SCORE] >= taken(constant(self._confidences), found[:, LABEL])), is_spread
