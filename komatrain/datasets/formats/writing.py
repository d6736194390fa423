"""What the writers share. A writer gives bytes or named files, and touches no disk."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path

import msgspec
from msgspec.structs import replace

from komatrain.datasets.formats.shapes import Polygon, box_around
from komatrain.datasets.io.folders import folder_of
from komatrain.datasets.io.images import address_of
from komatrain.errors import UserError, counted
from komatrain.labels import Label, in_usual_order
from komatrain.outputs import OutputFolder
from komatrain.pages import Box, Page, Region

NamedFiles = Iterable[tuple[str, bytes]]


@dataclass(frozen=True)
class Export:
    """What a writer is given."""

    pages: Sequence[Page]
    out: Path
    """Where the result will be, for the paths in it that are relative."""
    splits: Sequence[str | None]
    """Each page's split. A page with None is in none."""
    source_labels: Sequence[Label]
    """All that the source has, even where only some are exported, so that a label always gets the same id."""

    def file_names(self) -> dict[str, str]:
        """For each book, a name that is legal everywhere and that no other book has."""
        folder = OutputFolder(self.out)
        return {page.book: folder.name_for(page.book) for page in self.pages}


@dataclass(frozen=True)
class Written:
    """What a writer gives."""

    content: bytes | NamedFiles
    """One file, or a folder's files by their paths inside it."""
    remarks: Sequence[str] = ()
    """For the user: what was left out, and what to do next."""


Writer = Callable[[Export], Written]


def labels_of(pages: Sequence[Page]) -> tuple[Label, ...]:
    return in_usual_order(label for page in pages for label in page.labels)


def trainable_labels(pages: Sequence[Page]) -> tuple[Label, ...]:
    """Those that are complete on some page."""
    return in_usual_order(label for page in pages for label in page.annotated)


def is_complete(page: Page, labels: Sequence[Label]) -> bool:
    """A trainer takes a page without a box of some class to have none, so it may be given only such pages."""
    return all(label in page.annotated for label in labels)


def remarks_on_unknown_labels(pages: Sequence[Page], fate: str) -> list[str]:
    """For a format that has no way to call a label unknown. `fate` is what becomes of the pages and boxes."""
    labels, remarks = trainable_labels(pages), []
    if never := [label for label in labels_of(pages) if label not in labels]:
        remarks.append(f"No page is complete for {', '.join(never)}, so those boxes are {fate}.")
    if partial := [page for page in pages if not is_complete(page, labels)]:
        lacking = [label for label in labels if any(label not in page.annotated for page in partial)]
        remarks.append(
            f"{counted(len(partial), 'page')} of {len(pages):,} {fate}: not labelled for {' or '.join(lacking)}, "
            "which would train as background. Choose fewer labels with --label to keep more pages."
        )
    return remarks


def _fill_their_image(pages: Sequence[Page]) -> bool:
    windows = [page.bounds for page in pages]
    xs = sorted({0, pages[0].width, *(x for window in windows for x in window[::2])})
    ys = sorted({0, pages[0].height, *(y for window in windows for y in window[1::2])})
    return all(
        any(x0 <= left and right <= x1 and y0 <= top and bottom <= y1 for x0, y0, x1, y1 in windows)
        for (left, right), (top, bottom) in product(pairwise(xs), pairwise(ys))
    )


def _rejoined(parts: Sequence[Page]) -> Page:
    if len(parts) == 1 and parts[0].window is None:
        return parts[0]
    regions: list[Region] = []
    for part in parts:
        first_order = {label: sum(region.label == label for region in regions) for label in part.labels}
        for region in part.regions:
            order = None if region.order is None else region.order + first_order[region.label]
            regions.append(replace(region, order=order, panel=None))
    known = [label for label in parts[0].annotated if all(label in part.annotated for part in parts)]
    whole = replace(
        parts[0], window=None, regions=tuple(regions), annotated=tuple(known) if _fill_their_image(parts) else ()
    )
    return whole.marked_machine_made(label for part in parts for label in part.machine_labels)


def whole_images(pages: Sequence[Page]) -> list[Page]:
    """Other tools know nothing of windows, so the pages of a spread become one again, with the order running on.

    A label is complete only if it is so on all of the image, and machine-made if it is so on any of it.
    """
    images: dict[object, list[Page]] = {}
    for page in pages:
        images.setdefault((page.book, page.image, page.member) if page.image else page.name, []).append(page)
    return [_rejoined(sorted(parts, key=lambda page: page.page)) for parts in images.values()]


def in_order(page: Page, label: Label, format_name: str) -> list[Region]:
    """None of a label that isn't complete, since a reader takes the ones that are there for all."""
    if label not in page.annotated:
        return []
    if page.in_reading_order(label) is None and len(page.labelled(label)) > 1:
        raise UserError(
            f"{format_name} lists regions in reading order, and page {page.name} has none for its {label} boxes. "
            "Add one with `komatrain predict --model order`."
        )
    return page.in_reading_order(label) or page.labelled(label)


def image_root(pages: Sequence[Page]) -> str:
    """The deepest folder that holds all the images."""
    folders = {folder_of(address_of(page)) for page in pages if page.image}
    return Path(os.path.commonpath(list(folders))).as_posix() if folders else ""


def remarks_on_root(root: str) -> list[str]:
    return [f"Image names are relative to {root}."] if root else []


def image_name(page: Page, root: str) -> str:
    if page.image is None:
        return f"{page.book}/{page.page:04d}.jpg"
    return address_of(page).virtual_path.removeprefix(root.rstrip("/") + "/")


def own_fields(page: Page) -> dict[str, str]:
    """What komatrain adds to an image's entry, so that it can read its own file back whole."""
    fields = {"book": page.book, "direction": page.direction, "path": page.image and address_of(page).virtual_path}
    return {name: value for name, value in fields.items() if value}


def as_sized(box: Box) -> list[float]:
    return [round(value, 4) for value in (box[0], box[1], box[2] - box[0], box[3] - box[1])]


def outline_of(region: Region, tolerance: float = 1.0) -> Polygon | None:
    """The polygon, if a format can hold it in place of the box. Training is on boxes, so the box mustn't change."""
    if not region.polygon or len(region.polygon) < 3:
        return None
    apart = max(abs(a - b) for a, b in zip(box_around(region.polygon), region.box, strict=True))
    return region.polygon if apart <= tolerance else None


def json_bytes(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def xml_text(text: str) -> str:
    """Without the control characters that XML can't hold."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text)
