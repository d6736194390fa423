"""Label Studio's JSON export, and tasks with pre-annotations to import."""

import math
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

import msgspec
from msgspec import Struct

from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Reading,
    Shape,
    box_around,
    each_file,
    json_of,
    slashed,
    turned_box,
    whole_number,
)
from komatrain.datasets.formats.writing import as_sized, image_name, image_root, whole_images
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import IMAGE_SUFFIXES, Address
from komatrain.files import write_file
from komatrain.labels import BUILT_IN, Label
from komatrain.pages import Box, Direction, Page

BY_MODEL, BY_PEOPLE = "komatrain machine-made", "komatrain labels"
_MEASURES = ("x", "y", "width", "height", "radiusX", "radiusY", "rotation")


def label_config(labels: Sequence[Label]) -> str:
    choices = "".join(f'<Label value="{label}"/>' for label in labels)
    return f"""<View>
  <Image name="image" value="$image" zoom="true"/>
  <RectangleLabels name="label" toName="image">
    {choices}
  </RectangleLabels>
  <Number name="order" toName="image" perRegion="true" min="0"/>
</View>
"""


LABEL_CONFIG = label_config(tuple(BUILT_IN))


class _Result(Struct):
    type: str = ""
    value: dict[str, Any] = {}
    id: str | None = None
    from_name: str = ""
    origin: str | None = None
    score: float | None = None
    original_width: float | None = None
    original_height: float | None = None


