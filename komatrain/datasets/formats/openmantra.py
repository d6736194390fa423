"""The OpenMantra dataset, whose frames and texts are listed in reading order."""

from msgspec import Struct

from komatrain.datasets.corpus.licences import stated
from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Reading,
    each_file,
    json_of,
    text_of,
)
from komatrain.datasets.formats.shapes import Shape, sized_box
from komatrain.datasets.io.folders import exists, relative
from komatrain.datasets.io.images import Address

CREDIT = "OpenMantra: Hinami, Ishiwatari, Yasuda and Matsui, AAAI 2021; and the authors of the books."


class _Box(Struct):
    x: float
    y: float
    w: float
    h: float
    text_ja: str | None = None


class _Page(Struct):
    image_paths: dict[str, str]
    frame: list[_Box] = []
    text: list[_Box] = []


class _Book(Struct):
    book_title: str
    pages: list[_Page]


def recognises(file: FileSummary) -> bool:
    return {"book_title", "pages"} <= file.keys


@each_file
def read(file: Address) -> Reading:
    entries = []
    for book in json_of(file, list[_Book]):
        for number, page in enumerate(book.pages):
            shapes = [
                Shape(label, sized_box(box.x, box.y, box.w, box.h), order, words=box.text_ja or None)
                for label, boxes in (("panel", page.frame), ("text", page.text))
                for order, box in enumerate(boxes)
            ]
            entry = LabelledImage(
                file,
                page.image_paths["ja"],
                shapes,
                book=book.book_title,
                number=number,
                direction="rtl",
                finished=True,
                annotated=("panel", "text"),
            )
            entries.append(entry)
    terms = relative(file, "LICENSE.md")
    return Reading(
        entries, licence=stated(text_of(terms).strip().partition("\n")[0] if exists(terms) else None), credit=CREDIT
    )
