"""COCO annotation files, Roboflow's and COCO Annotator's too."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from komatrain.datasets.corpus.licences import Licence, stated
from komatrain.datasets.formats.masks import CocoMask, coco_mask_box
from komatrain.datasets.formats.reading import (
    NO_CLASS,
    FileSummary,
    LabelledImage,
    Reading,
    direction_of,
    each_file,
    json_of,
    mark_predictions,
    slashed,
    words_among,
)
from komatrain.datasets.formats.shapes import Polygon, Shape, as_points, box_around, sized_box
from komatrain.datasets.formats.writing import (
    Export,
    Written,
    as_sized,
    image_name,
    image_root,
    is_complete,
    json_bytes,
    labels_of,
    own_fields,
    remarks_on_root,
    remarks_on_unknown_labels,
    trainable_labels,
    whole_images,
)
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address
from komatrain.labels import BUILT_IN, Label, in_usual_order
from komatrain.pages import Box, Page, Region

Id = int | str
Tables = dict[str, list[dict[str, Any]]]


class Image(Struct):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None
    license: Id | None = None
    # The rest are komatrain's own additions.
    path: str | None = None
    book: str | None = None
    direction: str | None = None
    annotated: tuple[Label, ...] | bool | None = None
    """COCO Annotator has a flag of this name, which tells no more than the annotations do."""
    machine_made: tuple[Label, ...] | None = None


class Annotation(Struct):
    image_id: Id
    category_id: Id
    bbox: list[float] | None = None
    segmentation: list[list[float] | float] | CocoMask | None = None
    keypoints: list[float] | None = None
    score: float | None = None
    attributes: Any = None
    utf8_string: str | None = None
    """COCO-Text's transcription."""
    isbbox: bool = False
    """COCO Annotator's word for a box that it also writes as a polygon."""
    file_name: str | None = None

    def _polygons(self) -> list[Polygon]:
        if not isinstance(self.segmentation, list):
            return []
        unnested = [number for number in self.segmentation if not isinstance(number, list)]
        parts = [part for part in self.segmentation if isinstance(part, list)]
        return [as_points(part) for part in (*parts, unnested) if part]

    def _box(self, polygons: Sequence[Polygon]) -> Box | None:
        if self.bbox and len(self.bbox) != 4:
            raise ValueError(f"the bbox {self.bbox} of image {self.image_id} isn't x, y, width and height")
        if self.bbox and any(self.bbox):  # some tools write four zeros beside a mask
            return sized_box(*self.bbox)
        if isinstance(self.segmentation, CocoMask):
            return coco_mask_box(self.segmentation)
        return box_around([point for polygon in polygons for point in polygon]) if polygons else None

    def shape(self, name: str) -> Shape | None:
        polygons = self._polygons()
        if (box := self._box(polygons)) is None:
            return None
        shape = Shape(name, box, score=self.score, words=self.utf8_string or None)
        if len(polygons) == 1 and len(polygons[0]) > 2 and not self.isbbox:
            shape.polygon = polygons[0]
        if isinstance(self.attributes, dict):
            shape.words = words_among(self.attributes) or shape.words
        return shape


class _Named(Struct):
    id: Id
    name: str | None = None
    url: str | None = None


class _Tables(Struct):
    images: list[Image]
    categories: list[_Named]
    annotations: list[Annotation] = []


class Dataset(_Tables):
    licenses: list[_Named] | None = None
    info: dict[str, object] | None = None
    partly_labelled: _Tables | None = None
    """komatrain's own addition: the rows that another tool would learn false negatives from."""

    def __post_init__(self) -> None:
        if self.partly_labelled:
            self.images += self.partly_labelled.images
            self.categories += self.partly_labelled.categories
            self.annotations += self.partly_labelled.annotations


def recognises(file: FileSummary) -> bool:
    return file.root == "object" and {"images", "categories"} <= file.keys


def _licence(dataset: Dataset) -> Licence:
    """The strictest that any image has. An image that names none has the file's, if there is just one."""
    listed = {str(one.id): one for one in dataset.licenses or []}
    only = next(iter(listed.values())) if len(listed) == 1 else None
    found = set()
    for named in {str(image.license) for image in dataset.images}:
        terms = listed.get(named, only)
        options = [stated(terms.name), stated(terms.url)] if terms else [Licence()]
        found.add(next((option for option in options if option.commercial is not None), options[0]))
    return min(found, key=lambda one: ((False, None, True).index(one.commercial), one.id), default=Licence())


