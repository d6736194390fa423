"""CVAT for images 1.1, from a task, a job or a project."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from lxml import etree
from lxml.builder import E

from komatrain.datasets.formats.reading import (
    Element,
    FileSummary,
    LabelledImage,
    Reading,
    Shape,
    box_around,
    each_file,
    numbers_in,
    sized_box,
    slashed,
    turned_box,
    whole_number,
    xml_of,
)
from komatrain.datasets.formats.writing import boxes_digest, image_name, image_root, whole_images
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address
from komatrain.files import write_file
from komatrain.labels import BUILT_IN, Label
from komatrain.pages import Box, Direction, Page

MACHINE_MADE = "machine_made"
"""An attribute that holds the digest of a page's boxes as a model made them."""


def recognises(file: FileSummary) -> bool:
    return file.root == "annotations"


def _box(element: Element) -> Box | None:
    def values(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    degrees = float(element.get("rotation", 0))
    if element.tag == "box":
        x0, y0, x1, y1 = values("xtl", "ytl", "xbr", "ybr")
        return (
            turned_box((x0 + x1) / 2, (y0 + y1) / 2, (x1 - x0) / 2, (y1 - y0) / 2, degrees)
            if degrees
            else (x0, y0, x1, y1)
        )
    if element.tag == "ellipse":
        x, y, rx, ry = values("cx", "cy", "rx", "ry")
        return turned_box(x, y, rx, ry, degrees, ellipse=True)
    if element.tag == "mask":
        return sized_box(*values("left", "top", "width", "height"))
    return box_around(numbers_in(str(element.attrib["points"]))) if element.tag == "polygon" else None


def _entry(file: Address, image: Element, tasks: dict[str | None, str | None]) -> LabelledImage:
    name = slashed(str(image.attrib["name"]))
    entry = LabelledImage(file, name, [], (float(image.attrib["width"]), float(image.attrib["height"])))
    digests, sources = set(), set()
    for element in image:
        if (box := _box(element)) is None:
            entry.not_boxes += 1
            continue
        attributes = {own.get("name", "").lower(): (own.text or "").strip() for own in element.findall("attribute")}
        entry.shapes.append(Shape(str(element.attrib["label"]), box, whole_number(attributes.get("order"))))
        digests.add(attributes.get(MACHINE_MADE))
        sources.add(element.get("source"))
    untouched = {boxes_digest([(shape.name, shape.box) for shape in entry.shapes])}
    entry.machine_made = digests == untouched if any(digests) else sources == {"auto"}
    entry.places = tuple(
        relative(file, path) for path in (f"images/{image.get('subset')}/{name}", image.get("path")) if path
    )
    entry.book, entry.likely_book = image.get("book"), tasks.get(image.get("task_id")) or tasks.get(None)
    entry.direction = msgspec.convert(image.get("direction"), Direction | None)
    return entry


@each_file
def read(file: Address) -> Reading:
    root = xml_of(file)
    if root.find("track") is not None:
        raise ValueError("it holds video tracks; export it as `CVAT for images 1.1`")
    tasks = {task.findtext("id"): task.findtext("name") for task in root.findall("meta/project/tasks/task")}
    tasks[None] = root.findtext("meta/task/name")
    classes = [name.text or "" for name in root.findall("meta//labels/label/name")]
    return Reading([_entry(file, image, tasks) for image in root.findall("image")], classes)


def label_specification(labels: Sequence[Label] = tuple(BUILT_IN)) -> list[dict[str, object]]:
    """What CVAT's `Raw` label editor takes when a task is created."""
    attributes = [
        {"name": name, "input_type": "text", "mutable": True, "values": [""], "default_value": ""}
        for name in ("order", MACHINE_MADE)
    ]
    return [{"name": label, "type": "rectangle", "attributes": attributes} for label in labels]


def write(pages: Sequence[Page], out: Path, _: bool, root: str | None = None) -> None:
    write_file(out, document(pages, root))


def document(pages: Sequence[Page], root: str | None = None) -> bytes:
    pages, root = whole_images(pages), root or image_root(pages)
    labels = [E.label(E.name(label), E.type("rectangle")) for label in BUILT_IN]
    document = E.annotations(
        E.version("1.1"), E.meta(E.task(E.size(str(len(pages))), E.mode("annotation"), E.labels(*labels)))
    )
    for number, page in enumerate(pages):
        name = image_name(page, root)
        own = {"book": page.book, "direction": page.direction, "path": page.image and f"{root}/{name}"}
        image = E.image(
            {k: v for k, v in own.items() if v},
            id=str(number),
            name=name,
            width=str(page.width),
            height=str(page.height),
        )
        digest = boxes_digest([(region.label, region.box) for region in page.regions])
        for region in page.regions:
            by_model = page.machine_made or region.score is not None
            corners = {
                side: f"{value:.2f}" for side, value in zip(("xtl", "ytl", "xbr", "ybr"), region.box, strict=True)
            }
            attributes = {"order": region.order, MACHINE_MADE: digest if by_model else None}
            children = [E.attribute(str(value), name=key) for key, value in attributes.items() if value is not None]
            image.append(
                E.box(
                    corners,
                    *children,
                    label=region.label,
                    source="auto" if by_model else "manual",
                    occluded="0",
                    z_order="0",
                )
            )
        document.append(image)
    return etree.tostring(document, encoding="utf-8", xml_declaration=True, pretty_print=True)
