"""Kumiko's JSON, whose panels are listed in reading order."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Reading,
    Shape,
    each_file,
    json_of,
    sized_box,
    slashed,
)
from komatrain.datasets.formats.writing import as_sized, image_name, image_root, whole_images
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address
from komatrain.files import write_json
from komatrain.pages import Box, Direction, Page


class _Page(Struct):
    filename: str
    size: tuple[float, float]
    panels: list[Box]
    numbering: Direction | None = None
    # The rest are komatrain's own additions.
    book: str | None = None
    path: str | None = None
    ordered: bool = True


def recognises(file: FileSummary) -> bool:
    return {"filename", "size", "panels"} <= file.keys


@each_file
def read(file: Address) -> Reading:
    entries, pages = [], json_of(file, list[_Page] | _Page)  # type: ignore[arg-type,var-annotated]
    for page in pages if isinstance(pages, list) else [pages]:
        shapes = [
            Shape("panel", sized_box(*box), order if page.ordered else None) for order, box in enumerate(page.panels)
        ]
        entry = LabelledImage(
            file, slashed(page.filename), shapes, page.size, book=page.book, direction=page.numbering, finished=True
        )
        entry.annotated, entry.likely_book = ("panel",), posixpath.splitext(file.file_name)[0]
        entry.places = (relative(file, page.path),) if page.path else ()
        entries.append(entry)
    return Reading(entries)


def write(pages: Sequence[Page], out: Path, _: bool) -> None:
    root, written = image_root(pages), []
    for page in whole_images(pages):
        if "panel" in page.annotated:
            ordered, name = page.in_reading_order("panel"), image_name(page, root)
            panels = [as_sized(region.box) for region in ordered or page.labelled("panel")]
            own = {"book": page.book, "path": page.image and f"{root}/{name}", "ordered": ordered is not None}
            written.append(
                {
                    "filename": name,
                    "size": [page.width, page.height],
                    "numbering": page.direction,
                    "panels": panels,
                    **own,
                }
            )
    write_json(out, written)
