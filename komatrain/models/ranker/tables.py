"""Tables over pairs of boxes, on the array API: the same code runs with NumPy and is traced into an ONNX graph.

Arrays are float32, with a leading axis of pages that have equally many boxes. Pair tables are indexed (page, a, b).
"""

from collections.abc import Sequence
from typing import Any

Tensor = Any
Sides = tuple[Tensor, Tensor, Tensor, Tensor]
FAR = 1e4
PAGE_SHAPE = 1.41
"""A printed page's height over its width."""
SPREAD = 1.62
"""An image that is more pages wide than this may be two facing ones."""


def of_a(values: Tensor) -> Tensor:
    return values[:, :, None]


def of_b(values: Tensor) -> Tensor:
    return values[:, None, :]


def number(xp: Any, flags: Tensor) -> Tensor:
    return xp.astype(flags, xp.float32)


def count(xp: Any, table: Tensor) -> Tensor:
    """For each a, the number of b that the table holds for."""
    return xp.sum(number(xp, table), axis=2)


def highest(xp: Any, table: Tensor, values: Tensor) -> Tensor:
    """For each a, the highest value of a b that the table holds for, or `-FAR`."""
    return xp.max(xp.where(table, of_b(values), -FAR), axis=2)


def common(xp: Any, a_low: Tensor, a_high: Tensor, b_low: Tensor, b_high: Tensor) -> Tensor:
    """The length that each pair shares on one axis; negative for a gap."""
    return xp.minimum(of_a(a_high), of_b(b_high)) - xp.maximum(of_a(a_low), of_b(b_low))


def shared(xp: Any, low: Tensor, high: Tensor) -> Tensor:
    """The pair's overlap on one axis over the smaller one's extent; negative for a gap."""
    return common(xp, low, high, low, high) / xp.minimum(of_a(high - low), of_b(high - low))


def as_left_to_right(xp: Any, boxes: Tensor, size: Tensor, rtl: Tensor) -> Sides:
    """The boxes' sides, mirrored for right-to-left, so that one rule or model serves both directions."""
    width, flipped = size[:, 0:1], rtl[:, None] > 0.5
    x0 = xp.where(flipped, width - boxes[:, :, 2], boxes[:, :, 0])
    x1 = xp.where(flipped, width - boxes[:, :, 0], boxes[:, :, 2])
    return x0, boxes[:, :, 1], x1, boxes[:, :, 3]


def is_spread(xp: Any, size: Tensor) -> Tensor:
    """Whether the image has the shape of two pages."""
    return xp.abs(size[:, 0:1] / size[:, 1:2] * PAGE_SHAPE - 2) < 2 - SPREAD


def indices(xp: Any, like: Tensor) -> Tensor:
    return xp.cumulative_sum(xp.ones_like(like), axis=1) - 1


def places_by(xp: Any, keys: Sequence[Tensor]) -> Tensor:
    """Each box's place when they are sorted by the first key, then by the second, and so on."""
    index = indices(xp, keys[0])
    first = of_a(index) < of_b(index)
    for key in reversed(keys):
        first = (of_a(key) < of_b(key)) | ((of_a(key) == of_b(key)) & first)
    return xp.sum(number(xp, first), axis=1)
