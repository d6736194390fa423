"""One region as a file states it, and the arithmetic that gives other outlines their upright boxes."""

import math
import re
from collections.abc import Sequence

from msgspec import Struct

from komatrain.pages import Box, Page, Point

Polygon = tuple[Point, ...]


class Shape(Struct, gc=False):
    name: str
    """The source's own name for its class."""
    box: Box
    order: int | None = None
    score: float | None = None
    panel: int | None = None
    polygon: Polygon | None = None
    words: str | None = None


def shapes_of(page: Page) -> list[Shape]:
    return [Shape(r.label, r.box, r.order, r.score, r.panel, r.polygon, r.words) for r in page.regions]


def numbers_in(text: str) -> list[float]:
    return [float(number) for number in re.findall(r"[^\s,;]+", text)]


def as_points(numbers: Sequence[float]) -> Polygon:
    """From `x, y, x, y, ...`."""
    if len(numbers) % 2:
        raise ValueError(f"a shape has {len(numbers)} coordinates, which don't make points")
    return tuple(zip(numbers[::2], numbers[1::2], strict=True))


def box_around(points: Sequence[Point]) -> Box:
    if not points:
        raise ValueError("a shape has no coordinates")
    xs, ys = zip(*points, strict=True)
    if not math.isfinite(sum(xs) + sum(ys)):  # min and max would pass over a NaN
        raise ValueError("a shape has a coordinate that is no number")
    return min(xs), min(ys), max(xs), max(ys)


def outlined(name: str, points: Sequence[Point]) -> Shape:
    """Two points are the corners of a box, and more are a polygon."""
    return Shape(name, box_around(points), polygon=tuple(points) if len(points) > 2 else None)


def sized_box(x: float, y: float, width: float, height: float) -> Box:
    return x, y, x + width, y + height


def corners_of(box: Box) -> Polygon:
    x0, y0, x1, y1 = box
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


def turned_rectangle(name: str, box: Box, degrees: float, pivot: Point) -> Shape:
    """A rectangle that is turned clockwise keeps its corners as a polygon."""
    if not degrees:
        return Shape(name, box)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - pivot[0], y - pivot[1]) for x, y in corners_of(box)]
    return outlined(name, [(pivot[0] + dx * cos - dy * sin, pivot[1] + dx * sin + dy * cos) for dx, dy in offsets])


def ellipse_box(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Box:
    """The upright box of an ellipse that is turned about its centre."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    dx, dy = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return x - dx, y - dy, x + dx, y + dy
