"""COCO annotation files, Roboflow's too."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from komatrain.datasets.corpus.licences import Licence, stated
from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Reading,
    Shape,
    box_around,
    each_file,
    json_of,
    sized_box,
    slashed,
)
from komatrain.datasets.formats.writing import as_sized, image_name, image_root, whole_images
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address
from komatrain.files import write_json
from komatrain.labels import BUILT_IN, Label
from komatrain.pages import Direction, Page

Id = int | str


class Image(Struct):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None
    license: Id | None = None
    # The rest are komatrain's own additions.
    path: str | None = None
    book: str | None = None
    direction: Direction | None = None
    annotated: tuple[Label, ...] | None = None


class Annotation(Struct):
    image_id: Id
    category_id: Id
    bbox: list[float] | None = None
    segmentation: list[list[float] | float] | dict[str, object] | None = None
    score: float | None = None
    file_name: str | None = None

    def shape(self, name: str) -> Shape:
        if self.bbox:
            return Shape(name, sized_box(*self.bbox), score=self.score)
        if not isinstance(self.segmentation, list) or not self.segmentation:
            raise ValueError(f"an annotation of image {self.image_id} has no bbox or polygon")
        numbers = [n for part in self.segmentation for n in (part if isinstance(part, list) else [part])]
        return Shape(name, box_around(numbers), score=self.score)


class _Named(Struct):
    id: Id
    name: str | None = None
    url: str | None = None


class Dataset(Struct):
    images: list[Image]
    categories: list[_Named]
    annotations: list[Annotation] = []
    licenses: list[_Named] | None = None
    info: dict[str, object] | None = None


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


def entries_of(file: Address, dataset: Dataset, annotations: Sequence[Annotation]) -> list[LabelledImage]:
    names, entries = {str(category.id): category.name or "" for category in dataset.categories}, {}
    for image in dataset.images:
        if str(image.id) in entries:
            raise ValueError(f"the image id {image.id} appears twice")
        size = (image.width, image.height) if image.width and image.height else None
        entry = LabelledImage(file, slashed(image.file_name), [], size, book=image.book, direction=image.direction)
        entry.places = (relative(file, image.path),) if image.path and image.book else ()
        entry.annotated, entry.finished = image.annotated, None if image.annotated is None else True
        entries[str(image.id)] = entry
    for annotation in annotations:
        for kind, wanted, known in (
            ("image", annotation.image_id, entries),
            ("category", annotation.category_id, names),
        ):
            if str(wanted) not in known:
                raise ValueError(f"an annotation is for {kind} {wanted}, which isn't listed")
        entries[str(annotation.image_id)].shapes.append(annotation.shape(names[str(annotation.category_id)]))
    return list(entries.values())


@each_file
def read(file: Address) -> Reading:
    dataset = json_of(file, Dataset)
    info = {key: str(value) for key, value in (dataset.info or {}).items() if value}
    classes = [category.name or "" for category in dataset.categories]
    return Reading(
        entries_of(file, dataset, dataset.annotations),
        classes,
        _licence(dataset),
        info.get("contributor"),
        info.get("version"),
    )


def as_coco(pages: Sequence[Page]) -> dict[str, list[dict[str, object]]]:
    pages, root = whole_images(pages), image_root(pages)
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for number, page in enumerate(pages, 1):
        name = image_name(page, root)
        own = {
            "path": page.image and f"{root}/{name}",
            "book": page.book,
            "direction": page.direction,
            "annotated": page.annotated,
        }
        images.append({"id": number, "file_name": name, "width": page.width, "height": page.height, **own})
        for region in page.regions:
            box = as_sized(region.box)
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "category_id": list(BUILT_IN).index(region.label) + 1}
                | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0, "segmentation": []}
                | ({} if region.score is None else {"score": region.score})
            )
    categories: list[dict[str, object]] = [{"id": number, "name": label} for number, label in enumerate(BUILT_IN, 1)]
    return {"images": images, "annotations": annotations, "categories": categories}


def write(pages: Sequence[Page], out: Path, _: bool) -> None:
    write_json(out, {"info": {}, "licenses": [], **as_coco(pages)})
