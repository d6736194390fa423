"""Reading sources into pages, each with its book, and with a record of where it came from."""

import posixpath
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from komatrain.console import say
from komatrain.datasets.corpus.corpus import UNREADABLE, Note, Source
from komatrain.datasets.formats import manga109
from komatrain.datasets.formats.reading import LabelledImage, Reading
from komatrain.datasets.formats.registry import FORMATS, detect
from komatrain.datasets.ingest.class_names import BALLOON, folded, own_labels, usual
from komatrain.datasets.ingest.drafts import Draft
from komatrain.datasets.ingest.image_finder import ImageFinder, without_upload_folders
from komatrain.datasets.ingest.page_builder import PageBuilder, stated_header
from komatrain.datasets.ingest.source_classes import always_scored, class_labels, labels_with_boxes
from komatrain.datasets.ingest.sources import SourceOptions, first_group, settled_licence
from komatrain.datasets.ingest.suggestions import Suggestions, add_what_was_suggested, require_known_maker
from komatrain.datasets.io.folders import Listing, book_name, folder_of, relative, telling_folders
from komatrain.datasets.io.images import Address, Header, read_header
from komatrain.datasets.io.unreadable import OnUnreadable
from komatrain.errors import UserError, nearest
from komatrain.labels import Label


@dataclass
class Opened:
    options: SourceOptions
    format: str
    listing: Listing
    readings: list[Reading]
    damage: list[UserError]
    """What couldn't be read among its files."""


@dataclass
class Imported:
    source: Source
    drafts: list[Draft]
    notes: list[Note]
    mapped_by_user: bool = False
    """The user has said that these balloons are text."""


def open_source(options: SourceOptions, damage: list[UserError] | None = None) -> Opened:
    """`damage` collects the errors of books and images that can't be read. Without it they are raised."""
    listing = Listing(Path(options.path).resolve(), options.name_encoding, None if damage is None else damage.append)
    if not listing.files and damage:
        return Opened(options, "", listing, [], damage)
    try:
        name, files = detect(listing, options.format)
    except UserError as error:  # the labels may be in what couldn't be read
        raise UserError(" ".join(str(one) for one in (*(damage or ()), error))) from None
    read = FORMATS[name].read
    if not (options.labels or options.map):  # only these can ask for an optional class
        read = FORMATS[name].read_without_optional or read
    readings = [reading for reading in read(files, listing) if reading.entries or reading.notes]
    if not any(reading.entries for reading in readings):
        approved = ", or none that is approved" if name == "inkwell" else ""
        raise UserError(f"{options.path} has no pages{approved}.")
    return Opened(options, name, listing, readings, damage or [])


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
    if inner := telling_folders(without_upload_folders(path).rpartition("/")[0]):
        return inner if image else (*telling_folders(images.inner_path(entry.file).rpartition("/")[0]), *inner)
    if entry.likely_book:
        return (entry.likely_book,)
    return telling_folders(folder_of(image or entry.file)) or (book_name(images.root.name),)


def _with_likely_places(entries: Sequence[LabelledImage], found: Sequence[Address | None]) -> list[Address | None]:
    """A lost image is placed beside those of its folder that were found, so that it keeps its page's number."""
    pairs = list(zip(entries, found, strict=True))
    neighbours = {(entry.file, posixpath.dirname(entry.image)): image for entry, image in pairs if image}
    places = list(found)
    for index, (entry, image) in enumerate(pairs):
        folder, name = posixpath.split(entry.image)
        if name and image is None and (neighbour := neighbours.get((entry.file, folder))):
            places[index] = relative(neighbour, name)
    return places


def _find_images(
    opened: Opened, suggestions: Suggestions, unreadable: OnUnreadable
) -> tuple[Listing, list[Address | None]]:
    """Where the images were looked for, and each entry's image."""
    options = opened.options
    root = opened.listing.root
    entries = [entry for reading in opened.readings for entry in reading.entries]
    damage: list[UserError] = []
    if options.images:
        if not Path(options.images).exists():
            raise UserError(f"--images {options.images}: no such folder.")
        images = Listing(Path(options.images).resolve(), options.name_encoding, damage.append)
    elif root.is_dir() or opened.listing.files[0].member:
        images = opened.listing
    else:
        images = Listing(root.parent, options.name_encoding, damage.append)
    if options.no_images:
        return images, [None] * len(entries)
    finder = ImageFinder(images, told=bool(options.images), suggestions=suggestions, from_cvat=opened.format == "cvat")
    found = finder.find_all(entries)
    missing = [entry for entry, image in zip(entries, found, strict=True) if entry.image and image is None]
    if missing or options.images:  # otherwise these are only the neighbours of a file of labels
        for error in damage:
            unreadable(error)
    if missing and (damage or opened.damage) and any(found):
        unreadable(UserError(f"{finder.not_found(missing, len(entries))} They may be in what couldn't be read."))
        return images, _with_likely_places(entries, found)
    if missing:
        raise UserError(
            f"{finder.not_found(missing, len(entries))} "
            "Say where they are with --images DIR, or take the boxes alone with --no-images."
        )
    return images, found


def _header(entry: LabelledImage, image: Address | None, unreadable: OnUnreadable) -> Header | None:
    """None for an image that can't be read."""
    if image is None:
        return stated_header(entry)
    try:
        image.virtual_path.encode()
        return read_header(image)
    except UnicodeEncodeError:
        unreadable(UserError(f"The name {image.virtual_path!r} isn't valid Unicode. Rename it."))
    except UserError as error:
        unreadable(error)
    return None


