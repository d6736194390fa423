"""`Page` and `Region`, the one type for labels and predictions, and the pages file that holds them."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from komatrain.errors import UserError
from komatrain.files import PathLike, read_text, replacing
from komatrain.labels import BUILT_IN, Label, require_label_name

Direction = Literal["rtl", "ltr"]
Box = tuple[float, float, float, float]
Point = tuple[float, float]
Window = tuple[int, int, int, int]

ORDER = "order"
"""Stands for the reading order among the labels in `Page.machine_made`."""
DIRECTIONS: tuple[Direction, ...] = ("rtl", "ltr")


class Region(Struct, frozen=True, omit_defaults=True, gc=False):
    label: Label
    box: Box
    order: Annotated[int, Meta(ge=0)] | None = None
    score: Annotated[float, Meta(ge=0, le=1)] | None = None
    crop: Box | None = None
    panel: int | None = None
    """For text: the `order` of the panel that it belongs to."""
    polygon: tuple[Point, ...] | None = None
    words: str | None = None


class Content(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a page's image held when it was prepared."""

    file_size: int
    digest: str
    """Equal for identical pages, whatever their book or file is called."""
    sketch: str | None = None
    """A perceptual hash. A blank page has none."""


class Page(Struct, frozen=True, omit_defaults=True, kw_only=True, gc=False):
    book: str
    page: int
    image: str | None
    """An absolute path in memory. In a pages file it may be relative to that file."""
    member: str | int | None = None
    member_encoding: str | None = None
    """The encoding of the names in a ZIP that doesn't state one."""
    width: Annotated[int, Meta(gt=0)]
    height: Annotated[int, Meta(gt=0)]
    window: Window | None = None
    direction: Direction | None = None
    annotated: tuple[Label, ...]
    regions: tuple[Region, ...]
    style: str | None = None
    machine_made: bool | tuple[Label, ...] = False
    """What is a model's work that nobody has corrected: all, or some labels and `ORDER`. See `machine_labels`."""
    order_confidence: float | None = None
    content: Content | None = None

    @property
    def bounds(self) -> Window:
        return self.window or (0, 0, self.width, self.height)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height of the page itself, which may be half of its image."""
        x0, y0, x1, y1 = self.bounds
        return x1 - x0, y1 - y0

    @property
    def name(self) -> str:
        return f"{self.book}:{self.page}"

    @property
    def labels(self) -> set[Label]:
        """Those that are complete here, or that have a region."""
        return {*self.annotated, *(region.label for region in self.regions)}

    @property
    def machine_labels(self) -> set[Label]:
        """The labels that a model made, with `ORDER` if it made the order. A score gives a prediction away."""
        if self.machine_made is True:
            return self.labels | {ORDER}
        scored = {region.label for region in self.regions if region.score is not None}
        ordered = {ORDER} if self.order_confidence is not None else set()
        return {*(self.machine_made or ()), *scored, *ordered}

    def marked_machine_made(self, labels: Iterable[Label]) -> "Page":
        """The page with just these labels marked. Where that is all of them, the mark is a plain `True`."""
        marked = set(labels) & (self.labels | {ORDER})
        if self.labels and marked >= self.labels:
            return replace(self, machine_made=True)
        return replace(self, machine_made=tuple(sorted(marked)) or False)

    def as_people_labelled_it(self) -> "Page":
        """The page with all that a model made unknown. Only this may be scored against."""
        by_model = self.machine_labels
        if not by_model:
            return self
        regions = [region for region in self.regions if region.label not in by_model]
        if ORDER in by_model:
            regions = [replace(region, order=None, panel=None) for region in regions]
        known = tuple(label for label in self.annotated if label not in by_model)
        return replace(self, regions=tuple(regions), annotated=known, machine_made=False, order_confidence=None)

    def labelled(self, label: Label) -> list[Region]:
        return [region for region in self.regions if region.label == label]

    def in_reading_order(self, label: Label) -> list[Region] | None:
        """The regions of a label by their `order`, or None unless each has its own."""
        regions = self.labelled(label)
        if len({region.order for region in regions} - {None}) < len(regions):
            return None
        return sorted(regions, key=lambda region: region.order or 0)


class _Line(Page, frozen=True, kw_only=True, gc=False):
    """A page as people may write it, with the fields that can be left out."""

    image: str | None = None
    annotated: tuple[Label, ...] | None = None  # type: ignore[assignment]
    regions: tuple[Region, ...] | None = None  # type: ignore[assignment]


def upright(box: Box) -> Box:
    x0, y0, x1, y1 = box
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def clip(box: Box, bounds: Box) -> Box:
    x0, y0, x1, y1 = box
    left, top, right, bottom = bounds
    if left <= x0 <= x1 <= right and top <= y0 <= y1 <= bottom:
        return box
    x0, y0, x1, y1, left, top, right, bottom = map(float, (*upright(box), *bounds))  # as a file would give them back
    return (
        min(max(x0, left), right),
        min(max(y0, top), bottom),
        max(min(x1, right), left),
        max(min(y1, bottom), top),
    )


def moved(region: Region, move: Callable[[float, float], Point]) -> Region:
    """The region with its box, crop and polygon all taken through `move`, which must keep upright boxes upright."""

    def moved_box(box: Box) -> Box:
        return upright((*move(box[0], box[1]), *move(box[2], box[3])))

    return replace(
        region,
        box=moved_box(region.box),
        crop=region.crop and moved_box(region.crop),
        polygon=region.polygon and tuple(move(x, y) for x, y in region.polygon),
    )


def clipped_region(region: Region, bounds: Box) -> Region:
    left, top, right, bottom = map(float, bounds)
    if clip(region.box, bounds) is region.box and (not region.crop or clip(region.crop, bounds) is region.crop):
        return region
    return moved(region, lambda x, y: (min(max(float(x), left), right), min(max(float(y), top), bottom)))


def has_area(box: Box) -> bool:
    return box[2] > box[0] and box[3] > box[1]


def clipped(page: Page) -> Page:
    """The page with its boxes and crops inside its window, and without those that have no area there."""
    regions = (clipped_region(region, page.bounds) for region in page.regions)
    return replace(page, regions=tuple(region for region in regions if has_area(region.box)))


def _checked(line: _Line) -> Page:
    if line.regions is None and line.annotated:
        raise ValueError("`annotated` is given without `regions`; write `regions: []` for an empty page")
    if line.window and not (
        has_area(line.window) and clip(line.window, (0, 0, line.width, line.height)) == line.window
    ):
        raise ValueError(f"`window` {list(line.window)} isn't a part of the {line.width}x{line.height} image")
    regions = line.regions or ()
    present = tuple(sorted({region.label for region in regions}))
    for label in {*present, *(line.annotated or ())} - BUILT_IN.keys():
        require_label_name(label)
    return Page(
        **{**asdict(line), "regions": regions, "annotated": present if line.annotated is None else line.annotated}
    )


def parse_pages(text: str, where: object) -> list[Page]:
    """The pages as written: image paths aren't resolved, and boxes aren't clipped."""
    decoder = msgspec.json.Decoder(_Line, strict=False)
    pages: dict[tuple[str, int], Page] = {}
    # Not splitlines(): JSON strings may hold U+2028 and its like.
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            page = _checked(decoder.decode(line))
        except (msgspec.DecodeError, ValueError, UserError) as error:
            cause = str(error).rstrip(".")
            raise UserError(f"{where}, line {number}: {cause}. A pages file holds one JSON page a line.") from None
        if (page.book, page.page) in pages:
            raise UserError(f"{where}, line {number}: page {page.name} appears twice. Give each page its own number.")
        pages[page.book, page.page] = page
    return list(pages.values())


def read_pages(path: PathLike) -> list[Page]:
    path = Path(path)
    folder = path.resolve().parent
    return [
        clipped(replace(page, image=page.image and os.path.normpath(os.path.join(folder, page.image))))
        for page in parse_pages(read_text(path), path)
    ]


def write_pages(path: PathLike, pages: Iterable[Page]) -> None:
    """Images under the file's own folder are written relative to it, so that the folder can be moved whole."""
    path = Path(path)
    inside = os.path.join(path.resolve().parent, "")
    encoder = msgspec.json.Encoder()
    with replacing(path) as scratch, scratch.open("wb") as out:
        for page in pages:
            if page.image and page.image.startswith(inside):
                page = replace(page, image=page.image.removeprefix(inside).replace(os.sep, "/"))
            out.write(encoder.encode(page) + b"\n")
