"""The Advanced Comic Book Format. Its frames and text areas are listed in reading order."""

import os
import posixpath
import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from lxml import etree
from lxml.builder import ElementMaker

from komatrain.datasets.corpus.licences import stated
from komatrain.datasets.formats.marks import machine_mark, still_machine_made
from komatrain.datasets.formats.reading import (
    Element,
    FileSummary,
    LabelledImage,
    Reading,
    direction_of,
    each_file,
    slashed,
    xml_of,
)
from komatrain.datasets.formats.shapes import Shape, as_points, corners_of, numbers_in, outlined
from komatrain.datasets.formats.writing import (
    Export,
    Written,
    image_name,
    in_order,
    labels_of,
    outline_of,
    whole_images,
    xml_text,
)
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address, address_of
from komatrain.datasets.io.metadata import embedded_image
from komatrain.errors import UserError, counted
from komatrain.pages import Page, Region

NAMESPACE = "http://www.acbf.info/xml/acbf/1.1"
_LABELS = ("panel", "text")
_LANGUAGE = "und"
_MARK_LINE = "Machine-made on {image}: {mark}"
"""A line of the document's history, since the schema has no other place for a `machine_mark`."""
_make = ElementMaker(namespace=NAMESPACE, nsmap={None: NAMESPACE})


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


def _text_layer(page: Element, language: str | None) -> Element | None:
    return next((layer for layer in page.findall(_path("text-layer")) if layer.get("lang") == language), None)


def _shape(name: str, element: Element, order: int) -> Shape:
    shape = outlined(name, as_points(numbers_in(str(element.attrib["points"]))))
    shape.order = order
    if shape.polygon and set(shape.polygon) == set(corners_of(shape.box)):
        shape.polygon = None  # the only way that ACBF has to write a box
    lines = (re.sub(r"[ \t\r\n]+", " ", str(line.xpath("string()"))).strip() for line in element.findall(_path("p")))
    shape.words = "\n".join(lines).strip() or None
    return shape


def _shapes(page: Element, language: str | None) -> list[Shape]:
    layer = _text_layer(page, language)
    areas = [] if layer is None else layer.findall(_path("text-area"))
    found = {
        "panel": page.findall(_path("frame")),
        "text": [area for area in areas if area.get("type", "").lower() != "sound"],
        "sfx": [area for area in areas if area.get("type", "").lower() == "sound"],
    }
    return [_shape(name, element, order) for name, elements in found.items() for order, element in enumerate(elements)]


def _image_of(file: Address, href: str) -> tuple[str, tuple[Address, ...]]:
    """The image's name, and its place unless that is beside the file."""
    if href.startswith("#"):
        return href[1:], (embedded_image(file, href[1:]),)
    if match := re.fullmatch(r"zip:(.+?)!/(.+)", href):
        archive = relative(file, match[1])
        member = match[2] if archive.member is None else f"{archive.member}/{match[2]}"
        return match[2], (archive._replace(member=member),)
    return href, ()


def _entry(file: Address, page: Element, language: str | None, history: Sequence[str]) -> LabelledImage:
    if (image := page.find(_path("image"))) is None:
        raise KeyError(f"<image> in the <page> on line {page.sourceline}")
    href = slashed(str(image.attrib["href"]))
    name, places = _image_of(file, href)
    entry = LabelledImage(file, name, _shapes(page, language), places=places)
    # A page without frames or a text layer may just not have been done yet.
    done = {"panel": page.find(_path("frame")), "text": _text_layer(page, language)}
    if known := tuple(label for label, element in done.items() if element is not None):
        entry.annotated = known
        entry.finished = True
    opening = _MARK_LINE.format(image=href, mark="")
    mark = " ".join(line.removeprefix(opening) for line in history if line.startswith(opening))
    entry.machine_made = still_machine_made(mark, entry.shapes) or False
    return entry


