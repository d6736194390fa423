"""How loosely a corpus boxes its text. Generated text is boxed the same way, so that the two teach one habit."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from komatrain.datasets.io.images import as_grey
from komatrain.geometry import Array, area, boxes_of, on_picture
from komatrain.pages import Page

TIGHT = (0.0, 0.0)
MOST_PAGES = 12
_RIM = 2
"""Pixels that are looked at around a label, so that tight ink doesn't run off the edge as outlines and art do."""


def _ink_box(grey: Array) -> Array | None:
    """Around the marks that lie wholly inside the picture. None where they don't stand on a plain ground."""
    _, marks = cv2.threshold(grey, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    if marks.mean() > 0.5:
        marks = 1 - marks
    stats = cv2.connectedComponentsWithStats(marks)[2][1:]
    boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
    inside = (boxes[:, :2] > 0).all(axis=1) & (boxes[:, 2:] < grey.shape[::-1]).all(axis=1) & (stats[:, 4] > 1)
    if inside.sum() < 3:
        return None
    return np.concatenate([boxes[inside, :2].min(axis=0), boxes[inside, 2:].max(axis=0)])


def looseness(pages: Sequence[Page], pixels_of: Callable[[Page], Array]) -> tuple[float, float]:
    """The usual gap between ink and label, sideways and upwards, over the root of the ink box's area."""
    lettered = [page for page in pages if page.labelled("text")]
    gaps = []
    for page in lettered[:: max(1, len(lettered) // MOST_PAGES)]:
        grey = as_grey(pixels_of(page))
        for label in on_picture(boxes_of(page.labelled("text")), page, grey.shape[::-1]):
            x0, y0, x1, y1 = (label + _RIM * np.array([-1, -1, 1, 1])).round().clip(0).astype(int)
            if (seen := grey[y0:y1, x0:x1]).size and (ink := _ink_box(seen)) is not None:
                gaps.append((label[2:] - label[:2] - (ink[2:] - ink[:2])) / 2 / np.sqrt(area(ink)))
    if not gaps:
        return TIGHT
    x, y = np.median(gaps, axis=0).clip(0).tolist()
    return x, y