def _draft(
    entry: LabelledImage,
    image: Address | None,
    header: Header | None,
    build: PageBuilder,
    book: tuple[str, ...],
    options: SourceOptions,
) -> Draft:
    if header:
        page, notes = build(entry, image, header)
    else:
        # With its boxes where its size is known, since they decide whether a spread is one page or two.
        sized = entry if entry.size and min(entry.size) >= 1 else replace(entry, size=(1, 1), shapes=[])
        page, _ = build(sized, image, stated_header(sized))
        notes = [Note(UNREADABLE, "")]
    *above, name = (unicodedata.normalize("NFC", part) for part in book)
    numbered = entry.spread or not options.spreads  # a source that knows nothing of spreads leaves no room for them
    return Draft(
        page=page,
        entry=entry,
        notes=notes,
        book=(*above, unicodedata.normalize("NFC", options.book_prefix) + name),
        spread=entry.spread or options.spreads,
        source_path=options.path,
        number=entry.number if numbered else None,
        left_out=header is None,
    )


def _source(opened: Opened, reading: Reading, text_boxes: str | None) -> Source:
    root = opened.listing.root
    return Source(
        name=root.name if root.is_dir() else f"{root.parent.name}/{root.name}",
        format=opened.format,
        licence=settled_licence(reading.licence, opened.options),
        credit=opened.options.credit or reading.credit,
        label_version=reading.label_version,
        text_boxes=reading.text_boxes or text_boxes,
        location=str(reading.entries[0].file.path) if opened.format == "coco" and reading.entries else None,
    )


def _imported(opened: Opened, labels: dict[str, Label | None], unreadable: OnUnreadable) -> Iterator[Imported]:
    options = opened.options
    suggestions = Suggestions()
    images, found = _find_images(opened, suggestions, unreadable)
    remaining = iter(found)
    for reading in opened.readings:
        build = PageBuilder(
            labels=labels,
            annotated=labels_with_boxes(reading, labels),
            direction=options.direction or reading.usual_direction,
            layout=options.layout,
            style=options.style,
            are_slices=options.strip,
            empty_is_negative=options.empty == "negative",
            always_scored=always_scored(reading, labels) if opened.format == "pages" else (),
            dropped_quietly=reading.optional_classes,
        )
        drafts = []
        for entry, image in zip(reading.entries, remaining, strict=False):
            if entry.image and image is None and not options.no_images:
                reading.notes.append(Note(UNREADABLE, entry.image))
                continue
            if not (suggested := suggestions.for_image(image)):
                require_known_maker(entry)
            elif not entry.original:  # a pages file has the last word on itself
                add_what_was_suggested(entry, suggested, labels, options.strip)
            header = _header(entry, image, unreadable)
            drafts.append(_draft(entry, image, header, build, _book_of(entry, image, images, options), options))
        used = {shape.name for entry in reading.entries for shape in entry.shapes}
        balloons = {name for name in used if labels[name] == "text" and usual(name) == BALLOON}
        text_boxes = "lettering" if "text" in build.annotated else None
        if balloons:
            text_boxes = "balloons"
            say(f"{options.path}: the {', '.join(sorted(balloons))} outlines stand in for text.")
        mapped = {folded(str(name)) for name in options.map}
        by_user = bool(balloons) and all(folded(name) in mapped for name in balloons)
        yield Imported(_source(opened, reading, text_boxes), drafts, reading.notes, by_user)


def _add_coo(opened: Sequence[Opened]) -> list[Imported]:
    """Move COO's sound effects onto Manga109's pages, if there are any. What is returned only credits COO."""
    manga = [(one, reading) for one in opened if one.format == "manga109" for reading in one.readings]
    sounds = [(one, reading) for one, reading in manga if manga109.is_coo(reading)]
    if len(sounds) == len(manga):
        return []
    credited = []
    for one, coo in sounds:
        for _, reading in manga:
            if not manga109.is_coo(reading):
                manga109.add_sound_effects(reading, coo)
        one.readings.remove(coo)
        books = tuple(dict.fromkeys(one.options.book_prefix + (entry.book or "") for entry in coo.entries))
        licence = settled_licence(coo.licence, one.options)
        source = Source("COO", "manga109", books, licence, coo.credit, coo.label_version)
        credited.append(Imported(source, [], coo.notes))
    return credited


def _require_classes_for(wanted: Sequence[Label], labels: Sequence[Mapping[str, Label | None]]) -> None:
    found = {label for own in labels for label in own.values()}
    names = list(dict.fromkeys(name for own in labels for name in own))
    for label in wanted:
        if label not in found:
            raise UserError(
                f"--label {label}: no source has a class of that name. {nearest(label, names)} "
                f"To rename a class, add --map NAME={label}."
            )


def import_sources(sources: Sequence[SourceOptions], unreadable: OnUnreadable) -> list[Imported]:
    opened = [open_source(options, []) for options in sources]
    for error in (error for one in opened for error in one.damage):
        unreadable(error)
    credited = _add_coo(opened)
    opened = [one for one in opened if one.readings]
    labels = [class_labels(one.readings, one.options, one.format) for one in opened]
    _require_classes_for(own_labels(label for one in opened for label in one.options.labels), labels)
    imported = [part for one, own in zip(opened, labels, strict=True) for part in _imported(one, own, unreadable)]
    return [*imported, *credited]
