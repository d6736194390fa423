"""The Advanced Comic Book Format. Its frames and text areas are listed in reading order."""

import os
import posixpath
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from lxml import etree
from lxml.builder import ElementMaker

from komatrain.datasets.corpus.licences import stated
from komatrain.datasets.formats.reading import (
    Element,
    FileSummary,
    LabelledImage,
    Reading,
    Shape,
    box_around,
    each_file,
    numbers_in,
    slashed,
    xml_of,
)
from komatrain.datasets.formats.writing import image_name, whole_images
from komatrain.datasets.io.images import Address, address_of
from komatrain.errors import UserError
from komatrain.files import OutputFolder, write_file
from komatrain.labels import Label
from komatrain.pages import Page, Region

NAMESPACE = "http://www.acbf.info/xml/acbf/1.1"


def recognises(file: FileSummary) -> bool:
    return file.root == "ACBF"


def _path(*tags: str) -> str:
    return "/".join(f"{{*}}{tag}" for tag in tags)


def _printed_language(root: Element) -> str | None:
    """The language of the lettering in the images: its layer isn't drawn over them. The others are translations."""
    layers = root.findall(_path("meta-data", "book-info", "languages", "text-layer"))
    layers = [layer for layer in layers if layer.get("show", "").lower() == "false"] or layers
    used = [layer.get("lang") for layer in root.findall(_path("body", "page", "text-layer"))]
    return next((layer.get("lang") for layer in layers if layer.get("lang") in used), used[0] if used else None)


def _entry(file: Address, page: Element, language: str | None) -> LabelledImage:
    name = slashed(str(page.findall(_path("image"))[0].attrib["href"]))
    layers = [layer for layer in page.findall(_path("text-layer")) if layer.get("lang") == language][:1]
    areas = [area for layer in layers for area in layer.findall(_path("text-area"))]
    found: dict[Label, list[Element]] = {
        "panel": page.findall(_path("frame")),
        "text": areas,
    }
    shapes = [
        Shape(label, box_around(numbers_in(str(element.attrib["points"]))), order)
        for label, elements in found.items()
        for order, element in enumerate(elements)
    ]
    # A page without frames or a text layer may just not have been done yet.
    known = tuple(label for label, there in (("panel", found["panel"]), ("text", layers)) if there)
    return LabelledImage(file, name, shapes, finished=True if known else None, annotated=known or None)  # type: ignore[arg-type]


@each_file
def read(file: Address) -> Reading:
    root = xml_of(file)
    if root.find(_path("body")) is None:
        raise KeyError("<body>")
    language, info = _printed_language(root), _path("meta-data", "book-info")
    titles = sorted(
        root.findall(f"{info}/{_path('book-title')}"), key=lambda title: title.get("lang") not in (language, None)
    )
    direction = (root.findtext(f"{info}/{_path('reading-direction')}") or "").strip().lower()
    entries = [_entry(file, page, language) for page in root.findall(_path("body", "page"))]
    if any(entry.image.startswith("#") for entry in entries):
        raise ValueError("its images are embedded in it; save it as a CBZ with the images beside the XML")
    for number, entry in enumerate(entries):
        entry.book = ((titles and titles[0].text) or posixpath.splitext(file.file_name)[0]).strip()
        entry.number, entry.direction = number, "rtl" if direction == "rtl" else "ltr" if direction else None
    authors = [
        " ".join(name.text or "" for name in author if str(name.tag).endswith("name"))
        for author in root.findall(f"{info}/{_path('author')}")
    ]
    return Reading(
        entries,
        licence=stated(root.findtext(_path("meta-data", "publish-info", "license"))),
        credit=", ".join(authors) or None,
        label_version=root.findtext(_path("meta-data", "document-info", "version")),
        usual_direction="ltr",
    )


def _points(region: Region) -> str:
    x0, y0, x1, y1 = (round(value) for value in region.box)
    return f"{x0},{y0} {x1},{y0} {x1},{y1} {x0},{y1}"


def _document(pages: Sequence[Page], folder: Path) -> bytes:
    make = ElementMaker(namespace=NAMESPACE, nsmap={None: NAMESPACE})

    def image(page: Page) -> Element:
        href = os.path.relpath(address_of(page).virtual_path, folder.resolve()) if page.image else image_name(page, "")
        return make.image(href=href.replace(os.sep, "/"))

    def in_order(page: Page, label: Label) -> list[Region]:
        if page.in_reading_order(label) is None and len(page.labelled(label)) > 1:
            raise UserError(
                f"ACBF lists regions in reading order, and page {page.name} has none for its {label} boxes. "
                "Add one with `komatrain predict --model order`."
            )
        return page.in_reading_order(label) or page.labelled(label)

    body, today, author = make.body(), date.today().isoformat(), make.author(make.nickname("unknown"))
    for page in pages:
        areas = [make("text-area", make.p(), points=_points(region)) for region in in_order(page, "text")]
        layer = [make("text-layer", *areas, lang="und")] if "text" in page.annotated else []
        body.append(make.page(image(page), *layer, *(make.frame(points=_points(r)) for r in in_order(page, "panel"))))
    book = make(
        "book-info",
        author,
        make("book-title", pages[0].book),
        make.genre("other"),
        make.annotation(make.p()),
        make.coverpage(image(pages[0])),
        make.languages(make("text-layer", lang="und", show="false")),
    )
    if pages[0].direction == "rtl":
        book.append(make("reading-direction", "RTL"))  # from ACBF 1.2; 1.1 has only left to right
    published = make("publish-info", make.publisher(), make("publish-date", today, value=today))
    written = make("document-info", make.author(make.nickname("komatrain")), make("creation-date", today, value=today))
    document = make.ACBF(make("meta-data", book, published, written), body)
    return etree.tostring(document, encoding="utf-8", xml_declaration=True, pretty_print=True)


def write(pages: Sequence[Page], out: Path, overwrite: bool) -> None:
    """One book goes to a file that ends in .acbf; otherwise `out` is a folder with a file for each."""
    books: dict[str, list[Page]] = {}
    for page in whole_images(pages):
        books.setdefault(page.book, []).append(page)
    if out.suffix.lower() == ".acbf":
        if len(books) != 1:
            raise UserError(f"An ACBF file holds one book, and these pages have {len(books)}. Give --out a folder.")
        write_file(out, _document(whole_images(pages), out.parent))
        return
    folder = OutputFolder(out, overwrite)
    for book, document in {book: _document(own, out) for book, own in books.items()}.items():
        write_file(folder.file(f"{folder.name_for(book)}.acbf"), document)
