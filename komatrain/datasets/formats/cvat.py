"""CVAT for images 1.1, from a task, a job or a project."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from lxml import etree
from lxml.builder import E

from komatrain.datasets.formats.marks import machine_mark, still_machine_made, still_unknown, unknown_mark
from komatrain.datasets.formats.reading import (
    Element,
    FileSummary,
    LabelledImage,
    Reading,
    direction_of,
    each_file,
    slashed,
    whole_number,
    words_among,
    xml_of,
)
from komatrain.datasets.formats.shapes import (
    Shape,
    as_points,
    ellipse_box,
    numbers_in,
    outlined,
    sized_box,
    turned_rectangle,
)
from komatrain.datasets.formats.writing import (
    Export,
    Written,
    image_name,
    image_root,
    labels_of,
    outline_of,
    own_fields,
    remarks_on_root,
    whole_images,
    xml_text,
)
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address
from komatrain.labels import BUILT_IN, Label
from komatrain.pages import Page, Region

MACHINE_MADE = "machine_made"
"""The attribute that holds a page's `machine_mark`."""
UNFINISHED = "not labelled for"
"""The tag whose `classes` attribute holds a page's `unknown_mark`. No label can have this name."""
_ATTRIBUTES = ("order", MACHINE_MADE, "words")
_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def recognises(file: FileSummary) -> bool:
    return file.root == "annotations"


def _attributes(element: Element) -> dict[str, str]:
    return {own.get("name", "").lower(): (own.text or "").strip() for own in element.findall("attribute")}


