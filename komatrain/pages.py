"""`Page` and `Region`, the one type for labels and predictions, and the pages file that holds them."""

import os
import re
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from komatrain.errors import UserError
from komatrain.files import PathLike, read_text, relocated, write_file
from komatrain.labels import BUILT_IN, Label, require_label_name

Direction = Literal["rtl", "ltr"]
Layout = Literal["rows", "columns"]
Box = tuple[float, float, float, float]
Point = tuple[float, float]
Window = tuple[int, int, int, int]

ORDER = "order"
"""Stands for the reading order among the labels in `Page.machine_made`."""
DIRECTIONS: tuple[Direction, ...] = ("rtl", "ltr")
LAYOUTS: tuple[Layout, ...] = ("rows", "columns")


class InStrip(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """What a slice's region is in the whole strip."""

    order: Annotated[int, Meta(ge=0)] | None = None
    panel: int | None = None
    box: Box | None = None
    crop: Box | None = None
    """These two only if one crosses a cut: uncut, in the slice's pixels, so above 0 or below its height."""


class Region(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    label: Label
    box: Box
    order: Annotated[int, Meta(ge=0)] | None = None
    score: Annotated[float, Meta(ge=0, le=1)] | None = None
    crop: Box | None = None
    panel: int | None = None
    """For text: the `order` of the panel that it belongs to."""
    polygon: tuple[Point, ...] | None = None
    words: str | None = None
    in_strip: InStrip | None = None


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
    layout: Layout | None = None
    """Whether the book's grids of panels read across or down. Unset, they read across."""
    is_slice: bool = False
    """The book's slices with consecutive numbers are one strip. A region over a cut is on just one of them."""
    annotated: tuple[Label, ...]
    regions: tuple[Region, ...]
    style: str | None = None
    machine_made: bool | tuple[Label, ...] = False
    """What is a model's work that nobody has corrected: all, or some labels and `ORDER`. See `machine_labels`."""
    order_confidence: float | None = None
    content: Content | None = None
    written_in: str | None = None
    """Only in a file, beside an absolute `image`: the folder that the file was written in. See `image_path`."""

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
            regions = [without_order(region) for region in regions]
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


class _Line(Page, frozen=True, kw_only=True, forbid_unknown_fields=True, gc=False):
    """A page as people may write it, with the fields that can be left out."""

    image: str | None = None
    annotated: tuple[Label, ...] | None = None  # type: ignore[assignment]
    regions: tuple[Region, ...] | None = None  # type: ignore[assignment]


def page_fields(page: Page) -> dict[str, Any]:
    """Without those that a subclass adds."""
    return {name: getattr(page, name) for name in Page.__struct_fields__}


def without_order(region: Region) -> Region:
    in_strip = region.in_strip and replace(region.in_strip, order=None, panel=None)
    return replace(region, order=None, panel=None, in_strip=in_strip)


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
    if clip(region.box, bounds) is region.box and (not region.crop or clip(region.crop, bounds) is region.crop):
        return region
    left, top, right, bottom = map(float, bounds)
    return moved(region, lambda x, y: (min(max(float(x), left), right), min(max(float(y), top), bottom)))


def has_area(box: Box) -> bool:
    return box[2] > box[0] and box[3] > box[1]


def clipped(page: Page) -> Page:
    """The page with its boxes and crops inside its window, and without those that have no area there."""
    left, top, right, bottom = bounds = page.bounds
    regions = []
    for region in page.regions:
        x0, y0, x1, y1 = region.box
        if not region.crop and left <= x0 < x1 <= right and top <= y0 < y1 <= bottom:  # nearly all, so it has no calls
            regions.append(region)
        elif has_area((cut := clipped_region(region, bounds)).box):
            regions.append(cut)
    return replace(page, regions=tuple(regions))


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


@lru_cache(maxsize=1024)
def _looks_like(key: str, ours: str) -> bool:
    """Whether the two differ by no more than a slip of the hand: case, separators, a letter, or swapped letters."""
    typed, meant = (re.sub(r"[\W_]", "", name.casefold()) for name in (key, ours))
    if sorted(typed) == sorted(meant):
        return True
    return abs(len(typed) - len(meant)) <= 1 and SequenceMatcher(None, typed, meant).ratio() >= 0.8


def _our_keys(values: Any, kind: type[Struct]) -> Any:
    """A line or a region without the user's own keys. One that seems meant for a missing key of ours is refused."""
    if not isinstance(values, dict):
        return values
    fields = kind.__struct_fields__
    for key in (key for key in values if key not in fields):
        value = values[key]
        holds_boxes = isinstance(value, list) and any(isinstance(one, dict) and "label" in one for one in value)
        for ours in (name for name in fields if name not in values):
            if _looks_like(key, ours) or (ours == "regions" and holds_boxes):
                raise ValueError(f"there is no key `{key}`. Write `{ours}`, or give a key of your own another name")
    return {key: value for key, value in values.items() if key in fields}


_CHOICES = {"direction": DIRECTIONS, "layout": LAYOUTS}
_DECODER = msgspec.json.Decoder(_Line, strict=False)


def _decoded(line: str) -> _Line:
    try:
        return _DECODER.decode(line)
    except msgspec.ValidationError as error:
        if "unknown field" not in str(error):
            raise
    values = _our_keys(msgspec.json.decode(line), _Line)
    if isinstance(values.get("regions"), list):
        values["regions"] = [_our_keys(region, Region) for region in values["regions"]]
    return msgspec.convert(values, _Line, strict=False)


def lines_of(text: str) -> list[str]:
    """Not splitlines(): JSON strings may hold U+2028 and its like."""
    return text.split("\n")


def parse_pages(text: str, where: object) -> list[Page]:
    """The pages as written: image paths aren't resolved, and boxes aren't clipped."""
    pages: dict[tuple[str, int], Page] = {}
    for number, line in enumerate(lines_of(text), 1):
        if not line.strip():
            continue
        try:
            page = _checked(_decoded(line))
        except UserError as error:
            raise UserError(f"{where}, line {number}: {error}") from None
        except (msgspec.DecodeError, ValueError) as error:
            cause = str(error).rstrip(".")
            choices = (f"Use {' or '.join(values)}." for key, values in _CHOICES.items() if f"$.{key}`" in cause)
            mend = next(choices, "A pages file holds one JSON page a line.")
            raise UserError(f"{where}, line {number}: {cause}. {mend}") from None
        if (page.book, page.page) in pages:
            raise UserError(f"{where}, line {number}: page {page.name} appears twice. Give each page its own number.")
        pages[page.book, page.page] = page
    return list(pages.values())


def image_path(page: Page, folder: str) -> str | None:
    """Where the image is, for a page as a file in `folder` states it.

    A file that was moved or copied together with its images leads to those, and one that moved alone to the old ones.
    """
    if not page.image:
        return page.image
    stated = os.path.normpath(os.path.join(folder, page.image))
    if page.written_in is None or page.written_in == folder:
        return stated
    beside = relocated(page.image, page.written_in, folder)
    if beside == Path(page.image):
        return stated
    # Another project may have an image of its own under the same name.
    is_other = page.content and page.member is None and beside.stat().st_size != page.content.file_size
    return stated if is_other and os.path.exists(stated) else str(beside)


def pages_in(text: str, path: Path) -> list[Page]:
    """The pages of a file at `path` that holds this text."""
    folder = str(path.resolve().parent)
    return [clipped(replace(page, image=image_path(page, folder), written_in=None)) for page in parse_pages(text, path)]


def read_pages(path: PathLike) -> list[Page]:
    return pages_in(read_text(Path(path)), Path(path))


def as_written_in(page: Page, folder: str) -> Page:
    """An image under the folder becomes relative to it. Any other stays absolute, and the page records the folder."""
    inside = os.path.join(folder, "")
    if page.image and page.image.startswith(inside):
        return replace(page, image=page.image.removeprefix(inside).replace(os.sep, "/"), written_in=None)
    return replace(page, written_in=folder if page.image and os.path.isabs(page.image) else None)


def encoded_pages(pages: Iterable[Page], path: Path) -> bytes:
    """What a pages file at `path` holds."""
    folder = str(path.resolve().parent)
    try:
        return msgspec.json.Encoder().encode_lines(as_written_in(page, folder) for page in pages)
    except UnicodeEncodeError as error:
        raise UserError(f"The name {error.object!r} isn't valid Unicode, so {path} can't hold it. Rename it.") from None


def write_pages(path: PathLike, pages: Iterable[Page]) -> None:
    write_file(Path(path), encoded_pages(pages, Path(path)))