def _entry(file: Address, image: Image) -> LabelledImage:
    size = (image.width, image.height) if image.width and image.height else None
    entry = LabelledImage(file, slashed(image.file_name), [], size, book=image.book)
    entry.direction = direction_of(image.direction)
    if image.path and image.book:
        entry.places = (relative(file, image.path),)
    if isinstance(image.annotated, tuple):
        entry.annotated = image.annotated
        entry.finished = True
    if image.machine_made is not None:
        entry.machine_made = image.machine_made
    return entry


def entries_of(file: Address, dataset: Dataset, annotations: Sequence[Annotation]) -> list[LabelledImage]:
    names = {str(category.id): category.name or NO_CLASS for category in dataset.categories}
    entries: dict[str, LabelledImage] = {}
    for image in dataset.images:
        if str(image.id) in entries:
            raise ValueError(f"the image id {image.id} appears twice")
        entries[str(image.id)] = _entry(file, image)
    for annotation in annotations:
        if (entry := entries.get(str(annotation.image_id))) is None:
            raise ValueError(f"an annotation is for image {annotation.image_id}, which isn't listed")
        if (name := names.get(str(annotation.category_id))) is None:
            raise ValueError(f"an annotation is for category {annotation.category_id}, which isn't listed")
        if shape := annotation.shape(name):
            entry.shapes.append(shape)
        elif annotation.keypoints:
            entry.passed_over += (name,)
        else:
            entry.pass_over_unreadable(name)
    mark_predictions(list(entries.values()))
    return list(entries.values())


@each_file
def read(file: Address) -> Reading:
    dataset = json_of(file, Dataset)
    info = {key: str(value) for key, value in (dataset.info or {}).items() if value}
    classes = [category.name or NO_CLASS for category in dataset.categories]
    return Reading(
        entries_of(file, dataset, dataset.annotations),
        classes,
        _licence(dataset),
        info.get("contributor"),
        info.get("version"),
    )


def _geometry(region: Region) -> dict[str, object]:
    box = as_sized(region.box)
    fields: dict[str, object] = {"bbox": box, "area": box[2] * box[3], "iscrowd": 0, "segmentation": []}
    if region.polygon and len(region.polygon) > 2:
        fields["segmentation"] = [[round(value, 4) for point in region.polygon for value in point]]
    if region.score is not None:
        fields["score"] = region.score
    if region.words:
        fields["attributes"] = {"words": region.words}
    return fields


def as_coco(pages: Sequence[Page], labels: Sequence[Label] = ()) -> Tables:
    """The ids of komatrain's labels are fixed. The user's own follow, counting those in `labels` too."""
    root = image_root(pages)
    category_ids = {label: n for n, label in enumerate(in_usual_order([*BUILT_IN, *labels, *labels_of(pages)]), 1)}
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, page in enumerate(whole_images(pages), 1):
        image = {"id": number, "file_name": image_name(page, root), "width": page.width, "height": page.height}
        state = {"annotated": page.annotated, "machine_made": sorted(page.machine_labels)}
        images.append({**image, **own_fields(page), **state})
        for region in page.regions:
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": category_ids[region.label]}
            annotations.append({**ids, **_geometry(region)})
    categories = [{"id": number, "name": label} for label, number in category_ids.items()]
    return {"images": images, "annotations": annotations, "categories": categories}


def write(export: Export) -> Written:
    """Every image in the usual tables is complete for every category in them. The rest go in `partly_labelled`."""
    tables, pages = as_coco(export.pages, export.source_labels), whole_images(export.pages)
    labels = trainable_labels(pages)
    categories = {row["id"] for row in tables["categories"] if row["name"] in labels}
    images = {row["id"] for row, page in zip(tables["images"], pages, strict=True) if is_complete(page, labels)}
    annotations = {
        row["id"] for row in tables["annotations"] if row["image_id"] in images and row["category_id"] in categories
    }
    safe = {"images": images, "annotations": annotations, "categories": categories}
    document: dict[str, object] = {"info": {}, "licenses": []}
    document |= {name: [row for row in rows if row["id"] in safe[name]] for name, rows in tables.items()}
    rest = {name: [row for row in rows if row["id"] not in safe[name]] for name, rows in tables.items()}
    if rest["images"] or rest["annotations"]:
        document["partly_labelled"] = rest
    remarks = remarks_on_unknown_labels(pages, "set aside under `partly_labelled`, which other tools don't read")
    return Written(json_bytes(document), [*remarks_on_root(image_root(pages)), *remarks])
