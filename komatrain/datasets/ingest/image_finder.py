"""Which image file a label means. When in doubt it finds none: another book's `001.jpg` is worse."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from komatrain.datasets.formats.reading import LabelledImage
from komatrain.datasets.io.folders import Listing, exists, is_image, relative, telling_folders
from komatrain.datasets.io.images import Address
from komatrain.errors import UserError, first_few


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores が as two characters


def original_names(name: str, from_cvat: bool = False) -> list[str]:
    """The name, then what it was before a labelling tool renamed it."""
    names = [
        name,
        re.sub(r"^[0-9a-f]{8}(-|__)", "", name),  # Label Studio
        re.sub(r"_(jpe?g|png|webp|tiff?)\.rf\.\w+\.\w+$", r".\1", name),  # Roboflow
        re.sub(r"_\d+(\.\w+)$", r"\1", name) if from_cvat else name,
    ]
    return list(dict.fromkeys(names))


def _folders(path: str) -> tuple[str, ...]:
    return telling_folders(_plain(path.rpartition("/")[0]))


class ImageFinder:
    def __init__(self, listing: Listing, told: bool, from_cvat: bool = False) -> None:
        """`told`: the user named this folder, so it comes before wherever the labels point."""
        self.listing, self.told, self.from_cvat = listing, told, from_cvat

    @cached_property
    def _by_stem(self) -> dict[str, list[Address]]:
        index = defaultdict(list)
        for image in self.listing.images:
            index[_plain(posixpath.splitext(image.file_name)[0])].append(image)
        return index

    @cached_property
    def _books(self) -> set[str]:
        return {folder for image in self.listing.images for folder in _folders(image.virtual_path)}

    def _stated(self, entry: LabelledImage) -> Address | None:
        for place in entry.places:
            if exists(place):
                return place
        near = (relative(entry.file, folder + entry.image) for folder in ("", "images/", "../images/"))
        return next((place for place in near if is_image(place) and exists(place)), None)

    def _fitting(self, entry: LabelledImage, name: str) -> list[Address]:
        claimed = _folders(entry.image)
        if not claimed and (book := _plain(entry.book or entry.likely_book or "")) in self._books:
            claimed = (book,)
        ranked: dict[tuple[int, bool], list[Address]] = defaultdict(list)
        for image in self._by_stem.get(_plain(posixpath.splitext(name)[0]), []):
            own = _folders(image.virtual_path)
            shared = len(posixpath.commonprefix([own[::-1], claimed[::-1]])) + bool(claimed and claimed[-1] in own)  # type: ignore[type-var]
            if shared or not claimed or not _folders(self.listing.inner_path(image)):
                ranked[shared, _plain(image.file_name) == _plain(name)].append(image)
        return ranked[max(ranked)] if ranked else []

    def find(self, entry: LabelledImage) -> Address | None:
        stated = self._stated(entry)
        if stated and (not self.told or self.listing.holds(stated) or isinstance(stated.member, int)):
            return stated
        for name in original_names(posixpath.basename(entry.image), self.from_cvat):
            fitting = self._fitting(entry, name)
            if len(fitting) > 1:
                raise UserError(
                    f"{entry.file} labels {entry.image}, which could be any of {first_few(fitting, 3)}. "
                    "Point --images at that book's own folder."
                )
            if fitting:
                return fitting[0]
        return None

    def find_all(self, entries: Sequence[LabelledImage]) -> list[Address | None]:
        """None only for a page that is geometry alone."""
        found = [self.find(entry) if entry.image else None for entry in entries]
        if missing := [entry for entry, image in zip(entries, found, strict=True) if entry.image and image is None]:
            raise UserError(
                f"{len(missing)} of the {len(entries)} images weren't found: {first_few([e.image for e in missing])}. "
                f"Looked {'' if self.told else f'beside {missing[0].file} and '}under {self.listing.root}. "
                "Say where they are with --images DIR, or take the boxes alone with --no-images."
            )
        owners: dict[object, LabelledImage] = {}
        for entry, image in zip(entries, found, strict=True):
            if image and not entry.original and (other := owners.setdefault(image, entry)) is not entry:
                raise UserError(
                    f"{other.image} in {other.file} and {entry.image} in {entry.file} both lead to {image}. "
                    "Remove one, or put each book's images in a folder named after it."
                )
        return found
