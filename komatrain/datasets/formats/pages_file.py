"""komatrain's own pages files. A corpus's pages bring their sources' licences with them."""

import os
from collections.abc import Iterator, Sequence

from komatrain.datasets.corpus.corpus import FORMAT_VERSION, MANIFEST, PAGES, Manifest, Source
from komatrain.datasets.formats.reading import FileSummary, LabelledImage, Reading, slashed, text_of
from komatrain.datasets.formats.shapes import shapes_of
from komatrain.datasets.formats.writing import Export, Written
from komatrain.datasets.io.folders import Listing, exists, relative
from komatrain.datasets.io.images import Address
from komatrain.datasets.slicing import in_pieces
from komatrain.files import parse_versioned
from komatrain.pages import Page, encoded_pages, image_path, parse_pages


def recognises(file: FileSummary) -> bool:
    return file.name.endswith(".jsonl") or {"book", "page", "width"} <= file.keys


def _places(file: Address, page: Page) -> tuple[Address, ...]:
    if page.image is None:
        return ()
    place = relative(file, page.image)
    if file.member is None:
        place = relative(file, image_path(page, os.path.dirname(file.path)) or page.image)
    if page.member is None:
        return (place,)
    member = page.member if place.member is None else f"{place.member}/{page.member}"
    return (Address(place.path, member, page.member_encoding or place.encoding),)


def _entry(file: Address, page: Page) -> LabelledImage:
    return LabelledImage(
        file,
        slashed(page.image or "") + ("" if page.member is None else f"/{page.member}"),
        shapes_of(page),
        (page.width, page.height),
        places=_places(file, page),
        book=page.book,
        number=page.page,
        direction=page.direction,
        layout=page.layout,
        is_slice=page.is_slice,
        finished=True,
        annotated=page.annotated,
        machine_made=page.machine_made is True or tuple(sorted(page.machine_labels)) or False,
        original=page,
    )


def read(files: Sequence[Address], _: Listing) -> Iterator[Reading]:
    for file in files:
        entries = [_entry(file, page) for page in in_pieces(parse_pages(text_of(file), file))]
        sources: Sequence[Source] = ()
        if file.file_name == PAGES and exists(manifest := relative(file, MANIFEST)):
            sources = parse_versioned(text_of(manifest), Manifest, FORMAT_VERSION, manifest).sources
        # A book that several sources share takes the strictest licence among them.
        for source in sorted(sources, key=lambda source: bool(source.licence.commercial)):
            own = [entry for entry in entries if entry.book in source.books]
            entries = [entry for entry in entries if entry.book not in source.books]
            yield Reading(own, (), source.licence, source.credit, source.label_version, source.text_boxes)
        yield Reading(entries)


def write(export: Export) -> Written:
    return Written(encoded_pages(export.pages, export.out))
