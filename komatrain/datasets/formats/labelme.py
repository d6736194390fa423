"""LabelMe JSON, one file a page."""

import math
import posixpath

from msgspec import Struct

from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Shape,
    box_around,
    each_page,
    json_of,
    slashed,
)
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _Shape(Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = "polygon"
    group_id: int | None = None


class _File(Struct, rename="camel"):
    image_path: str
    shapes: list[_Shape]
    image_width: float | None = None
    image_height: float | None = None


def recognises(file: FileSummary) -> bool:
    return {"shapes", "imagePath"} <= file.keys


@each_page
def read(file: Address) -> LabelledImage:
    page = json_of(file, _File)
    objects: dict[tuple[str, object], list[float]] = {}
    for number, shape in enumerate(page.shapes):
        points = [value for point in shape.points for value in point]
        if shape.shape_type == "circle":
            (x, y), radius = shape.points[0], math.dist(*shape.points)
            points = [x - radius, y - radius, x + radius, y + radius]
        # Polygons of one label and group are the parts of one object.
        grouped = shape.group_id is not None and shape.shape_type == "polygon"
        if shape.shape_type not in _WITHOUT_AREA:
            objects.setdefault((shape.label, f"group {shape.group_id}" if grouped else number), []).extend(points)
    size = (page.image_width, page.image_height) if page.image_width and page.image_height else None
    shapes = [Shape(label, box_around(points)) for (label, _), points in objects.items()]
    entry = LabelledImage(
        file, posixpath.basename(slashed(page.image_path)), shapes, size, places=(relative(file, page.image_path),)
    )
    entry.not_boxes = sum(shape.shape_type in _WITHOUT_AREA for shape in page.shapes)
    return entry
