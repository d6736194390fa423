"""What the writers share. Other tools know nothing of windows, so they get whole images."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import xxhash
from msgspec.structs import replace

from komatrain.datasets.io.folders import folder_of
from komatrain.datasets.io.images import address_of
from komatrain.pages import Box, Page

Writer = Callable[[Sequence[Page], Path, bool], None]
"""Takes pages, the output path, and whether it may be overwritten."""


def whole_images(pages: Sequence[Page]) -> list[Page]:
    """The two pages of a spread become one again, with the reading order running on."""
    images: dict[object, Page] = {}
    for page in pages:
        key = (page.book, page.image, page.member) if page.image else page.name
        if (first := images.get(key)) is None:
            images[key] = replace(page, window=None)
            continue
        later = [
            r if r.order is None else replace(r, order=r.order + len(first.labelled(r.label))) for r in page.regions
        ]
        known = tuple(label for label in first.annotated if label in page.annotated)
        images[key] = replace(first, regions=(*first.regions, *later), annotated=known)
    return list(images.values())


def image_root(pages: Sequence[Page]) -> str:
    """The deepest folder that holds all the images."""
    folders = {folder_of(address_of(page)) for page in pages if page.image}
    return Path(os.path.commonpath(list(folders))).as_posix() if folders else ""


def image_name(page: Page, root: str) -> str:
    if page.image is None:
        return f"{page.book}/{page.page:04d}.jpg"
    return address_of(page).virtual_path.removeprefix(root.rstrip("/") + "/")


def as_sized(box: Box) -> list[float]:
    return [round(value, 4) for value in (box[0], box[1], box[2] - box[0], box[3] - box[1])]


def boxes_digest(boxes: Sequence[tuple[str, Box]]) -> str:
    """Stays the same through a labelling tool, unless someone moves, adds, deletes or relabels a box."""
    return xxhash.xxh3_64_hexdigest(repr(sorted((name, [f"{v:.2f}" for v in box]) for name, box in boxes)).encode())
