"""The JSON of KOReader's panelreader plugin, as pannello writes it: a book's panels in order, from 0 to 1.

The plugin looks for it beside the book, under the book's name, and finds a page by its place in the book.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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
from komatrain.datasets.formats.writing import Export, Written, image_name, in_order, json_bytes, whole_images
from komatrain.datasets.io.folders import Listing, book_name, folder_of, natural, relative
from komatrain.datasets.io.images import Address, address_of
from komatrain.datasets.io.kinds import BOOK_SUFFIXES
from komatrain.errors import UserError, counted
from komatrain.outputs import OutputFolder
from komatrain.pages import Page, Region

_ARCHIVES = (".cbz", ".cbr", ".cb7", ".cbt", ".zip")


class _Panel(Struct, frozen=True):
    x: float
    y: float
    w: float
    h: float


class _Page(Struct):
    page: int
    """From 1."""
    image: str
    panels: list[_Panel]


class _Book(Struct, kw_only=True):
    reading_direction: str
    total_pages: int = 0
    pages: list[_Page]


_WHOLE = [_Panel(0.0, 0.0, 1.0, 1.0)]
"""What a page gets where no panels were found, since the plugin stops at a page with none."""


def recognises(file: FileSummary) -> bool:
    return file.root == "object" and {"reading_direction", "pages"} <= file.keys


def _places(file: Address, name: str, page: _Page) -> tuple[Address, ...]:
    """The book lies beside the file, under the same name."""
    inside = [relative(file, f"{name}/{slashed(page.image)}")]
    if file.member is None:
        inside += [Address(relative(file, name + suffix).path, slashed(page.image)) for suffix in _ARCHIVES]
        inside.append(Address(relative(file, f"{name}.pdf").path, page.page - 1))
    return tuple(inside)


def _entry(file: Address, page: _Page, direction: str) -> LabelledImage:
    if page.page < 1:
        raise ValueError(f"{page.image} is page {page.page}, and pages count from 1")
    if not all(-0.5 < value < 1.5 for panel in page.panels for value in (panel.x, panel.y, panel.w, panel.h)):
        raise ValueError(f"the panels of page {page.page} aren't in fractions of it, from 0 to 1")
    name = posixpath.splitext(file.file_name)[0]
    panels = [] if page.panels == _WHOLE else page.panels
    return LabelledImage(
        file,
        slashed(page.image),
        [Shape("panel", sized_box(one.x, one.y, one.w, one.h), order) for order, one in enumerate(panels)],
        fractions=True,
        places=_places(file, name, page),
        book=name,
        number=page.page - 1,
        direction=direction_of(direction),
        finished=True,
        annotated=("panel",) if panels else (),
        machine_made=True,
    )


@each_file
def read(file: Address) -> Reading:
    book = json_of(file, _Book)
    return Reading([_entry(file, page, book.reading_direction) for page in book.pages], ["panel"])


def _archive_of(page: Page) -> str | None:
    """The innermost one. KOReader opens it as one book, whatever folders it has."""
    if page.image is None or page.member is None:
        return None
    outer, parts = Address(page.image).virtual_path, str(page.member).split("/")[:-1]
    depth = max((n for n, part in enumerate(parts, 1) if part.lower().endswith(BOOK_SUFFIXES)), default=0)
    return "/".join([outer, *parts[:depth]])


@dataclass(frozen=True)
class _Numbers:
    of_pages: Sequence[int]
    total: int
    doubt: str | None = None


def _images_beside(page: Page) -> list[str]:
    """All those of its archive or its folder, as MuPDF orders them for KOReader."""
    address, archive = address_of(page), _archive_of(page)
    listing = Listing(Path(address.path if archive else folder_of(address)), address.encoding, lambda _: None)
    if archive:
        paths = [image.virtual_path for image in listing.images if image.virtual_path.startswith(f"{archive}/")]
    else:
        paths = [image.virtual_path for image in listing.images if folder_of(image) == folder_of(address)]
    return sorted(paths, key=natural)


def _numbers(pages: Sequence[Page]) -> _Numbers:
    """Not the pages' own numbers: a spread has two of those, and a corpus may hold only some of a book."""
    if all(isinstance(page.member, int) for page in pages):
        numbers = [int(page.member or 0) + 1 for page in pages]
        return _Numbers(numbers, max(numbers))
    images = _images_beside(pages[0]) if all(page.image for page in pages) else []
    places = {image: number for number, image in enumerate(images, 1)}
    if not images or any(address_of(page).virtual_path not in places for page in pages):
        doubt = "its images aren't all in one archive or folder, so its pages are counted from 1 as they come"
        return _Numbers(range(1, len(pages) + 1), len(pages), doubt)
    numbers = [places[address_of(page).virtual_path] for page in pages]
    if images != sorted(images):
        return _Numbers(numbers, len(images), "its images' names sort in two ways, unlike 001.jpg, 002.jpg and so on")
    return _Numbers(numbers, len(images))


