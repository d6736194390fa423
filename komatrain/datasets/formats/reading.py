"""What a reader returns: a source's labels as it states them, before images are found and classes mapped."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

import msgspec
from lxml import etree
from msgspec import Struct

from komatrain.datasets.corpus.corpus import Note
from komatrain.datasets.corpus.licences import Licence
from komatrain.datasets.formats.shapes import Shape
from komatrain.datasets.io.folders import Listing, folder_of, relative
from komatrain.datasets.io.images import Address
from komatrain.datasets.io.xml_parsing import parsed_xml
from komatrain.errors import UserError
from komatrain.files import decode_text
from komatrain.labels import Label
from komatrain.pages import DIRECTIONS, Direction, Layout, Page

T = TypeVar("T")
Element = etree._Element
NO_CLASS = "(no label)"
"""The class of a shape that names none, so that `--map` can."""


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
    layout: Layout | None = None
    finished: bool | None = None
    """Whether someone labelled it. None where the format writes an untouched page like an empty one."""
    annotated: tuple[Label, ...] | None = None
    """Only where the format says so page by page."""
    machine_made: bool | tuple[str, ...] = False
    """As in `Page`, but by class name."""
    marked: bool = False
    """It came back with komatrain's mark of what a model made, whether or not that has lapsed."""
    unknown_classes: tuple[str, ...] = ()
    """Classes that aren't complete on this image, such as one with a shape that couldn't be read."""
    spread: bool = False
    is_slice: bool = False
    passed_over: tuple[str, ...] = ()
    """The class name of each point, line and the like, which has no box."""
    suggestions_removed: bool = False
    """Boxes were suggested here, and it was submitted with none. That may be a slip, not an empty page."""
    original: Page | None = None
    """From a pages file: its window and other fields carry over."""

    def state_annotated(self, labels: Iterable[Label]) -> None:
        """Take komatrain's own record of what is complete, unless someone has since drawn another class."""
        stated = tuple(labels)
        self.finished = True
        if {shape.name for shape in self.shapes} <= {*stated, *self.unknown_classes}:
            self.annotated = stated

    def pass_over_unreadable(self, name: str) -> None:
        """Something of this class is on the page, and nobody knows where: it mustn't train as background."""
        self.passed_over += (name,)
        self.unknown_classes += (name,)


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
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError, msgspec.DecodeError) as error:
        raise UserError(f"{file} can't be read: {error}. Mend it, or export it again.") from None


def mark_predictions(entries: Sequence[LabelledImage]) -> None:
    """A score gives a prediction away. Where its class has no box, that is the model's finding too."""
    predicted = {shape.name for entry in entries for shape in entry.shapes if shape.score is not None}
    if not predicted:
        return
    for entry in entries:
        if entry.machine_made is False:
            scored = {shape.name for shape in entry.shapes if shape.score is not None}
            absent = predicted - {shape.name for shape in entry.shapes}
            entry.machine_made = tuple(sorted(scored | absent)) or False


def _on_one_line(title: str | None) -> str | None:
    """A title that is wrapped in its file still names one book, which a user must be able to type."""
    return title and re.sub(r" *[\x00-\x1f\x7f][\x00-\x20\x7f]*", " ", title).strip()


def each_file(read: Callable[[Address], Reading]) -> Reader:
    """For a format with many pages in a file."""

    def reader(files: Sequence[Address], _: Listing) -> Iterator[Reading]:
        for file in files:
            with errors_named_after(file):
                reading = read(file)
            for entry in reading.entries:
                entry.book = _on_one_line(entry.book)
                entry.likely_book = _on_one_line(entry.likely_book)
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
                    entry.places += (relative(file, entry.image),)
                    entry.image = f"{inner}/{entry.image}"
                entries.append(entry)
            mark_predictions(entries)
            yield Reading(entries)

    return reader


def text_of(file: Address) -> str:
    return decode_text(file.read_bytes(), file)


def json_of(file: Address, kind: type[T]) -> T:
    return msgspec.json.decode(text_of(file), type=kind, strict=False)


def xml_of(file: Address, keep_spaces: bool = False) -> Element:
    return parsed_xml(file.read_bytes(), file, keep_spaces)


def slashed(name: str) -> str:
    return name.strip().replace("\\", "/")


def direction_of(stated: object) -> Direction | None:
    spelled = str(stated or "").strip().lower()
    if spelled and spelled not in DIRECTIONS:
        raise ValueError(f"the direction {stated!r} is neither rtl nor ltr")
    return next((direction for direction in DIRECTIONS if direction == spelled), None)


def whole_number(text: str | float | None) -> int | None:
    if text is None or text == "":
        return None
    if not float(text).is_integer():
        raise ValueError(f"the order {text!r} isn't a whole number")
    return int(float(text))


def words_among(attributes: Mapping[str, object]) -> str | None:
    """The transcription among a shape's attributes, under the names that people give it."""
    by_name = {name.lower(): value for name, value in attributes.items()}
    values = (by_name.get(name) for name in ("words", "transcription", "text"))
    return next((value for value in values if isinstance(value, str) and value), None)