def _shape(element: Element) -> Shape:
    def values(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    name = str(element.attrib["label"])
    degrees = float(element.get("rotation") or 0)
    if element.tag == "box":
        x0, y0, x1, y1 = values(*_CORNERS)
        shape = turned_rectangle(name, (x0, y0, x1, y1), degrees, ((x0 + x1) / 2, (y0 + y1) / 2))
    elif element.tag == "ellipse":
        x, y, radius_x, radius_y = values("cx", "cy", "rx", "ry")
        shape = Shape(name, ellipse_box(x, y, radius_x, radius_y, degrees))
    elif element.tag == "mask":
        shape = Shape(name, sized_box(*values("left", "top", "width", "height")))
    else:
        shape = outlined(name, as_points(numbers_in(str(element.attrib["points"]))))
    attributes = _attributes(element)
    shape.order = whole_number(attributes.get("order"))
    shape.words = words_among(attributes)
    return shape


def _shapes(image: Element) -> list[Shape]:
    """A box and a polygon of one class that are grouped with each other alone are one region."""
    shapes = {element: _shape(element) for element in image.iterchildren(*_WITH_AREA)}
    groups = defaultdict(list)
    for element, shape in shapes.items():
        if element.get("group_id", "0") != "0":
            groups[shape.name, element.get("group_id")].append(element)
    for group in groups.values():
        if sorted(element.tag for element in group) == ["box", "polygon"]:
            box, polygon = sorted(group, key=lambda element: element.tag)
            shapes[box].polygon = shapes.pop(polygon).polygon
    return list(shapes.values())


def _uncorrected_auto_classes(image: Element) -> tuple[str, ...]:
    """CVAT calls its own models' shapes `auto`, and `semi-auto` once someone has moved them."""
    sources = defaultdict(set)
    for element in image.iterchildren(*_WITH_AREA):
        sources[str(element.attrib["label"])].add(element.get("source"))
    if any(("auto" in own and len(own) > 1) or "semi-auto" in own for own in sources.values()):
        return ()
    return tuple(sorted(name for name, own in sources.items() if own == {"auto"}))


def _entry(file: Address, image: Element, tasks: dict[str | None, str | None]) -> LabelledImage:
    name = slashed(str(image.attrib["name"]))
    entry = LabelledImage(file, name, _shapes(image), (float(image.attrib["width"]), float(image.attrib["height"])))
    marks = {image.get(MACHINE_MADE, "")}
    for element in image:
        if element.tag in _WITH_AREA:
            marks.add(_attributes(element).get(MACHINE_MADE, ""))
        elif element.tag != "tag":
            entry.passed_over += (element.get("label", ""),)
        elif element.get("label") == UNFINISHED:
            entry.unknown_classes += still_unknown(_attributes(element).get("classes", ""), entry.shapes)
    if any(marks):
        entry.marked = True
        entry.machine_made = still_machine_made(" ".join(marks), entry.shapes) or False
        entry.suggestions_removed = not (entry.shapes or entry.machine_made)
    else:
        entry.machine_made = _uncorrected_auto_classes(image) or False
    if (annotated := image.get("annotated")) is not None:
        entry.state_annotated(annotated.split())
    entry.places = tuple(
        relative(file, path) for path in (f"images/{image.get('subset')}/{name}", image.get("path")) if path
    )
    entry.book = image.get("book")
    entry.likely_book = tasks.get(image.get("task_id")) or tasks.get(None)
    entry.direction = direction_of(image.get("direction"))
    return entry


@each_file
def read(file: Address) -> Reading:
    root = xml_of(file)
    if root.find("track") is not None:
        raise ValueError("it holds video tracks; export it as `CVAT for images 1.1`")
    tasks = {task.findtext("id"): task.findtext("name") for task in root.findall("meta/project/tasks/task")}
    tasks[None] = root.findtext("meta/task/name")
    classes = [
        label.findtext("name") or "" for label in root.findall("meta//labels/label") if label.findtext("type") != "tag"
    ]
    return Reading([_entry(file, image, tasks) for image in root.findall("image")], classes)


def _declarations(labels: Sequence[Label], unfinished: bool) -> list[tuple[str, str, Sequence[str]]]:
    """Each label's name, its kind of shape and its attributes. CVAT drops an attribute that isn't declared."""
    declared: list[tuple[str, str, Sequence[str]]] = [(label, "any", _ATTRIBUTES) for label in labels]
    return [*declared, (UNFINISHED, "tag", ["classes"])] if unfinished else declared


def label_specification(labels: Sequence[Label] = tuple(BUILT_IN), unfinished: bool = False) -> list[dict[str, object]]:
    """What CVAT's `Raw` label editor takes. `unfinished`: some page isn't complete for every label."""
    text = {"input_type": "text", "mutable": True, "values": [""], "default_value": ""}
    return [
        {"name": name, "type": kind, "attributes": [{"name": attribute, **text} for attribute in attributes]}
        for name, kind, attributes in _declarations(labels, unfinished)
    ]


def _label_element(name: str, kind: str, attributes: Sequence[str]) -> Element:
    declared = [
        E.attribute(E.name(attribute), E.mutable("True"), E.input_type("text"), E.default_value(), E.values())
        for attribute in attributes
    ]
    return E.label(E.name(name), E.type(kind), E.attributes(*declared))


def _region_elements(region: Region, source: str, group: int) -> list[Element]:
    common = {"label": region.label, "source": source, "occluded": "0", "z_order": "0"}
    elements = []
    if outline_of(region, tolerance=0.005) is None:
        elements.append(E.box(common, {name: f"{v:.2f}" for name, v in zip(_CORNERS, region.box, strict=True)}))
    if region.polygon and len(region.polygon) > 2:
        elements.append(E.polygon(common, points=";".join(f"{x:.2f},{y:.2f}" for x, y in region.polygon)))
    if len(elements) > 1:
        for element in elements:
            element.set("group_id", str(group))
    if region.order is not None:
        elements[0].append(E.attribute(str(region.order), name="order"))
    if region.words:
        elements[0].append(E.attribute(xml_text(region.words), name="words"))
    return elements


def _image_element(number: int, page: Page, root: str, labels: Sequence[Label]) -> Element:
    fields = {"id": number, "name": image_name(page, root), "width": page.width, "height": page.height}
    fields |= {**own_fields(page), "annotated": " ".join(page.annotated)}
    image = E.image({name: xml_text(str(value)) for name, value in fields.items()})
    by_model = page.machine_labels
    for group, region in enumerate(page.regions, 1):
        image.extend(_region_elements(region, "auto" if region.label in by_model else "manual", group))
    if by_model and (mark := machine_mark(page, _shapes(image))):
        image.set(MACHINE_MADE, mark)
        # Only shapes keep their attributes through CVAT, so people's carry the mark where the model drew none.
        for element in image.findall("*[@source='auto']") or list(image):
            element.append(E.attribute(mark, name=MACHINE_MADE))
    if unknown := unknown_mark(page, labels):
        image.append(E.tag(E.attribute(unknown, name="classes"), label=UNFINISHED, source="manual"))
    return image


def _any_unfinished(pages: Sequence[Page]) -> bool:
    labels = labels_of(pages)
    return any(unknown_mark(page, labels) for page in pages)


def document(pages: Sequence[Page], root: str) -> bytes:
    """The images are named from the folder `root`."""
    pages = whole_images(pages)
    labels = labels_of(pages)
    declared = E.labels(*(_label_element(*one) for one in _declarations(labels, _any_unfinished(pages))))
    meta = E.meta(E.task(E.size(str(len(pages))), E.mode("annotation"), declared))
    images = (_image_element(number, page, root, labels) for number, page in enumerate(pages))
    tree = E.annotations(E.version("1.1"), meta, *images)
    return etree.tostring(tree, encoding="utf-8", xml_declaration=True, pretty_print=True)


def write(export: Export) -> Written:
    pages = whole_images(export.pages)
    root = image_root(pages)
    unfinished = _any_unfinished(pages)
    specification = msgspec.json.encode(label_specification(labels_of(pages), unfinished)).decode()
    remarks = [*remarks_on_root(root), f"Create the task with this in CVAT's Raw label editor: {specification}"]
    if unfinished:
        remarks.append(f"Pages that aren't labelled for every class have the tag `{UNFINISHED}`, which names them.")
    return Written(document(pages, root), remarks)