class _Annotation(Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None
    model_version: str | None = None


class _Task(Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    predictions: list[_Annotation | int] = []


def recognises(file: FileSummary) -> bool:
    minimal = {"annotation_id", "annotator"} <= file.keys
    return minimal or ("data" in file.keys and bool({"annotations", "predictions"} & file.keys))


def _image_name(data: dict[str, Any]) -> str:
    texts = [value for value in data.values() if isinstance(value, str)]
    link = data.get("image") or next(
        (text for text in texts if urlsplit(text).path.lower().endswith(IMAGE_SUFFIXES) or "?d=" in text), None
    )
    if link is None:
        raise ValueError(f"a task names no image among {list(data)}")
    parts = urlsplit(link)
    if local := parse_qs(parts.query.replace("+", "%2B")).get("d"):
        return slashed(local[0])
    if parts.path.startswith("/data/upload/"):
        return unquote(posixpath.basename(parts.path))
    return slashed(unquote(parts.path).lstrip("/") if parts.netloc else link)


def _box(result: _Result, width: float, height: float) -> Box | None:
    across, down = width / 100, height / 100
    if "points" in result.value:
        points = msgspec.convert(result.value["points"], list[tuple[float, float]], strict=False)
        return box_around([number for x, y in points for number in (x * across, y * down)])
    value = msgspec.convert(
        {name: result.value[name] for name in _MEASURES if name in result.value}, dict[str, float], strict=False
    )
    degrees = value.get("rotation", 0)
    if "radiusX" in value:
        return turned_box(
            value["x"] * across, value["y"] * down, value["radiusX"] * across, value["radiusY"] * down, degrees, True
        )
    if "height" not in value:
        return None
    # A rectangle turns about its top left corner.
    dx, dy = value["width"] * across / 2, value["height"] * down / 2
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return turned_box(
        value["x"] * across + dx * cos - dy * sin, value["y"] * down + dx * sin + dy * cos, dx, dy, degrees
    )


def _fill(entry: LabelledImage, results: Sequence[_Result]) -> None:
    """Results with one id are one region: its shape, its label and its order may come apart."""
    regions: dict[object, list[_Result]] = {}
    for number, result in enumerate(results):
        regions.setdefault(result.id or number, []).append(result)
    for parts in regions.values():
        first = next((part for part in parts if "x" in part.value or "points" in part.value), parts[0])
        if first.original_width and first.original_height:
            entry.size = (first.original_width, first.original_height)
        if (box := _box(first, *(entry.size or (1, 1)))) is None:
            entry.not_boxes += 1
            continue
        entry.fractions = entry.size is None
        names = [name for part in parts for key, own in part.value.items() if key.endswith("labels") for name in own]
        orders = [
            part.value.get("number", (part.value.get("text") or [None])[0])
            for part in parts
            if part.from_name.lower() == "order"
        ]
        entry.shapes.append(
            Shape(names[0] if names else "(no label)", box, whole_number(orders[0]) if orders else None, first.score)
        )


def _entry(file: Address, task: _Task) -> LabelledImage:
    entry = LabelledImage(
        file, _image_name(task.data), [], direction=msgspec.convert(task.data.get("direction"), Direction | None)
    )
    entry.book = str(task.data["book"]) if task.data.get("book") else None
    entry.places = (relative(file, str(task.data["path"])),) if task.data.get("path") and entry.book else ()
    done = [annotation for annotation in task.annotations if not annotation.was_cancelled]
    ours = [
        one for one in task.predictions if isinstance(one, _Annotation) and one.model_version in (BY_MODEL, BY_PEOPLE)
    ]
    entry.finished = bool(done or (ours and ours[0].result and not task.annotations))
    if done:
        # Of several annotations, the one marked as ground truth, or else the latest.
        results = max(reversed(done), key=lambda one: (one.ground_truth, one.updated_at or "")).result
        accepted = bool(results) and all(result.origin == "prediction" for result in results)
        entry.machine_made = accepted and not (
            ours and (ours[0].model_version == BY_PEOPLE or len(ours[0].result) != len(results))
        )
        _fill(entry, results)
    elif entry.finished:
        entry.machine_made = ours[0].model_version == BY_MODEL
        _fill(entry, ours[0].result)
    if entry.size is None and not entry.fractions and entry.book and task.data.get("width"):
        entry.size = (task.data["width"], task.data["height"])
    return entry


@each_file
def read(file: Address) -> Reading:
    tasks: Any = json_of(file, object)
    tasks = tasks if isinstance(tasks, list) else [tasks]
    if any("annotator" in task and "data" not in task for task in tasks):
        raise ValueError("it is Label Studio's JSON-MIN, which leaves skipped pages out; export as JSON")
    return Reading([_entry(file, task) for task in msgspec.convert(tasks, list[_Task], strict=False)])


def _task(page: Page, root: str) -> dict[str, object]:
    results = []
    for number, region in enumerate(page.regions):
        percent = [
            100 * value / side for value, side in zip(as_sized(region.box), (page.width, page.height) * 2, strict=True)
        ]
        shape = dict(zip(("x", "y", "width", "height"), percent, strict=True)) | {"rotation": 0}
        common = {
            "id": f"r{number}",
            "to_name": "image",
            "original_width": page.width,
            "original_height": page.height,
            "image_rotation": 0,
        }
        score = {} if region.score is None else {"score": region.score}
        results.append(
            common
            | score
            | {"from_name": "label", "type": "rectanglelabels", "value": shape | {"rectanglelabels": [region.label]}}
        )
        if region.order is not None:
            results.append(common | {"from_name": "order", "type": "number", "value": shape | {"number": region.order}})
    name = image_name(page, root)
    by_model = page.machine_made or any(region.score is not None for region in page.regions)
    data = {
        "image": f"/data/local-files/?d={quote(name)}",
        "book": page.book,
        "width": page.width,
        "height": page.height,
    }
    data |= {
        key: value for key, value in (("direction", page.direction), ("path", page.image and f"{root}/{name}")) if value
    }
    return {"data": data, "predictions": [{"model_version": BY_MODEL if by_model else BY_PEOPLE, "result": results}]}


def write(pages: Sequence[Page], out: Path, _: bool, root: str | None = None) -> None:
    write_file(out, document(pages, root))


def document(pages: Sequence[Page], root: str | None = None) -> bytes:
    """The tasks have no id, so importing them can only add new ones."""
    # Label Studio serves local files only from a subfolder of its document root.
    root = posixpath.dirname(root or image_root(pages))
    return msgspec.json.format(msgspec.json.encode([_task(page, root) for page in whole_images(pages)]))
