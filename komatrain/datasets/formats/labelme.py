"""LabelMe JSON, one file a page."""

import math
import posixpath
from collections.abc import Sequence

from msgspec import Struct

from komatrain.datasets.formats.reading import (
    NO_CLASS,
    FileSummary,
    LabelledImage,
    each_page,
    json_of,
    slashed,
)
from komatrain.datasets.formats.shapes import Shape, box_around, ellipse_box, outlined
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _Shape(Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = "polygon"
    group_id: int | None = None
    description: str | None = None
    score: float | None = None
    """X-AnyLabeling's, on what its models drew."""


class _File(Struct, rename="camel"):
    image_path: str
    shapes: list[_Shape]
    image_width: float | None = None
    image_height: float | None = None


def recognises(file: FileSummary) -> bool:
    return {"shapes", "imagePath"} <= file.keys


def _shape(parts: Sequence[_Shape]) -> Shape:
    first = parts[0]
    name = first.label or NO_CLASS
    if first.shape_type == "circle":
        radius = math.dist(*first.points)
        shape = Shape(name, ellipse_box(*first.points[0], radius, radius))
    elif len(parts) > 1 or first.shape_type in ("rectangle", "mask"):
        shape = Shape(name, box_around([point for part in parts for point in part.points]))
    else:
        shape = outlined(name, first.points)
    shape.words = first.description or None
    shape.score = first.score
    return shape


@each_page
def read(file: Address) -> LabelledImage:
    page = json_of(file, _File)
    objects: dict[tuple[str, object], list[_Shape]] = {}
    for number, shape in enumerate(page.shapes):
        # Polygons of one label and group are the parts of one object.
        grouped = shape.group_id is not None and shape.shape_type == "polygon"
        if shape.shape_type not in _WITHOUT_AREA:
            objects.setdefault((shape.label, f"group {shape.group_id}" if grouped else number), []).append(shape)
    return LabelledImage(
        file,
        posixpath.basename(slashed(page.image_path)),
        [_shape(parts) for parts in objects.values()],
        (page.image_width, page.image_height) if page.image_width and page.image_height else None,
        places=(relative(file, page.image_path),),
        passed_over=tuple(shape.label for shape in page.shapes if shape.shape_type in _WITHOUT_AREA),
    )
