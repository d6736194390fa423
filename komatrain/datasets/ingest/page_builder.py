"""From a reader's entry to a `Page`: sizes reconciled, classes mapped, boxes clipped."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Note
from komatrain.datasets.formats.reading import LabelledImage
from komatrain.datasets.io.images import Address, Header
from komatrain.datasets.spreads import renumbered
from komatrain.errors import UserError
from komatrain.labels import Label
from komatrain.pages import Box, Direction, Page, Region, clip, has_area, upright

SAME_SHAPE = 0.01


def _turned(box: Box, orientation: int) -> Box:
    """A box in fractions of the stored image, moved as an EXIF orientation of 5 to 8 moves its pixels."""
    y0, x0, y1, x1 = box
    if orientation in (6, 7):
        x0, x1 = 1 - x0, 1 - x1
    if orientation in (7, 8):
        y0, y1 = 1 - y0, 1 - y1
    return upright((x0, y0, x1, y1))


def to_image_pixels(entry: LabelledImage, header: Header) -> tuple[Callable[[Box], Box] | None, str | None]:
    """How the entry's boxes map onto the upright image, if they need to, and a word on it for the notes."""
    stated = (1, 1) if entry.fractions else entry.size
    if stated is None or stated == header[:2]:
        return None, None
    shape, actual = stated[0] / stated[1], header.width / header.height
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

    def moved(box: Box) -> Box:
        box = box[0] / stated[0], box[1] / stated[1], box[2] / stated[0], box[3] / stated[1]
        x0, y0, x1, y1 = box if same else _turned(box, header.orientation)
        return (
            round(x0 * header.width, 4),
            round(y0 * header.height, 4),
            round(x1 * header.width, 4),
            round(y1 * header.height, 4),
        )

    return moved, None if entry.fractions else "scaled to its image" if same else "turned to match its image's EXIF"


def stated_header(entry: LabelledImage) -> Header:
    if entry.size is None or min(entry.size) < 1:
        raise UserError(
            f"{entry.file} doesn't state the size of {entry.image}, so it needs its images: use --images DIR."
        )
    return Header(round(entry.size[0]), round(entry.size[1]))


@dataclass(frozen=True)
class PageBuilder:
    labels: Mapping[str, Label | None]
    annotated: tuple[Label, ...]
    """The labels that these entries were labelled for."""
    direction: Direction | None
    style: str | None
    empty_is_negative: bool
    keeps_scores: bool = False

    def __call__(self, entry: LabelledImage, image: Address | None, header: Header) -> tuple[Page, list[Note]]:
        """The page still lacks its book and number, and the notes their page."""
        move, moved = to_image_pixels(entry, header)
        notes = [Note(moved, "")] if moved else []
        notes += [Note("not a box", "")] * entry.not_boxes
        window = entry.original.window if entry.original else None
        if window and move:
            window = tuple(round(value) for value in move(window))  # type: ignore[assignment]
        bounds, labels, regions, ordered = window or (0, 0, header.width, header.height), self.labels, [], False
        left, top, right, bottom = bounds
        for shape in entry.shapes:
            box = move(shape.box) if move else shape.box
            if (label := labels[shape.name]) is None:
                notes.append(Note("class ignored", "", shape.name))
                continue
            if not (left <= box[0] < box[2] <= right and top <= box[1] < box[3] <= bottom):
                if not all(map(math.isfinite, box)):
                    raise UserError(f"{entry.file}: a box of {entry.image} has a coordinate that is no number.")
                whole, box = upright(box), clip(box, bounds)
                if box != whole or not has_area(box):
                    notes.append(Note("clipped" if has_area(box) else "degenerate", "", f"{label} {list(whole)}"))
                if not has_area(box):
                    continue
            ordered = ordered or shape.order is not None
            regions.append(
                Region(label, box, shape.order, shape.score if self.keeps_scores else None, None, shape.panel)
            )
        known = self.annotated if entry.annotated is None else entry.annotated
        if None in map(labels.get, known):
            known = tuple(label for label in known if labels.get(label, label))
        if entry.finished is False or not (entry.finished or entry.shapes or self.empty_is_negative):
            notes.append(Note("not labelled" if entry.finished is False else "empty, so unknown", ""))
            known = ()
        page = Page(
            book="",
            page=0,
            image=image and image.path,
            member=image and image.member,
            width=header.width,
            height=header.height,
            window=window,
            direction=entry.direction or self.direction,
            annotated=known,
            regions=_with_sound_order(regions, notes) if ordered else tuple(regions),
            style=self.style or (entry.original.style if entry.original else None),
            machine_made=entry.machine_made,
        )
        return page, notes


def _with_sound_order(regions: list[Region], notes: list[Note]) -> tuple[Region, ...]:
    """An order with gaps or ties is no order: a tool fills in its default where nobody typed one."""
    for label in {region.label for region in regions if region.order is not None}:
        orders = [region.order for region in regions if region.label == label]
        if len(set(orders) - {None}) < len(orders):
            notes.append(Note("order incomplete, so dropped", "", label))
            regions = [replace(region, order=None) if region.label == label else region for region in regions]
    return renumbered(regions)
