"""mokuro's output, which holds comic-text-detector's boxes: a `.mokuro` volume, or a JSON file a page."""

import posixpath
from collections.abc import Iterator, Sequence

from msgspec import Raw, Struct

from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Reading,
    each_file,
    each_page,
    errors_named_after,
    json_of,
    slashed,
)
from komatrain.datasets.formats.shapes import Shape
from komatrain.datasets.io.folders import Listing, book_name, folder_of, relative
from komatrain.datasets.io.images import Address
from komatrain.pages import Box


class _Block(Struct):
    box: Box
    lines: list[str] = []


class _Page(Struct):
    img_width: float
    img_height: float
    blocks: list[_Block]
    img_path: str | None = None


class _Volume(Struct):
    pages: list[_Page]
    volume: str | None = None


def recognises(file: FileSummary) -> bool:
    return (
        {"img_width", "blocks"} <= file.keys or file.name.endswith(".mokuro") or {"volume_uuid", "pages"} <= file.keys
    )


def _entry(file: Address, page: _Page, name: str, volume: str) -> LabelledImage:
    """The order of the blocks is the detector's guess, not a label."""
    return LabelledImage(
        file,
        slashed(name),
        [Shape("text", block.box, words="\n".join(block.lines) or None) for block in page.blocks],
        (page.img_width, page.img_height),
        likely_book=volume,
        direction="rtl",
        finished=True,
        annotated=("text",),
        machine_made=True,
    )


@each_file
def _volumes(file: Address) -> Reading:
    volume = json_of(file, _Volume)
    stem = posixpath.splitext(file.file_name)[0]
    entries = [_entry(file, page, page.img_path or "", volume.volume or stem) for page in volume.pages]
    for entry in entries:
        entry.places = (relative(file, f"{stem}/{entry.image}"),)
    return Reading(entries)


@each_page
def _pages(file: Address) -> LabelledImage:
    """The image's suffix isn't recorded. Where it isn't .jpg, the image is found by the rest of its name."""
    page = json_of(file, _Page)
    return _entry(
        file, page, page.img_path or f"{posixpath.splitext(file.file_name)[0]}.jpg", book_name(folder_of(file))
    )


def _is_volume(file: Address) -> bool:
    with errors_named_after(file):
        return "pages" in json_of(file, dict[str, Raw])


def read(files: Sequence[Address], listing: Listing) -> Iterator[Reading]:
    volumes = [file for file in files if _is_volume(file)]
    # mokuro leaves its per-page files in `_ocr` beside the volume that it made of them.
    return iter(_volumes(volumes, listing) if volumes else _pages(files, listing))
