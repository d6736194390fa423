"""What a reader returns: a source's labels as it states them, before images are found and classes mapped."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeVar

import msgspec
from lxml import etree
from msgspec import Struct

from komatrain.datasets.corpus.corpus import Note
from komatrain.datasets.corpus.licences import Licence
from komatrain.datasets.io.folders import Listing, folder_of, relative
from komatrain.datasets.io.images import Address
from komatrain.errors import UserError
from komatrain.files import decode_text
from komatrain.labels import Label
from komatrain.pages import Box, Direction, Page, Point

T = TypeVar("T")
Element = etree._Element


class Shape(Struct, gc=False):
    name: str
    box: Box
    order: int | None = None
    score: float | None = None
    panel: int | None = None
    polygon: tuple[Point, ...] | None = None
    words: str | None = None


class LabelledImage(Struct, gc=False):
    """One image's labels."""

    file: Address
    image: str
    """As the source writes it, with forward slashes."""
    shapes: list[Shape]
    size: tuple[float, float] | None = None
    """What the boxes are measured against. None if they are in the image's own pixels."""
    fractions: bool = False
    """The boxes run from 0 to 1, and the image's size isn't stated."""
    places: tuple[Address, ...] = ()
    """Where this format keeps the image, besides under that name next to the file."""
    book: str | None = None
    likely_book: str | None = None
    """A task's or file's name, which names the book if no folder does."""
    number: int | None = None
    direction: Direction | None = None
    finished: bool | None = None
    """Whether someone labelled it. None where the format writes an untouched page like an empty one."""
    annotated: tuple[Label, ...] | None = None
    """Only where the format says so page by page."""
    machine_made: bool | tuple[str, ...] = False
    """As in `Page`, but by class name."""
    unknown_classes: tuple[str, ...] = ()
    """Classes that aren't complete on this image, such as one with a shape that couldn't be read."""
    spread: bool = False
    not_boxes: int = 0
    passed_over: tuple[str, ...] = ()
    """The class name of each point, line and the like, which has no box."""
    suggestions_removed: bool = False
    """Boxes were suggested here, and it was submitted with none. That may be a slip, not an empty page."""
    original: Page | None = None
    """From a pages file: its window and other fields carry over."""


@dataclass
class Reading:
    """Entries that were labelled together, and so for the same classes."""

    entries: list[LabelledImage]
    declared_classes: Sequence[str] = ()
    licence: Licence = field(default_factory=Licence)
    credit: str | None = None
    label_version: str | None = None
    text_boxes: str | None = None
    usual_direction: Direction | None = None
    """What the format means when it says nothing. `--direction` overrules it."""
    notes: list[Note] = field(default_factory=list)
    optional_classes: Sequence[str] = ()
    """Classes that are dropped without a word unless the user asks for them."""


@dataclass(frozen=True)
class FileSummary:
    """Enough of a file to tell its format."""

    name: str
    root: str | None = None
    """An XML file's root tag, or `list` or `object` for JSON."""
    keys: frozenset[str] = frozenset()
    """The keys of a JSON object, or of a list's first one."""


Reader = Callable[[Sequence[Address], Listing], Iterable[Reading]]


@contextmanager
def errors_named_after(file: Address) -> Iterator[None]:
    """Turn the errors of a malformed file into a message that names it."""
    try:
        yield
    except KeyError as error:
        raise UserError(f"{file} lacks {error}. Export it again, or check --format.") from None
    except (
        ValueError,
        TypeError,
        IndexError,
        AttributeError,
        OverflowError,
        msgspec.DecodeError,
        etree.XMLSyntaxError,
    ) as error:
        raise UserError(f"{file} can't be read: {error}. Mend it, or export it again.") from None


def each_file(read: Callable[[Address], Reading]) -> Reader:
    """For a format with many pages in a file."""

    def reader(files: Sequence[Address], _: Listing) -> Iterator[Reading]:
        for file in files:
            with errors_named_after(file):
                reading = read(file)
            yield reading

    return reader


def each_page(read: Callable[[Address], LabelledImage]) -> Reader:
    """For a format with a file for each page. A folder is taken to have been labelled together."""

    def reader(files: Sequence[Address], listing: Listing) -> Iterator[Reading]:
        for _, together in groupby(sorted(files, key=folder_of), folder_of):
            entries = []
            for file in together:
                with errors_named_after(file):
                    entry = read(file)
                inner = listing.inner_path(file).rpartition("/")[0]
                if inner and "/" not in entry.image:
                    entry.places, entry.image = (*entry.places, relative(file, entry.image)), f"{inner}/{entry.image}"
                entries.append(entry)
            yield Reading(entries)

    return reader


def text_of(file: Address) -> str:
    return decode_text(file.read_bytes(), file)


def json_of(file: Address, kind: type[T]) -> T:
    return msgspec.json.decode(text_of(file), type=kind, strict=False)


def xml_of(file: Address) -> Element:
    parser = etree.XMLParser(
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        remove_blank_text=True,
        collect_ids=False,
        huge_tree=True,
    )
    root = etree.fromstring(file.read_bytes(), parser)
    declared: Any = root.getroottree().docinfo.internalDTD
    if declared is not None and declared.entities():  # libxml2 expands them in attributes whatever it is told
        raise UserError(f"{file} declares XML entities, which aren't expanded here. Write their text out.")
    return root


def slashed(name: str) -> str:
    return name.strip().replace("\\", "/")


def whole_number(text: str | float | None) -> int | None:
    if text is None or text == "":
        return None
    if not float(text).is_integer():
        raise ValueError(f"the order {text!r} isn't a whole number")
    return int(float(text))


def sized_box(x: float, y: float, width: float, height: float) -> Box:
    return x, y, x + width, y + height


def box_around(numbers: Sequence[float]) -> Box:
    """The upright box of `x, y, x, y, ...`."""
    if len(numbers) % 2 or not numbers:
        raise ValueError(f"a shape has {len(numbers)} coordinates, which don't make points")
    xs, ys = numbers[::2], numbers[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def numbers_in(points: str) -> list[float]:
    return [float(number) for number in re.split(r"[\s,;]+", points.strip())]


def turned_box(x: float, y: float, half_width: float, half_height: float, degrees: float, ellipse: bool = False) -> Box:
    """The upright box of a rectangle or an ellipse that is turned about its centre."""
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    reach = math.hypot if ellipse else lambda a, b: abs(a) + abs(b)
    dx, dy = reach(half_width * cos, half_height * sin), reach(half_width * sin, half_height * cos)
    return x - dx, y - dy, x + dx, y + dy
