"""Books laid out as a Manga109 release, which stands in for the real one: two pages a spread, the right one first."""

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from lxml import etree
from lxml.builder import E

from komatrain.datasets.io.images import as_rgb, encode, load_page, resized
from komatrain.files import write_file
from komatrain.geometry import on_picture
from komatrain.pages import Page, Region, read_pages

PAGE_SIZE = (827, 1170)
_ELEMENTS = {"panel": "frame", "text": "text"}


def _picture(right: Page, left: Page) -> bytes:
    return encode(np.hstack([resized(as_rgb(load_page(page)), *PAGE_SIZE) for page in (left, right)]), ".jpg")


def _element(region: Region, box: list[str], number: str) -> etree._Element:
    if region.label != "sfx":
        return E(_ELEMENTS[region.label], id=number, **dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)))
    x0, y0, x1, y1 = box
    corners = ((x0, y0), (x1, y0), (x1, y1), (x0, y1))
    points = {f"{axis}{n}": value for n, corner in enumerate(corners) for axis, value in zip("xy", corner, strict=True)}
    return E.onomatopoeia(region.words or "", id=number, **points)


def _spread(index: int, right: Page, left: Page) -> dict[str, etree._Element]:
    """The spread as each set of annotations has it."""
    size = {"index": str(index), "width": str(2 * PAGE_SIZE[0]), "height": str(PAGE_SIZE[1])}
    labels, sounds, dialogue = (E.page(**size) for _ in range(3))
    for page, offset in ((right, PAGE_SIZE[0]), (left, 0)):
        for region in page.regions:
            box = on_picture(np.array(region.box), page, PAGE_SIZE) + (offset, 0, offset, 0)
            number = f"{index:04x}{len(labels) + len(sounds):04x}"
            sides = [str(round(side)) for side in box]
            (sounds if region.label == "sfx" else labels).append(_element(region, sides, number))
            if region.label == "text":
                dialogue.append(E.speaker_to_text(id=f"d{number}", text_id=number, speaker_id="00000000"))
    return {"annotations": labels, "annotations_COO": sounds, "annotations_Manga109Dialog": dialogue}


def write_release(folder: Path, books: Sequence[Path], copies: int) -> None:
    """A copy of a book is called `BOOK_N`, and links to the first one's images.

    COO says that a page's sound effects are complete, so it has only the books whose pages all say so.
    """
    titles = []
    for book in books:
        pages = read_pages(book)
        images = folder / "images" / book.stem
        roots: dict[str, etree._Element] = defaultdict(lambda: E.book(E.characters(), E.pages()))
        for index, pair in enumerate(zip(pages[::2], pages[1::2], strict=True)):
            write_file(images / f"{index:03d}.jpg", _picture(*pair))
            for name, spread in _spread(index, *pair).items():
                roots[name][1].append(spread)
        if not all("sfx" in page.annotated for page in pages):
            del roots["annotations_COO"]
        for number in range(copies):
            titles.append(title := f"{book.stem}_{number}" if number else book.stem)
            for name, root in roots.items():
                root.set("title", title)
                write_file(folder / name / f"{title}.xml", etree.tostring(root, pretty_print=True, encoding="utf-8"))
            if number:
                shutil.copytree(images, images.with_name(title), copy_function=os.link)
    (folder / "annotations_COO").mkdir(exist_ok=True)
    write_file(folder / "books.txt", "\n".join(titles) + "\n")
