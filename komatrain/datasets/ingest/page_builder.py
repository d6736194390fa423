"""From a reader's entry to a `Page`: sizes reconciled, classes mapped, boxes clipped."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Note
from komatrain.datasets.formats.reading import LabelledImage
from komatrain.datasets.io.images import Address, Header
from komatrain.datasets.spreads import renumbered
from komatrain.errors import UserError
from komatrain.labels import Label
from komatrain.pages import (
    ORDER,
    Direction,
    Layout,
    Page,
    Point,
    Region,
    Window,
    clipped_region,
    has_area,
    moved,
    upright,
)

SAME_SHAPE = 0.01
CLASS_IGNORED = "class ignored"
NOT_A_BOX = "not a box"
EMPTY = "empty, so unknown"
SUGGESTIONS_REMOVED = "submitted with all suggested boxes removed"
Move = Callable[[float, float], Point]


def _turned(x: float, y: float, orientation: int) -> Point:
    """A point in fractions of the stored image, moved as an EXIF orientation of 5 to 8 moves its pixels."""
    return 1 - y if orientation in (6, 7) else y, 1 - x if orientation in (7, 8) else x


def to_image_pixels(entry: LabelledImage, header: Header) -> tuple[Move | None, str | None]:
    """How the entry's points map onto the upright image, if they need to, and a word on it for the notes."""
    stated = (1, 1) if entry.fractions else entry.size
    if stated is None or stated == header[:2]:
        return None, None
    if not (stated[0] > 0 and stated[1] > 0):
        raise UserError(f"{entry.file} gives {entry.image} a size of {stated[0]:g} x {stated[1]:g} px. Correct it.")
    shape = stated[0] / stated[1]
    actual = header.width / header.height
    same = entry.fractions or math.isclose(shape, actual, rel_tol=SAME_SHAPE)
    swapped = math.isclose(1 / shape, actual, rel_tol=SAME_SHAPE)
    if not same and not (swapped and header.orientation >= 5):
        cause = (
            "It was turned since, and no EXIF tag says which way"
            if swapped
            else "It was cropped or stretched since, or is another image"
        )
        raise UserError(
            f"{entry.file} labels {entry.image} at {stated[0]:g} x {stated[1]:g} px, but the image is "
            f"{header.width} x {header.height}. {cause}: use the one that was labelled."
        )

    def move(x: float, y: float) -> Point:
        x, y = x / stated[0], y / stated[1]
        if not same:
            x, y = _turned(x, y, header.orientation)
        return round(x * header.width, 4), round(y * header.height, 4)

    if entry.fractions:
        return move, None
    return move, "scaled to its image" if same else "turned to match its image's EXIF"


def stated_header(entry: LabelledImage) -> Header:
    if entry.size is None or min(entry.size) < 1:
        raise UserError(
            f"{entry.file} doesn't state the size of {entry.image}, so it needs its images: use --images DIR."
        )
    return Header(round(entry.size[0]), round(entry.size[1]))


