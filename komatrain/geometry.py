"""Box arithmetic and padding, on arrays of `x0, y0, x1, y1` rows.

A function that asks `namespace` for its operations runs with NumPy, and is traced into a bundle's graph as well.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from komatrain.labels import Policy
from komatrain.pages import Box, Page, Region, Window

Array = NDArray[Any]
POLICIES: tuple[Policy, ...] = ("contact", "uniform", "even")
EVEN_SIDE = 1 / 40
"""`even` padding counts a box's short side only up to this share of the page's, which is about a line of lettering."""
OUTWARDS = (-1, -1, 1, 1)
PAIRS_AT_ONCE = 1 << 17
"""Pairs of boxes grow with the square of a page's regions, so they are worked through in blocks of about this many."""


def namespace(array: Array) -> Any:
    """NumPy, or ndonnx for an array that is being traced."""
    return array.__array_namespace__()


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


def outer_pixels(box: Array) -> Window:
    """The least whole pixels that hold a box."""
    (x0, y0), (x1, y1) = np.floor(box[:2]), np.ceil(box[2:])
    return int(x0), int(y0), int(x1), int(y1)


def area(boxes: Array) -> Array:
    xp = namespace(boxes)
    return xp.maximum(boxes[..., 2] - boxes[..., 0], 0) * xp.maximum(boxes[..., 3] - boxes[..., 1], 0)


def centre(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def short_side(boxes: Array) -> Array:
    return namespace(boxes).minimum(boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1])


def intersection(a: Array, b: Array) -> Array:
    xp = namespace(a)
    return xp.concat([xp.maximum(a[..., :2], b[..., :2]), xp.minimum(a[..., 2:], b[..., 2:])], axis=-1)


def overlap(a: Array, b: Array) -> Array:
    """The area that two boxes share. It broadcasts: `overlap(a[:, None], b)` is the table of all pairs."""
    xp = namespace(a)
    width = xp.minimum(a[..., 2], b[..., 2]) - xp.maximum(a[..., 0], b[..., 0])
    height = xp.minimum(a[..., 3], b[..., 3]) - xp.maximum(a[..., 1], b[..., 1])
    return xp.maximum(width, 0) * xp.maximum(height, 0)


def iou(a: Array, b: Array) -> Array:
    shared = overlap(a, b)
    return shared / namespace(a).maximum(area(a) + area(b) - shared, 1e-9)


def gaps(a: Array, b: Array) -> Array:
    """The horizontal and vertical distance between two boxes; negative where they overlap on that axis."""
    return namespace(a).maximum(a[..., :2] - b[..., 2:], b[..., :2] - a[..., 2:])


