"""Which image file a label means. When in doubt it finds none: another book's `001.jpg` is worse."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from komatrain.datasets.formats.reading import LabelledImage
from komatrain.datasets.ingest.suggestions import Suggestions
from komatrain.datasets.ingest.task_names import tag_of
from komatrain.datasets.io.folders import Listing, exists, is_image, relative, telling_folders
from komatrain.datasets.io.images import Address
from komatrain.errors import UserError, first_few
from komatrain.pages import image_path

_UPLOAD_FOLDERS = re.compile(r"(^|.*/)(upload|images)/\d+/(?=[0-9a-f]{8}(-|__)[^/]+$)")
"""Where Label Studio keeps an upload. The number is its project's, and names no book."""


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()  # macOS stores が as two characters


def _stem(name: str) -> str:
    return _plain(posixpath.splitext(name)[0])


def _uploaded_stem(name: str) -> str:
    """What is left of a name after an upload, which drops punctuation and replaces spaces."""
    return re.sub(r"[\s_-]+", "_", re.sub(r"[^\w\s-]", "", _stem(name).replace(".", "_"))).strip("_")


def original_names(name: str, from_cvat: bool = False) -> list[str]:
    """The name, then what it was before a labelling tool renamed it."""
    names = [
        name,
        re.sub(r"^[0-9a-f]{8}(-|__)", "", name),  # Label Studio
        re.sub(r"_(jpe?g|png|webp|tiff?)\.rf\.\w+\.\w+$", r".\1", name),  # Roboflow
        re.sub(r"_\d+(\.\w+)$", r"\1", name) if from_cvat else name,
    ]
    return list(dict.fromkeys(names))


def without_upload_folders(path: str) -> str:
    return _UPLOAD_FOLDERS.sub("", path)


def _folders(path: str) -> tuple[str, ...]:
    return telling_folders(_plain(path.rpartition("/")[0]))


class _Namesakes:
    """The images that share a name, by their folders. A thousand books may each have a `000.png`."""

    def __init__(self, images: Sequence[Address], listing: Listing) -> None:
        self._all = images
        self._by_last_folders: dict[tuple[str, ...], list[Address]] = defaultdict(list)
        self._by_any_folder: dict[str, list[Address]] = defaultdict(list)
        self._in_no_book = [image for image in images if not _folders(listing.inner_path(image))]
        for image in images:
            folders = _folders(image.virtual_path)
            for start in range(len(folders)):
                self._by_last_folders[folders[start:]].append(image)
            for folder in set(folders):
                self._by_any_folder[folder].append(image)

    def nearest_to(self, claimed: tuple[str, ...]) -> Sequence[Address]:
        """Those whose folders agree best with the ones that a label claims."""
        if not claimed:
            return self._all
        for start in range(len(claimed)):
            if found := self._by_last_folders.get(claimed[start:]):
                return found
        return self._by_any_folder.get(claimed[-1]) or self._in_no_book


class _Index:
    """A listing's images by some form of their names."""

    def __init__(self, listing: Listing, key: Callable[[str], str]) -> None:
        self._listing = listing
        self._key = key
        self._images: dict[str, list[Address]] = defaultdict(list)
        self._namesakes: dict[str, _Namesakes] = {}
        for image in listing.images:
            self._images[key(image.file_name)].append(image)

    def fitting(self, name: str, claimed: tuple[str, ...]) -> Sequence[Address]:
        key = self._key(name)
        if key not in self._namesakes:
            self._namesakes[key] = _Namesakes(self._images.get(key, []), self._listing)
        found = self._namesakes[key].nearest_to(claimed)
        return [image for image in found if _plain(image.file_name) == _plain(name)] or found


class ImageFinder:
    def __init__(self, listing: Listing, told: bool, suggestions: Suggestions, from_cvat: bool = False) -> None:
        """`told`: the user named this folder, so it comes before wherever the labels point."""
        self.listing = listing
        self.told = told
        self.suggestions = suggestions
        self.from_cvat = from_cvat

    @cached_property
    def _by_stem(self) -> _Index:
        return _Index(self.listing, _stem)

    @cached_property
    def _by_uploaded_stem(self) -> _Index:
        return _Index(self.listing, _uploaded_stem)

    @cached_property
    def _by_tag(self) -> dict[str, list[Address]]:
        """Images that `suggest` named. One in its task folder comes before any copy, such as an export's own."""
        tagged = defaultdict(list)
        for image in self.listing.images:
            if tag := tag_of(image.file_name):
                tagged[tag].append(image)
        return {tag: list(filter(self.suggestions.for_image, images)) or images for tag, images in tagged.items()}

    @cached_property
    def _books(self) -> set[str]:
        return {folder for image in self.listing.images for folder in _folders(image.virtual_path)}

    def _stated(self, entry: LabelledImage) -> Address | None:
        places = list(entry.places)
        if (page := entry.original) and page.image and entry.file.member is None:
            path = image_path(page, os.path.dirname(os.path.realpath(entry.file.path)))
            places.insert(0, Address(path or "", page.member, page.member_encoding))
        near = (relative(entry.file, folder + entry.image) for folder in ("", "images/", "../images/"))
        for place in places:
            try:
                if exists(place):
                    return place
            except UserError:  # its archive is damaged, which reading the image will report
                return place
        return next((place for place in near if exists(place) and is_image(place)), None)

    def _by_name(self, entry: LabelledImage) -> Sequence[Address]:
        if tag := tag_of(entry.image):
            return self._by_tag.get(tag, [])
        claimed = _folders(without_upload_folders(entry.image))
        if not claimed and (book := _plain(entry.book or entry.likely_book or "")) in self._books:
            claimed = (book,)
        names = original_names(posixpath.basename(entry.image), self.from_cvat)
        for name in names:
            if fitting := self._by_stem.fitting(name, claimed):
                return fitting
        for name in names[1:]:
            if fitting := self._by_uploaded_stem.fitting(name, claimed):
                return fitting
        return []

    def find(self, entry: LabelledImage) -> Address | None:
        stated = self._stated(entry)
        if self.told and not entry.original and tag_of(entry.image) and not self.suggestions.for_image(stated):
            stated = None
        if stated and (not self.told or self.listing.holds(stated) or isinstance(stated.member, int)):
            return stated
        fitting = self._by_name(entry)
        if len(fitting) > 1:
            raise UserError(
                f"{entry.file} labels {entry.image}, which could be any of {first_few(fitting, 3)}. "
                "Point --images at that book's own folder."
            )
        return fitting[0] if fitting else None

    def find_all(self, entries: Sequence[LabelledImage]) -> list[Address | None]:
        """None for a page that is geometry alone, and for one whose image isn't found."""
        found = [self.find(entry) if entry.image else None for entry in entries]
        owners: dict[object, LabelledImage] = {}
        for entry, image in zip(entries, found, strict=True):
            if image and not entry.original and (other := owners.setdefault(image, entry)) is not entry:
                raise UserError(
                    f"{other.image} in {other.file} and {entry.image} in {entry.file} both lead to {image}. "
                    "Remove one, or put each book's images in a folder named after it."
                )
        return found

    def not_found(self, missing: Sequence[LabelledImage], total: int) -> str:
        beside = "" if self.told else f"beside {missing[0].file} and "
        return (
            f"{len(missing)} of the {total} images weren't found: {first_few([entry.image for entry in missing])}. "
            f"Looked {beside}under {self.listing.root}."
        )
