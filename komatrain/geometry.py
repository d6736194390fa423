"""Box arithmetic and padding, on arrays of `x0, y0, x1, y1` rows."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from komatrain.labels import Policy
from komatrain.pages import Box, Page, Region

Array = NDArray[Any]
POLICIES: tuple[Policy, ...] = ("contact", "uniform")


def as_boxes(boxes: Iterable[Box]) -> Array:
    return np.array(list(boxes), dtype=np.float64).reshape(-1, 4)


def boxes_of(regions: Iterable[Region]) -> Array:
    return as_boxes(region.box for region in regions)


def as_box(row: Iterable[float], digits: int = 2) -> Box:
    x0, y0, x1, y1 = (round(float(value), digits) for value in row)
    return x0, y0, x1, y1


def on_picture(boxes: Array, page: Page, size: Sequence[int] | None = None) -> Array:
    """From the image's pixels to those of the page's own window, scaled to `size` if it is given."""
    return (boxes - page.bounds[:2] * 2) * np.tile(np.divide(size or page.size, page.size), 2)


def area(boxes: Array) -> Array:
    return np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0)


def centre(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def short_side(boxes: Array) -> Array:
    return np.minimum(boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1])


def intersection(a: Array, b: Array) -> Array:
    return np.concatenate([np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])], axis=-1)


def overlap(a: Array, b: Array) -> Array:
    """The area that two boxes share. It broadcasts: `overlap(a[:, None], b)` is the table of all pairs."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: Array, b: Array) -> Array:
    shared = overlap(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-9)


def gaps(a: Array, b: Array) -> Array:
    """The horizontal and vertical distance between two boxes; negative where they overlap on that axis."""
    return np.maximum(a[..., :2] - b[..., 2:], b[..., :2] - a[..., 2:])


def hull(boxes: Array) -> Array:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def pairs_by_key(left: Array, right: Array) -> tuple[Array, Array]:
    """All `(i, j)` with `left[i] == right[j]`, by rising `i`. `right` must be sorted."""
    starts = np.searchsorted(right, left, "left")
    counts = np.searchsorted(right, left, "right") - starts
    i = np.repeat(np.arange(len(left)), counts)
    return i, np.arange(len(i)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def greedy_pairs(strength: Array) -> list[tuple[int, int]]:
    """One-to-one (row, column) pairs from a table, the strongest first, while any is above 0."""
    strength, pairs = strength.copy(), []
    while strength.size and strength.max() > 0:
        i, j = np.unravel_index(strength.argmax(), strength.shape)
        pairs.append((int(i), int(j)))
        strength[i], strength[:, j] = 0, 0
    return pairs


def room_in(boxes: Array, windows: Array) -> Array:
    """How far each side (left, top, right, bottom) can move out before it leaves the window."""
    return np.maximum(np.concatenate([boxes[:, :2] - windows[..., :2], windows[..., 2:] - boxes[:, 2:]], axis=1), 0)


def contacts(boxes: Array, page: Array) -> tuple[Array, Array, Array, Array]:
    """Which side of which box each neighbour blocks, as (box, neighbour, side, room left).

    Both boxes of a pair stop on the axis that parts them most, which keeps diagonal neighbours apart too.
    """
    i, j = pairs_by_key(page, page)
    gap = gaps(boxes[i], boxes[j])
    axis = (gap[:, 1] > gap[:, 0]).astype(np.intp)
    middle = centre(boxes)[j, axis]
    after = middle > boxes[i, axis + 2]
    # A box centred inside this one is a duplicate or an inset, not a neighbour.
    blocks = after | (middle < boxes[i, axis])
    room = np.maximum(gap.max(axis=1, initial=0), 0) / 2
    return i[blocks], j[blocks], (axis + 2 * after)[blocks], room[blocks]


def grow(boxes: Array, room: Array, cap: float) -> Array:
    return boxes + np.minimum(room, cap * short_side(boxes)[:, None]) * (-1, -1, 1, 1)


def pad(boxes: Array, windows: Array | Box, policy: Policy, cap: float, page: Array | None = None) -> Array:
    """The crops of some boxes: each side grows by up to `cap` times the box's short side.

    For boxes from many pages, give each one's window, and its `page` in rising order.
    """
    room = room_in(boxes, np.asarray(windows, dtype=np.float64))
    if policy == "contact":
        box, _, side, left = contacts(boxes, np.zeros(len(boxes), dtype=np.intp) if page is None else page)
        np.minimum.at(room, (box, side), left)
    return grow(boxes, room, cap)
