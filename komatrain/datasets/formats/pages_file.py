"""komatrain's own pages files. A corpus's pages bring their sources' licences with them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from komatrain.datasets.corpus.corpus import FORMAT_VERSION, Manifest, Source
from komatrain.datasets.formats.reading import FileSummary, LabelledImage, Reading, Shape, slashed, text_of
from komatrain.datasets.io.folders import Listing, exists, relative
from komatrain.datasets.io.images import Address
from komatrain.files import parse_versioned
from komatrain.pages import Page, parse_pages, write_pages


def recognises(file: FileSummary) -> bool:
    return file.name.endswith(".jsonl") or {"book", "page", "width"} <= file.keys


def _entry(file: Address, page: Page) -> LabelledImage:
    places: tuple[Address, ...] = () if page.image is None else (relative(file, page.image),)
    if page.member is not None:
        places = tuple(Address(place.path, page.member) for place in places)
    return LabelledImage(
        file,
        slashed(page.image or "") + ("" if page.member is None else f"/{page.member}"),
        [Shape(region.label, region.box, region.order, region.score, region.panel) for region in page.regions],
        (page.width, page.height),
        places=places,
        book=page.book,
        number=page.page,
        direction=page.direction,
        finished=True,
        annotated=page.annotated,
        machine_made=page.machine_made,
        original=page,
    )


def read(files: Sequence[Address], _: Listing) -> Iterator[Reading]:
    for file in files:
        entries = [_entry(file, page) for page in parse_pages(text_of(file), file)]
        sources: Sequence[Source] = ()
        if file.file_name == "pages.jsonl" and exists(manifest := relative(file, "corpus.json")):
            sources = parse_versioned(text_of(manifest), Manifest, FORMAT_VERSION, manifest).sources
        # A book that several sources share takes the strictest licence among them.
        for source in sorted(sources, key=lambda source: bool(source.licence.commercial)):
            own = [entry for entry in entries if entry.book in source.books]
            entries = [entry for entry in entries if entry.book not in source.books]
            yield Reading(own, (), source.licence, source.credit, source.label_version, source.text_boxes)
        yield Reading(entries)


def write(pages: Sequence[Page], out: Path, _: bool) -> None:
    write_pages(out, pages)
