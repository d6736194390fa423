"""Reading sources into pages, each with its book, and with a record of where it came from."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from komatrain.console import say
from komatrain.datasets.corpus.corpus import Note, Source
from komatrain.datasets.formats import manga109
from komatrain.datasets.formats.reading import LabelledImage, Reading
from komatrain.datasets.formats.registry import FORMATS, detect
from komatrain.datasets.ingest.class_names import BALLOON, as_labels, meanings, usual
from komatrain.datasets.ingest.image_finder import ImageFinder
from komatrain.datasets.ingest.page_builder import PageBuilder, stated_header
from komatrain.datasets.ingest.sources import SourceOptions, first_group, settled_licence
from komatrain.datasets.io.folders import Listing, book_name, folder_of, telling_folders
from komatrain.datasets.io.images import Address, read_header
from komatrain.errors import UserError
from komatrain.labels import Label
from komatrain.pages import Page


@dataclass
class Opened:
    options: SourceOptions
    format: str
    listing: Listing
    readings: list[Reading]


class Draft(Struct, gc=False):
    """A page whose number isn't settled yet."""

    page: Page
    entry: LabelledImage
    notes: list[Note]
    book: tuple[str, ...]
    """The book's name, after the folders above it that can tell it from a namesake."""
    spread: bool
    source_path: str


@dataclass
class Imported:
    source: Source
    drafts: list[Draft]
    notes: list[Note]
    mapped_by_user: bool = False
    """The user has said that these balloons are text."""


def open_source(options: SourceOptions) -> Opened:
    listing = Listing(Path(options.path).resolve())
    name, files = detect(listing, options.format)
    readings = [reading for reading in FORMATS[name].read(files, listing) if reading.entries or reading.notes]
    if not any(reading.entries for reading in readings):
        raise UserError(f"{options.path} has no pages{', or none that is approved' * (name == 'inkwell')}.")
    return Opened(options, name, listing, readings)


def class_labels(readings: Sequence[Reading], options: SourceOptions) -> dict[str, Label | None]:
    counts = Counter(shape.name for reading in readings for entry in reading.entries for shape in entry.shapes)
    names = [*counts, *(name for reading in readings for name in reading.declared_classes)]
    meaning = meanings(names, {str(name): label for name, label in options.map.items()})
    if unknown := [name for name in counts if meaning[name] is None]:
        listed = ", ".join(f"{name} ({count})" for name, count in counts.most_common())
        mend = " ".join(f"--map {shlex.quote(name + '=LABEL')}" for name in unknown)
        raise UserError(
            f"{options.path} has classes that mean nothing here. Its classes are: {listed}. "
            f"Add {mend}, where each LABEL is text, sfx, panel or ignore."
        )
    return as_labels(meaning)


def _book_of(entry: LabelledImage, image: Address | None, images: Listing, options: SourceOptions) -> tuple[str, ...]:
    if options.book_pattern:
        name = (image.file_name if image else entry.image.rpartition("/")[2]) or entry.book or ""
        book = first_group(options.book_pattern, name, "--book-pattern") or first_group(
            options.book_pattern, entry.image, "--book-pattern"
        )
        if not book:
            raise UserError(f"--book-pattern {options.book_pattern!r} finds no book in {name!r}.")
        return (book,)
    if entry.book:
        return (entry.book,)
    path = images.inner_path(image) if image and images.holds(image) else entry.image
    whole = telling_folders(folder_of(image or entry.file))
    if inner := telling_folders(path.rpartition("/")[0]):
        return inner if image else (*telling_folders(images.inner_path(entry.file).rpartition("/")[0]), *inner)
    return (entry.likely_book,) if entry.likely_book else whole or (book_name(images.root.name),)


def import_source(opened: Opened) -> Iterator[Imported]:
    options, root = opened.options, opened.listing.root
    images = opened.listing if root.is_dir() or opened.listing.files[0].member else Listing(root.parent)
    if options.images:
        if not Path(options.images).exists():
            raise UserError(f"--images {options.images}: no such folder.")
        images = Listing(Path(options.images).resolve())
    entries = [entry for reading in opened.readings for entry in reading.entries]
    labels = class_labels(opened.readings, options)
    finder = ImageFinder(images, told=bool(options.images), from_cvat=opened.format == "cvat")
    found = iter([None] * len(entries) if options.no_images else finder.find_all(entries))
    for reading in opened.readings:
        used = {shape.name for entry in reading.entries for shape in entry.shapes}
        annotated = tuple(sorted({label for name in used if (label := labels[name])}))
        assemble = PageBuilder(
            labels, annotated, options.direction or reading.usual_direction, options.style, options.empty == "negative"
        )
        drafts = []
        for entry, image in zip(reading.entries, found, strict=False):
            page, notes = assemble(entry, image, read_header(image, entry.size) if image else stated_header(entry))
            *above, book = _book_of(entry, image, images, options)
            drafts.append(
                Draft(
                    page,
                    entry,
                    notes,
                    (*above, options.book_prefix + book),
                    entry.spread or options.spreads,
                    options.path,
                )
            )
        balloons = {name for name in used if labels[name] == "text" and usual(name) == BALLOON}
        if balloons:
            say(f"{options.path}: the {', '.join(sorted(balloons))} outlines stand in for text.")
        source = Source(
            name=root.name if root.is_dir() else f"{root.parent.name}/{root.name}",
            format=opened.format,
            licence=settled_licence(reading.licence, options),
            credit=options.credit or reading.credit,
            label_version=reading.label_version,
            text_boxes=reading.text_boxes or ("balloons" if balloons else "lettering" if "text" in annotated else None),
            location=str(reading.entries[0].file.path) if opened.format == "coco" and reading.entries else None,
        )
        mapped = {str(name).casefold() for name in options.map}
        yield Imported(
            source, drafts, reading.notes, bool(balloons) and all(name.casefold() in mapped for name in balloons)
        )


def import_sources(sources: Sequence[SourceOptions]) -> list[Imported]:
    opened = [open_source(options) for options in sources]
    manga = [(one, reading) for one in opened if one.format == "manga109" for reading in one.readings]
    sounds = [(one, reading) for one, reading in manga if manga109.is_coo(reading)]
    credited = []
    if len(sounds) < len(manga):  # COO adds to Manga109's pages, where there are any
        for one, coo in sounds:
            for _, reading in manga:
                if not manga109.is_coo(reading):
                    manga109.add_sound_effects(reading, coo)
            one.readings.remove(coo)
            books = tuple(dict.fromkeys(entry.book or "" for entry in coo.entries))
            licence = settled_licence(coo.licence, one.options)
            credited.append(Imported(Source("COO", "manga109", books, licence, coo.credit, coo.label_version), [], []))
    return [*(imported for one in opened for imported in import_source(one)), *credited]
