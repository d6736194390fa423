"""What `suggest` drew on each image, and whether a page came back as it went out.

Most exports drop every mark, so the task folder keeps each round's boxes, and the boxes themselves are compared.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from komatrain.datasets.formats.reading import LabelledImage, text_of
from komatrain.datasets.formats.writing import json_bytes
from komatrain.datasets.ingest.page_builder import to_image_pixels
from komatrain.datasets.ingest.task_names import tag_of
from komatrain.datasets.io.folders import exists, relative
from komatrain.datasets.io.images import Address, Header
from komatrain.errors import UserError
from komatrain.files import parse_versioned
from komatrain.geometry import Array, boxes_of, greedy_pairs, iou
from komatrain.labels import Label
from komatrain.pages import ORDER, Page, Region, moved

SUGGESTED = "suggested.json"
"""In a task folder, beside `images`."""
FORMAT_VERSION = 1
_IN_FRACTIONS, _IN_WHOLE_PIXELS = (-0.25, 0.25), (-2.05, 1.05)
"""How far an export may move an edge, in pixels. Label Studio's VOC truncates a box's corner, and then its size."""
_SAME_REGION = 0.3
"""The IoU from which a corrected box is still the one that was numbered."""


class _Record(Struct):
    format_version: int
    suggested: list[Page]
    """Of all rounds. Each `image` is a file name."""


def read_suggested(file: Address) -> list[Page]:
    return parse_versioned(text_of(file), _Record, FORMAT_VERSION, file).suggested if exists(file) else []


def encoded_suggested(pages: Sequence[Page]) -> bytes:
    return json_bytes(_Record(FORMAT_VERSION, list(dict.fromkeys(pages))))


class Suggestions:
    """The records of the task folders that images lie in."""

    def __init__(self) -> None:
        self._by_folder: dict[Address, dict[str, list[Page]]] = {}

    def for_image(self, image: Address | None) -> list[Page]:
        if image is None or not (tag := tag_of(image.file_name)):
            return []
        file = relative(image, f"../../{SUGGESTED}")
        if file not in self._by_folder:
            self._by_folder[file] = defaultdict(list)
            for page in read_suggested(file):
                self._by_folder[file][tag_of(page.image or "")].append(page)
        return self._by_folder[file][tag]


def _returned(entry: LabelledImage, size: tuple[int, int], meaning: Callable[[str], str]) -> list[Region]:
    move, _ = to_image_pixels(entry, Header(*size))
    regions = [Region(meaning(shape.name), shape.box, shape.order) for shape in entry.shapes]
    return [moved(region, move) for region in regions] if move else regions


def _same_boxes(suggested: Sequence[Region], returned: Sequence[Region], drift: tuple[float, float]) -> bool:
    if len(suggested) != len(returned):
        return False
    shift = boxes_of(returned) - boxes_of(suggested)[:, None]
    to_spare = np.minimum(shift - drift[0], drift[1] - shift).min(axis=2)
    return len(greedy_pairs(to_spare * _same_label(suggested, returned))) == len(suggested)


def _same_label(suggested: Sequence[Region], returned: Sequence[Region]) -> Array:
    return np.equal.outer(*(np.array([region.label for region in own], dtype=object) for own in (suggested, returned)))


def _same_order(suggested: Sequence[Region], returned: Sequence[Region]) -> bool:
    """Moving or deleting a box corrects no order. Numbering a new one does, and so does swapping two."""
    suggested, numbered = ([region for region in own if region.order is not None] for own in (suggested, returned))
    alike = (iou(boxes_of(suggested)[:, None], boxes_of(numbered)) - _SAME_REGION) * _same_label(suggested, numbered)
    pairs = [(suggested[row], numbered[column]) for row, column in greedy_pairs(alike)]
    as_suggested = sorted(pairs, key=lambda pair: (pair[0].label, pair[0].order))
    as_returned = sorted(pairs, key=lambda pair: (pair[1].label, pair[1].order))
    return 0 < len(pairs) == len(numbered) and as_suggested == as_returned


def _uncorrected(entry: LabelledImage, page: Page, meaning: Callable[[str], str]) -> set[str]:
    """The model's labels, unless someone moved, added or deleted one of their boxes, and `ORDER` if that stands."""
    suggested = [replace(region, label=meaning(region.label)) for region in page.regions]
    returned = _returned(entry, page.size, meaning)
    labels = {meaning(label) for label in page.machine_labels - {ORDER}}
    in_whole_pixels = not entry.fractions and all(value % 1 == 0 for shape in entry.shapes for value in shape.box)
    drawn, kept = ([region for region in own if region.label in labels] for own in (suggested, returned))
    found = labels if _same_boxes(drawn, kept, _IN_WHOLE_PIXELS if in_whole_pixels else _IN_FRACTIONS) else set()
    return found | {ORDER} if ORDER in page.machine_labels and _same_order(suggested, returned) else found


def add_what_was_suggested(
    entry: LabelledImage, suggested: Sequence[Page], labels: Mapping[str, Label | None], strip: bool
) -> None:
    """Give an entry back what its export dropped: its book, which way it reads, and what a model made."""

    def meaning(name: str) -> str:
        return labels.get(name) or name

    latest = suggested[-1]
    entry.book = entry.book or latest.book
    entry.direction = entry.direction or latest.direction
    entry.layout = entry.layout or latest.layout
    if latest.is_slice or strip:  # only slices that were neighbours may have consecutive numbers
        entry.is_slice, entry.number = True, latest.page
    if entry.machine_made is True or entry.finished is False:
        return
    by_model = {label for page in suggested for label in _uncorrected(entry, page, meaning)}
    names = {name for name in (*labels, ORDER) if meaning(name) in by_model}
    entry.machine_made = tuple(sorted({*(entry.machine_made or ()), *names})) or False
    entry.suggestions_removed |= bool(latest.regions) and not entry.shapes and not by_model


def require_known_maker(entry: LabelledImage) -> None:
    """For an entry without a record. If `suggest` named its image, its boxes may well be a model's."""
    says_itself = entry.marked or entry.annotated is not None or entry.machine_made is True
    if tag_of(entry.image) and entry.shapes and not says_itself:
        raise UserError(
            f"{entry.file} labels an image from `komatrain suggest`, and doesn't say whether anyone corrected the "
            f"model's boxes. Point --images at the images folder that suggest wrote, which has {SUGGESTED} beside it. "
            "If that is lost, export as Label Studio's JSON or as CVAT for images."
        )
