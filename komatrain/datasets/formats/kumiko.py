"""Kumiko's JSON, whose panels are listed in reading order."""

import posixpath

from msgspec import Struct

from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Reading,
    direction_of,
    each_file,
    json_of,
    slashed,
)
from komatrain.datasets.formats.shapes import Shape, sized_box
from komatrain.datasets.formats.writing import (
    Export,
    Written,
    as_sized,
    image_name,
    image_root,
    json_bytes,
    own_fields,
    remarks_on_root,
    whole_images,
)
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address
from komatrain.errors import UserError, counted
from komatrain.pages import ORDER, Box, Page


class _Page(Struct):
    filename: str
    size: tuple[float, float]
    panels: list[Box]
    numbering: str | None = None
    # The rest are komatrain's own additions.
    book: str | None = None
    path: str | None = None
    ordered: bool = True
    machine_made: tuple[str, ...] | bool = True
    """Kumiko is a detector, so a file is a machine's work unless it says otherwise."""


def recognises(file: FileSummary) -> bool:
    return {"filename", "size", "panels"} <= file.keys


def _entry(file: Address, page: _Page) -> LabelledImage:
    return LabelledImage(
        file,
        slashed(page.filename),
        [Shape("panel", sized_box(*box), order if page.ordered else None) for order, box in enumerate(page.panels)],
        page.size,
        places=(relative(file, page.path),) if page.path else (),
        book=page.book,
        likely_book=posixpath.splitext(file.file_name)[0],
        direction=direction_of(page.numbering),
        finished=True,
        annotated=("panel",),
        machine_made=page.machine_made or False,
    )


@each_file
def read(file: Address) -> Reading:
    pages = json_of(file, list[_Page] | _Page)  # type: ignore[arg-type,var-annotated]
    return Reading([_entry(file, page) for page in (pages if isinstance(pages, list) else [pages])])


def _record(page: Page, root: str) -> dict[str, object]:
    ordered = page.in_reading_order("panel")
    return {
        "filename": image_name(page, root),
        "size": [page.width, page.height],
        "numbering": page.direction,
        "panels": [as_sized(region.box) for region in ordered or page.labelled("panel")],
        **own_fields(page),
        "ordered": ordered is not None,
        "machine_made": sorted(page.machine_labels & {"panel", ORDER}),
    }


def write(export: Export) -> Written:
    pages = whole_images(export.pages)
    root = image_root(pages)
    known = [page for page in pages if "panel" in page.annotated]
    if not known:
        raise UserError("Kumiko's format holds panels alone, and no page is labelled for them. Choose another --to.")
    remarks = remarks_on_root(root)
    if len(known) < len(pages):
        remarks.append(f"Left out {counted(len(pages) - len(known), 'page')} not labelled for panel.")
    return Written(json_bytes([_record(page, root) for page in known]), remarks)