@dataclass(frozen=True)
class PageBuilder:
    labels: Mapping[str, Label | None]
    """What each class means. None drops it."""
    annotated: tuple[Label, ...]
    """The labels that these entries were labelled for."""
    direction: Direction | None = None
    layout: Layout | None = None
    style: str | None = None
    are_slices: bool = False
    empty_is_negative: bool = False
    keeps_scores: bool = False
    always_scored: Collection[Label] = ()
    """Labels that have a score wherever these entries have them, so that a page with none is a model's word too."""
    dropped_quietly: Collection[str] = ()

    def __call__(self, entry: LabelledImage, image: Address | None, header: Header) -> tuple[Page, list[Note]]:
        """The page still lacks its book and number, and the notes their page."""
        move, change = to_image_pixels(entry, header)
        notes = [Note(change, "")] if change else []
        notes += [Note(NOT_A_BOX, "", name) for name in entry.passed_over]
        window = entry.original.window if entry.original else None
        if window and move:
            x0, y0, x1, y1 = map(round, upright((*move(*window[:2]), *move(*window[2:]))))
            window = (x0, y0, x1, y1)
        page = Page(
            book="",
            page=0,
            image=image and image.path,
            member=image and image.member,
            member_encoding=image and image.encoding,
            width=header.width,
            height=header.height,
            window=window,
            direction=entry.direction or self.direction,
            layout=entry.layout or self.layout,
            is_slice=not window and (self.are_slices or entry.is_slice),
            annotated=self._complete_labels(entry, notes),
            regions=self._regions(entry, move, window or (0, 0, header.width, header.height), notes),
            style=self.style or (entry.original.style if entry.original else None),
        )
        if entry.machine_made is True:
            return replace(page, machine_made=True), notes
        by_model = self._machine_labels(entry)
        return page.marked_machine_made(by_model) if by_model else page, notes

    def _labels_of(self, names: Iterable[str]) -> tuple[Label, ...]:
        return tuple(dict.fromkeys(label for name in names if (label := self.labels.get(name))))

    def _regions(
        self, entry: LabelledImage, move: Move | None, bounds: Window, notes: list[Note]
    ) -> tuple[Region, ...]:
        """Clipped and in floats, as a pages file gives them back, so that a corpus's fingerprint holds for both."""
        left, top, right, bottom = bounds
        regions = []
        for shape in entry.shapes:
            if (label := self.labels[shape.name]) is None:
                if shape.name not in self.dropped_quietly:
                    notes.append(Note(CLASS_IGNORED, "", shape.name))
                continue
            score = shape.score if self.keeps_scores else None
            x0, y0, x1, y1 = shape.box
            box = float(x0), float(y0), float(x1), float(y1)
            polygon = shape.polygon and tuple((float(x), float(y)) for x, y in shape.polygon)
            region = Region(label, box, shape.order, score, None, shape.panel, polygon, shape.words)
            if polygon and not all(math.isfinite(x + y) for x, y in polygon):
                raise UserError(f"{entry.file}: a polygon of {entry.image} has a coordinate that is no number.")
            if move:
                region = moved(region, move)
                x0, y0, x1, y1 = region.box
            if not (left <= x0 < x1 <= right and top <= y0 < y1 <= bottom) or (move and math.isnan(sum(shape.box))):
                if not all(map(math.isfinite, shape.box)):
                    raise UserError(f"{entry.file}: a box of {entry.image} has a coordinate that is no number.")
                whole = upright(region.box)
                region = clipped_region(region, bounds)
                if not has_area(region.box):
                    notes.append(Note("degenerate", "", f"{label} {list(whole)}"))
                    continue
                if region.box != whole:
                    notes.append(Note("clipped", "", f"{label} {list(whole)}"))
            regions.append(region)
        if any(region.order is not None for region in regions):
            return _with_sound_order(regions, notes)
        return tuple(regions)

    def _complete_labels(self, entry: LabelledImage, notes: list[Note]) -> tuple[Label, ...]:
        if entry.suggestions_removed:
            notes.append(Note(SUGGESTIONS_REMOVED, "", "taken as empty" if self.empty_is_negative else "so unknown"))
            if not self.empty_is_negative:
                return ()
        elif entry.finished is False:
            notes.append(Note("not labelled", ""))
            return ()
        elif not (entry.finished or entry.shapes or self.empty_is_negative):
            notes.append(Note(EMPTY, ""))
            return ()
        known = self.annotated if entry.annotated is None else self._labels_of(entry.annotated)
        unknown = self._labels_of(entry.unknown_classes)
        return tuple(label for label in known if label not in unknown)

    def _machine_labels(self, entry: LabelledImage) -> set[Label]:
        names = set(entry.machine_made) if isinstance(entry.machine_made, tuple) else set()
        return {*self._labels_of(names - {ORDER}), *(names & {ORDER}), *self.always_scored}


def _with_sound_order(regions: list[Region], notes: list[Note]) -> tuple[Region, ...]:
    """An order with gaps or ties is no order: a tool fills in its default where nobody typed one."""
    for label in sorted({region.label for region in regions if region.order is not None}):
        orders = [region.order for region in regions if region.label == label]
        if len(set(orders) - {None}) < len(orders):
            notes.append(Note("order incomplete, so dropped", "", label))
            regions = [replace(region, order=None) if region.label == label else region for region in regions]
    return renumbered(regions)
