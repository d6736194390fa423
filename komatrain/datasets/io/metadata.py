"""What a book says of its own pages: an EPUB's spine, an ACBF file's images, and the direction in a ComicInfo.xml."""

import os
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from lxml import etree

from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import Address
from komatrain.datasets.io.xml_parsing import parsed_xml
from komatrain.errors import UserError
from komatrain.pages import Direction

EPUB_INDEX = "/META-INF/container.xml"
_COMIC_INFO: dict[str, Direction] = {"yesandrighttoleft": "rtl", "no": "ltr"}  # "Yes" is manga in either direction
_DIRECTIONS: dict[str | None, Direction] = {"rtl": "rtl", "ltr": "ltr"}
_PICTURES = ("{*}img", "{*}image")
_LINKS = ("src", "{http://www.w3.org/1999/xlink}href", "xlink:href", "href")


def _xml(file: Address, recover: bool = False) -> etree._Element:
    try:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, recover=recover)
        root = etree.fromstring(file.read_bytes(), parser)
    except (etree.XMLSyntaxError, OSError) as error:
        raise UserError(f"{file} can't be read: {error}. Mend it, or replace the book.") from None
    if root is None:
        raise UserError(f"{file} isn't XML. If the book is locked by DRM, get a copy without.")
    return root


def comic_info_direction(file: Address) -> Direction | None:
    if os.path.exists(file.path) and not file.file_size():
        return None
    return _COMIC_INFO.get((_xml(file).findtext("{*}Manga") or "").strip().lower())


def is_acbf(file: Address) -> bool:
    return file.file_name.lower().endswith(".acbf")


def read_acbf(file: Address) -> tuple[list[Address], Direction | None]:
    """The pages that it holds inside itself, from the cover on, and the direction that it states."""
    root = parsed_xml(file.read_bytes(), file)
    links = dict.fromkeys(image.get("href", "") for image in root.iter("{*}image"))
    pages = [embedded_image(file, link[1:]) for link in links if link.startswith("#")]
    return pages, _DIRECTIONS.get((root.findtext(".//{*}reading-direction") or "").strip().lower())


def embedded_image(acbf: Address, name: str) -> Address:
    return acbf._replace(member=name if acbf.member is None else f"{acbf.member}/{name}")


@dataclass
class Spine:
    direction: Direction | None
    pages: list[Address | UserError] = field(default_factory=list)
    text_only: list[Address] = field(default_factory=list)


def _linked(file: Address, link: str) -> Address | UserError:
    if link.startswith(("/", "\\")) or ":" in link.partition("/")[0]:
        return UserError(f"{file} shows a picture that is no file of the book: {link[:40]}. Convert it to CBZ.")
    return relative(file, unquote(urlsplit(link).path))


def _add_document(spine: Spine, document: Address) -> None:
    root = _xml(document, recover=True)  # XHTML often has entities such as &nbsp;
    links = dict.fromkeys(link for element in root.iter(*_PICTURES) for name in _LINKS if (link := element.get(name)))
    body = root.find("{*}body")
    if links:
        spine.pages += [_linked(document, link) for link in links]
    elif body is not None and "".join(map(str, body.itertext())).strip():
        spine.text_only.append(document)
    else:
        raise UserError(f"{document} has no <img> or <image>. If it shows a page, convert the book to CBZ.")


def read_spine(index: Address) -> Spine:
    """The pictures of an EPUB in reading order, given its META-INF/container.xml."""
    stated = _xml(index).find(".//{*}rootfile[@full-path]")
    if stated is None:
        raise UserError(f"{index} names no package file. Mend it, or replace the book.")
    package_file = relative(index, f"../{unquote(stated.get('full-path', ''))}")
    package = _xml(package_file)
    items = {item.get("id"): item for item in package.iterfind("{*}manifest/{*}item")}
    order = package.find("{*}spine")
    if order is None:
        raise UserError(f"{package_file} has no spine. Mend it, or replace the book.")
    spine = Spine(_DIRECTIONS.get(order.get("page-progression-direction")))
    for reference in order.iterfind("{*}itemref"):
        try:
            if (item := items.get(reference.get("idref"))) is None:
                raise UserError(f"{package_file} has no item {reference.get('idref')!r}, which its spine names.")
            file = _linked(package_file, item.get("href", ""))
            media_type = item.get("media-type", "")
            if isinstance(file, UserError) or (media_type.startswith("image/") and media_type != "image/svg+xml"):
                spine.pages.append(file)
            else:
                _add_document(spine, file)
        except UserError as error:
            spine.pages.append(error)
    if not spine.pages:
        raise UserError(f"{package_file} shows no pictures. Only an EPUB whose pages are images can be read.")
    return spine