def hull(boxes: Array) -> Array:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def _pairs(starts: Array, counts: Array) -> tuple[Array, Array]:
    i = np.repeat(np.arange(len(starts)), counts)
    return i, np.arange(len(i)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def blocks(sizes: Array, most: int) -> Iterator[slice]:
    """Runs of items whose sizes sum to about `most`. There is at least one run, which may be empty."""
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // most)) + 1
    return (slice(start, stop) for start, stop in pairwise([0, *cuts.tolist(), len(sizes)]))


def _pairs_in_blocks(starts: Array, stops: Array) -> Iterator[tuple[Array, Array]]:
    counts = np.maximum(stops - starts, 0)
    for block in blocks(counts, PAIRS_AT_ONCE):
        i, j = _pairs(starts[block], counts[block])
        yield i + block.start, j


def pairs_by_key(left: Array, right: Array) -> Iterator[tuple[Array, Array]]:
    """All `(i, j)` with `left[i] == right[j]`, in blocks that each hold all of an `i`'s pairs. `right` is sorted."""
    return _pairs_in_blocks(np.searchsorted(right, left, "left"), np.searchsorted(right, left, "right"))


class BoxIndex:
    """Boxes on many pages, sorted by page and top edge, to find those that meet a box without trying every pair."""

    def __init__(self, boxes: Array, page: Array) -> None:
        # The pages are laid end to end on one axis, each within its own stretch.
        self._reach = np.abs(boxes).max(initial=0) + 1
        self._order = np.argsort(self._position(boxes[:, 1], page), kind="stable")
        boxes, page = boxes[self._order], page[self._order]
        self._sides = np.ascontiguousarray(boxes.T)
        self._tops = self._position(boxes[:, 1], page)
        self._lowest_bottom_so_far = np.maximum.accumulate(self._position(boxes[:, 3], page))

    def _position(self, y: Array, page: Array) -> Array:
        return page * 3 * self._reach + y.clip(-self._reach, self._reach)

    def meeting(self, others: Array, page: Array) -> Iterator[tuple[Array, Array]]:
        """The (other, own) pairs that overlap, by rising other, in blocks that each hold all of an other's pairs."""
        starts = np.searchsorted(self._lowest_bottom_so_far, self._position(others[:, 1], page), "left")
        stops = np.searchsorted(self._tops, self._position(others[:, 3], page), "right")
        (x0, y0, x1, y1), (left, top, right, bottom) = np.ascontiguousarray(others.T), self._sides
        for i, j in _pairs_in_blocks(starts, stops):
            met = (x0[i] < right[j]) & (left[j] < x1[i]) & (y0[i] < bottom[j]) & (top[j] < y1[i])
            yield i[met], self._order[j[met]]


def greedy_pairs(strength: Array) -> list[tuple[int, int]]:
    """One-to-one (row, column) pairs from a table, the strongest first, while any is above 0."""
    rows, columns = np.nonzero(strength > 0)
    strongest_first = np.argsort(-strength[rows, columns], kind="stable")
    pairs: dict[int, int] = {}
    taken = set()
    for row, column in zip(rows[strongest_first].tolist(), columns[strongest_first].tolist(), strict=True):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return list(pairs.items())


def room_in(boxes: Array, windows: Array) -> Array:
    """How far each side (left, top, right, bottom) can move out before it leaves the window."""
    xp = namespace(boxes)
    return xp.maximum(xp.concat([boxes[:, :2] - windows[..., :2], windows[..., 2:] - boxes[:, 2:]], axis=1), 0)


def contact(own: Array, other: Array) -> tuple[Array, Array, Array]:
    """Whether a neighbour stops a box's padding, on which side, and the room that it leaves. It broadcasts.

    Both boxes of a pair stop on the axis that parts them most, which keeps diagonal neighbours apart too.
    """
    xp = namespace(own)
    x0, y0, x1, y1 = (own[..., side] for side in range(4))
    left, top, right, bottom = (other[..., side] for side in range(4))
    across, down = xp.maximum(x0 - right, left - x1), xp.maximum(y0 - bottom, top - y1)
    stacked = down > across
    beside = ~stacked
    x, y = (left + right) / 2, (top + bottom) / 2
    after = (stacked & (y > y1)) | (beside & (x > x1))
    # A box centred inside this one is a duplicate or an inset, not a neighbour.
    stops = after | (stacked & (y < y0)) | (beside & (x < x0))
    side = xp.astype(stacked, xp.int32) + 2 * xp.astype(after, xp.int32)
    return stops, side, xp.maximum(xp.maximum(across, down), 0) / 2


def contacts(boxes: Array, page: Array, cap: float) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Which side of which box each neighbour blocks short of `cap`, in blocks of (box, neighbour, side, room left)."""
    within_reach = boxes + (2 * cap * short_side(boxes)[:, None] + 1) * OUTWARDS
    for i, j in BoxIndex(boxes, page).meeting(within_reach, page):
        stops, side, room = contact(boxes.take(i, axis=0), boxes.take(j, axis=0))
        yield i[stops], j[stops], side[stops], room[stops]


def _room_among_many(boxes: Array, room: Array, cap: float, page: Array | None) -> Array:
    """Only the pairs within reach are tried."""
    for box, _, side, left in contacts(boxes, np.zeros(len(boxes), dtype=np.intp) if page is None else page, cap):
        np.minimum.at(room, (box, side), left)
    return room


def _room_in_a_graph(boxes: Array, room: Array) -> Array:
    """A graph has no index of boxes, so it tries every pair."""
    xp = namespace(boxes)
    stops, side, left = (table[..., None] for table in contact(boxes[:, None, :], boxes))
    blocked = stops & (side == xp.arange(4, dtype=xp.int32))
    return xp.minimum(room, xp.min(xp.where(blocked, left, room[:, None, :]), axis=1))


def counted_sides(boxes: Array, windows: Array, policy: Policy) -> Array:
    """The length that a cap multiplies, for each box."""
    sides = short_side(boxes)
    return namespace(boxes).minimum(sides, EVEN_SIDE * short_side(windows)) if policy == "even" else sides


def grow(boxes: Array, room: Array, reach: Array) -> Array:
    xp = namespace(boxes)
    moves = xp.minimum(room, reach[:, None])
    return boxes + moves * xp.asarray(OUTWARDS, dtype=moves.dtype)


def pad(boxes: Array, windows: Array | Box, policy: Policy, cap: float, page: Array | None = None) -> Array:
    """The crops of some boxes: each side grows by up to `cap` times the box's short side.

    For boxes from many pages, give each one's window and its `page`.
    """
    xp = namespace(boxes)
    bounds = np.asarray(windows, dtype=np.float64) if xp is np else xp.asarray(windows)
    room = room_in(boxes, bounds)
    if policy != "uniform":
        room = _room_among_many(boxes, room, cap, page) if xp is np else _room_in_a_graph(boxes, room)
    return grow(boxes, room, cap * counted_sides(boxes, bounds, policy))
