"""Books laid out as a Manga109 release, which stands in for the real one: two pages a spread, the right one first."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from lxml import etree
from lxml.builder import E

from komatrain.datasets.io.images import as_rgb, encode, load_page, resized
from komatrain.files import write_file
from komatrain.geometry import on_picture
from komatrain.pages import Page, read_pages

PAGE_SIZE = (827, 1170)
_ELEMENTS = {"panel": "frame", "text": "text"}


def _spread(index: int, right: Page, left: Page, images: Path) -> etree._Element:
    halves = [resized(as_rgb(load_page(page)), *PAGE_SIZE) for page in (left, right)]
    write_file(images / f"{index:03d}.jpg", encode(np.hstack(halves), ".jpg"))
    spread = E.page(index=str(index), width=str(2 * PAGE_SIZE[0]), height=str(PAGE_SIZE[1]))
    for page, offset in ((right, PAGE_SIZE[0]), (left, 0)):
        for region in page.regions:
            box = on_picture(np.array(region.box), page, PAGE_SIZE) + (offset, 0, offset, 0)
            sides = {name: str(round(side)) for name, side in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)}
            spread.append(E(_ELEMENTS[region.label], id=f"{index:04x}{len(spread):04x}", **sides))
    return spread


def write_release(folder: Path, books: Sequence[Path], copies: int) -> None:
    """A copy of a book is called `BOOK_N`, and links to the first one's images."""
    titles = []
    for book in books:
        pages, images = read_pages(book), folder / "images" / book.stem
        pairs = zip(pages[::2], pages[1::2], strict=True)
        root = E.book(E.characters(), E.pages(*(_spread(n, *pair, images) for n, pair in enumerate(pairs))))
        for number in range(copies):
            titles.append(title := f"{book.stem}_{number}" if number else book.stem)
            root.set("title", title)
            write_file(folder / "annotations" / f"{title}.xml", etree.tostring(root, pretty_print=True))
            if number:
                shutil.copytree(images, images.with_name(title), copy_function=os.link)
    write_file(folder / "books.txt", "\n".join(titles) + "\n")