def _panel(region: Region, page: Page) -> _Panel:
    """Six places, since a strip may be 100,000 px long."""
    x0, y0, x1, y1 = region.crop or region.box
    sized = x0 / page.width, y0 / page.height, (x1 - x0) / page.width, (y1 - y0) / page.height
    return _Panel(*(round(value, 6) for value in sized))


def _book(name: str, pages: Sequence[Page], remarks: list[str]) -> bytes:
    numbers = _numbers(pages)
    if numbers.doubt:
        remarks.append(f"Check that {name}'s panels fall on the right pages: {numbers.doubt}.")
    direction = next((page.direction for page in pages if page.direction), None)
    if direction is None:
        remarks.append(f"Nothing says which way {name} reads, so it is written as ltr.")
    entries = []
    for number, page in sorted(zip(numbers.of_pages, pages, strict=True), key=lambda pair: pair[0]):
        panels = [_panel(region, page) for region in in_order(page, "panel", "panelreader")]
        image = f"{number:04d}.jpg" if isinstance(page.member, int) else posixpath.basename(image_name(page, ""))
        entries.append(_Page(number, image, panels or _WHOLE))
    return json_bytes(_Book(reading_direction=direction or "ltr", total_pages=numbers.total, pages=entries))


def write(export: Export) -> Written:
    """One book goes to a file that ends in .json; otherwise `out` is a folder with a file for each."""
    pages = whole_images(sorted(export.pages, key=lambda page: (natural(page.book), page.page)))
    if not any("panel" in page.annotated for page in pages):
        raise UserError(
            "panelreader's format holds panels alone, and no page is labelled for them. Choose another --to."
        )
    books: dict[str, list[Page]] = {}
    for page in pages:
        books.setdefault(_archive_of(page) or page.book, []).append(page)
    remarks = ["Put each file beside its book, under the book's own name: BOOK.json for BOOK.cbz."]
    if whole := sum("panel" not in page.annotated or not page.labelled("panel") for page in pages):
        remarks.append(f"{counted(whole, 'page')} with no known panels will be shown whole.")
    titles = {key: book_name(key) if _archive_of(own[0]) else key for key, own in books.items()}
    if export.out.suffix.lower() == ".json":
        if len(books) != 1:
            raise UserError(
                f"A panelreader file holds one book, and these pages have {len(books)}. Give --out a folder."
            )
        ((key, own),) = books.items()
        return Written(_book(titles[key], own, remarks), remarks)
    folder, files = OutputFolder(export.out), {}
    for key, own in books.items():
        title = titles[key]
        while f"{folder.name_for(title)}.json" in files:  # archives of one name, in two folders
            title += "_"
        files[f"{folder.name_for(title)}.json"] = _book(title, own, remarks)
    return Written(files.items(), remarks)
