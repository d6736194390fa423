"""Inkwell-style `panels.json`: a book's panel boxes, their order, and whether each page is approved."""

from msgspec import Struct

from komatrain.datasets.corpus.corpus import Note
from komatrain.datasets.corpus.licences import stated
from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Reading,
    direction_of,
    each_file,
    json_of,
    slashed,
)
from komatrain.datasets.formats.shapes import Shape
from komatrain.datasets.io.images import Address
from komatrain.pages import Box


class _Panel(Struct):
    box: Box
    order: int | None = None


class _Page(Struct):
    image: str
    panels: list[_Panel]
    approved: bool = False
    width: float | None = None
    height: float | None = None


class _Book(Struct):
    pages: list[_Page]
    book: str | None = None
    direction: str | None = None
    licence: str | None = None


def recognises(file: FileSummary) -> bool:
    return file.name.endswith("panels.json") and file.root == "object" and "pages" in file.keys


@each_file
def read(file: Address) -> Reading:
    book = json_of(file, _Book)
    reading = Reading([], licence=stated(book.licence))
    for number, page in enumerate(book.pages):
        if not page.approved:
            reading.notes.append(Note("unapproved page skipped", page.image))
            continue
        entry = LabelledImage(
            file,
            slashed(page.image),
            [Shape("panel", panel.box, panel.order) for panel in page.panels],
            (page.width, page.height) if page.width and page.height else None,
            book=book.book,
            number=number,
            direction=direction_of(book.direction),
            finished=True,
            annotated=("panel",),
        )
        reading.entries.append(entry)
    return reading
