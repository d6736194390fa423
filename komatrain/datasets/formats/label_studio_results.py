"""Label Studio's `result` lists, in which a region's outline, class, order and words are rows that share an id."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from komatrain.datasets.formats.masks import brush_mask_box
from komatrain.datasets.formats.reading import NO_CLASS, whole_number
from komatrain.datasets.formats.shapes import Shape, ellipse_box, outlined, sized_box, turned_rectangle
from komatrain.datasets.formats.writing import as_sized, outline_of
from komatrain.pages import ORDER, Page, Point, Region

_MEASURES = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation")
_GEOMETRY = (*_MEASURES, "points", "rle")


class Result(Struct, omit_defaults=True):
    type: str = ""
    value: dict[str, Any] = {}
    id: str | int | None = None
    from_name: str = ""
    to_name: str | None = None
    origin: str | None = None
    score: float | None = None
    original_width: int | float | None = None
    original_height: int | float | None = None
    image_rotation: int | float | None = None


@dataclass
class Drawing:
    """What a result list holds."""

    size: tuple[float, float] | None = None
    """Without it, the shapes run from 0 to 1."""
    shapes: list[Shape] = field(default_factory=list)
    origins: dict[str, set[str | None]] = field(default_factory=dict)
    """For each class, where its regions came from: `manual`, `prediction` or `prediction-changed`."""
    without_area: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def _outline(name: str, value: dict[str, Any], size: tuple[float, float] | None) -> Shape | None:
    """Positions are percentages of the image."""
    across, down = (side / 100 for side in size or (1, 1))
    if "rle" in value:
        box = brush_mask_box(value["rle"], round(size[0]), round(size[1])) if size else None
        return Shape(name, box) if box else None
    if "points" in value:
        points = msgspec.convert(value["points"], list[Point], strict=False)
        return outlined(name, [(x * across, y * down) for x, y in points])
    given = msgspec.convert({key: value[key] for key in _MEASURES if key in value}, dict[str, float], strict=False)
    if "x" not in given:
        return None
    x, y = given["x"] * across, given["y"] * down
    degrees = given.get("rotation", 0)
    if "radiusX" in given:
        return Shape(name, ellipse_box(x, y, given["radiusX"] * across, given["radiusY"] * down, degrees))
    return turned_rectangle(name, sized_box(x, y, given["width"] * across, given["height"] * down), degrees, (x, y))


def _add_typed_values(shape: Shape, rows: Sequence[Result]) -> None:
    for row in rows:
        typed = row.value.get("text") or []
        lines = [typed] if isinstance(typed, str) else typed
        if row.from_name.lower() == ORDER:
            shape.order = whole_number(row.value.get("number", lines[0] if lines else None))
        elif lines and shape.words is None:
            shape.words = "\n".join(lines)


def _add_region(drawing: Drawing, rows: Sequence[Result]) -> None:
    names = [name for row in rows for key, own in row.value.items() if key.endswith("labels") for name in own]
    drawn = next((row for row in rows if not row.value.keys().isdisjoint(_GEOMETRY)), None)
    if drawn is None and not names:
        return  # a relation, or an answer about the whole page
    name = names[0] if names else NO_CLASS
    first = drawn or rows[0]
    origin = first.origin or (None if first.score is None else "prediction")
    drawing.origins.setdefault(name, set()).add(origin)
    if "x" in first.value and not first.value.keys() & {"height", "radiusX"}:
        drawing.without_area.append(name)
    elif shape := _outline(name, first.value, drawing.size):
        shape.score = first.score
        _add_typed_values(shape, rows)
        drawing.shapes.append(shape)
    else:
        drawing.unreadable.append(name)


def drawing_of(results: Sequence[Result]) -> Drawing:
    drawing = Drawing()
    regions = defaultdict(list)
    for number, result in enumerate(results):
        regions[result.id or ("row", number)].append(result)
        if result.original_width and result.original_height:
            drawing.size = (float(result.original_width), float(result.original_height))
    for rows in regions.values():
        _add_region(drawing, rows)
    return drawing


def minimal_results(record: dict[str, Any]) -> list[Result]:
    """JSON-MIN lists the values under each control's name, without ids. A region's rows repeat its geometry."""
    results = []
    for control, values in record.items():
        seen: Counter[str] = Counter()
        for value in values if isinstance(values, list) else ():
            if not isinstance(value, dict) or value.keys().isdisjoint((*_GEOMETRY, "original_width")):
                continue
            geometry = repr([value.get(key) for key in _GEOMETRY])
            seen[geometry] += 1
            size = {key: value.get(key) for key in ("original_width", "original_height")}
            row = {"value": value, "id": f"{geometry} {seen[geometry]}", "from_name": control, **size}
            results.append(msgspec.convert(row, Result, strict=False))
    return results


def _rows_of(region: Region, common: Result, page: Page) -> list[Result]:
    def row(control: str, kind: str, value: dict[str, Any], score: float | None = None) -> Result:
        return msgspec.structs.replace(common, from_name=control, type=kind, value=geometry | value, score=score)

    geometry: dict[str, Any]
    if polygon := outline_of(region):
        geometry = {"points": [[100 * x / page.width, 100 * y / page.height] for x, y in polygon], "closed": True}
        rows = [row("outline", "polygonlabels", {"polygonlabels": [region.label]}, region.score)]
    else:
        sized = zip(_MEASURES, as_sized(region.box), (page.width, page.height) * 2, strict=False)
        geometry = {name: 100 * value / side for name, value, side in sized} | {"rotation": 0}
        rows = [row("label", "rectanglelabels", {"rectanglelabels": [region.label]}, region.score)]
    if region.order is not None:
        rows.append(row(ORDER, "number", {"number": region.order}))
    if region.words:
        rows.append(row("words", "textarea", {"text": [region.words]}))
    return rows


def results_of(page: Page) -> list[Result]:
    results = []
    for number, region in enumerate(page.regions):
        common = Result(
            id=f"r{number}", to_name="image", original_width=page.width, original_height=page.height, image_rotation=0
        )
        results += _rows_of(region, common, page)
    return results