@each_file
def read(file: Address) -> Reading:
    root = xml_of(file, keep_spaces=True)
    if root.find(_path("body")) is None:
        raise KeyError("<body>")
    language = _printed_language(root)
    info = _path("meta-data", "book-info")
    titles = sorted(
        root.findall(f"{info}/{_path('book-title')}"), key=lambda title: title.get("lang") not in (language, None)
    )
    direction = direction_of(root.findtext(f"{info}/{_path('reading-direction')}"))
    history = [line.text or "" for line in root.findall(_path("meta-data", "document-info", "history", "p"))]
    entries = [_entry(file, page, language, history) for page in root.findall(_path("body", "page"))]
    for number, entry in enumerate(entries):
        entry.book = (titles and (titles[0].text or "").strip()) or posixpath.splitext(file.file_name)[0]
        entry.number = number
        entry.direction = direction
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
    return " ".join(f"{round(x)},{round(y)}" for x, y in outline_of(region) or corners_of(region.box))


def _href(page: Page, folder: Path) -> str:
    href = os.path.relpath(address_of(page).virtual_path, folder.resolve()) if page.image else image_name(page, "")
    href = xml_text(href.replace(os.sep, "/"))
    return f"./{href}" if href.startswith("#") else href


def _text_area(region: Region) -> Element:
    lines = xml_text(region.words or "").split("\n")
    return _make("text-area", *map(_make.p, lines), points=_points(region))


def _page_element(page: Page, href: str) -> Element:
    element = _make.page(_make.image(href=href))
    if "text" in page.annotated:
        element.append(_make("text-layer", *map(_text_area, in_order(page, "text", "ACBF")), lang=_LANGUAGE))
    element.extend(_make.frame(points=_points(region)) for region in in_order(page, "panel", "ACBF"))
    return element


def _meta_data(first: Page, cover: str, history: Sequence[str]) -> Element:
    today = date.today().isoformat()
    book = _make(
        "book-info",
        _make.author(_make.nickname("unknown")),
        _make("book-title", xml_text(first.book)),
        _make.genre("other"),
        _make.annotation(_make.p()),
        _make.coverpage(_make.image(href=cover)),
        _make.languages(_make("text-layer", lang=_LANGUAGE, show="false")),
    )
    if first.direction == "rtl":
        book.append(_make("reading-direction", "RTL"))  # from ACBF 1.2; 1.1 has only left to right
    published = _make("publish-info", _make.publisher(), _make("publish-date", today, value=today))
    made = _make("document-info", _make.author(_make.nickname("komatrain")), _make("creation-date", today, value=today))
    if history:
        made.append(_make.history(*map(_make.p, history)))
    return _make("meta-data", book, published, made)


def _document(pages: Sequence[Page], folder: Path) -> bytes:
    body, history = _make.body(), []
    for page in pages:
        href = _href(page, folder)
        element = _page_element(page, href)
        body.append(element)
        if mark := machine_mark(page, _shapes(element, _LANGUAGE)):
            history.append(_MARK_LINE.format(image=href, mark=mark))
    document = _make.ACBF(_meta_data(pages[0], _href(pages[0], folder), history), body)
    return etree.tostring(document, encoding="utf-8", xml_declaration=True, pretty_print=True)


def _remarks(pages: Sequence[Page]) -> list[str]:
    remarks = []
    if others := [label for label in labels_of(pages) if label not in _LABELS]:
        remarks.append(f"Left out {', '.join(others)}: ACBF holds panels and text alone.")
    partial = [r for page in pages for r in page.regions if r.label in _LABELS and r.label not in page.annotated]
    if partial:
        remarks.append(f"Left out {counted(len(partial), 'region')} whose label isn't complete on its page.")
    return remarks


def write(export: Export) -> Written:
    """One book goes to a file that ends in .acbf; otherwise `out` is a folder with a file for each."""
    pages = whole_images(export.pages)
    books: dict[str, list[Page]] = {}
    for page in pages:
        books.setdefault(page.book, []).append(page)
    if export.out.suffix.lower() == ".acbf":
        if len(books) != 1:
            raise UserError(f"An ACBF file holds one book, and these pages have {len(books)}. Give --out a folder.")
        return Written(_document(pages, export.out.parent), _remarks(pages))
    names = export.file_names()
    files = [(f"{names[book]}.acbf", _document(own, export.out)) for book, own in books.items()]
    return Written(files, _remarks(pages))
