"""Boxes from a fold that never saw a page stand in for those of the model that trained on it."""

from collections.abc import Sequence

import numpy as np

from komatrain.evaluation.operating_point import Scored
from komatrain.geometry import Array, centre, iou
from komatrain.pages import Box

LEAST_SCORE, LEAST_IOU = 0.25, 0.3
FEWEST_PAIRS = 5


def size_ratio(held_out: Sequence[Scored], own: Sequence[Scored]) -> Array:
    """How much wider and taller the model usually draws a box than the folds do.

    A fold shows how far boxes scatter on a new page, but trains too briefly to show how loosely they end up drawn.
    """
    ratios = [np.empty((0, 2))]
    for theirs, ours in zip(held_out, own, strict=True):
        before, now = theirs.above(LEAST_SCORE).boxes, ours.above(LEAST_SCORE).boxes
        if len(before) and len(now):
            overlaps = iou(now[:, None], before)
            matched = overlaps.max(axis=1) >= LEAST_IOU
            before, now = before[overlaps.argmax(axis=1)[matched]], now[matched]
            ratios.append((now[:, 2:] - now[:, :2]) / (before[:, 2:] - before[:, :2]))
    pairs = np.concatenate(ratios)
    return np.median(pairs, axis=0) if len(pairs) >= FEWEST_PAIRS else np.ones(2)


def resized_by(found: Scored, ratio: Array, window: Box) -> Scored:
    middle, half = centre(found.boxes), (found.boxes[:, 2:] - found.boxes[:, :2]) * ratio / 2
    return Scored(np.hstack([middle - half, middle + half]).clip(window[:2] * 2, window[2:] * 2), found.scores)
