"""Files of anyone's predictions, as pages. Their images needn't be at hand."""

import posixpath
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.formats import coco
from komatrain.datasets.formats.reading import Reading, errors_named_after, json_of
from komatrain.datasets.formats.registry import summary_of
from komatrain.datasets.ingest.class_names import as_labels, meanings, own_labels
from komatrain.datasets.ingest.importer import open_source
from komatrain.datasets.ingest.page_builder import PageBuilder, stated_header
from komatrain.datasets.ingest.source_classes import class_labels, labels_with_boxes
from komatrain.datasets.ingest.sources import SourceOptions
from komatrain.datasets.io.folders import exists, relative, telling_folders
from komatrain.datasets.io.images import Address
from komatrain.errors import UserError
from komatrain.pages import Page, read_pages


def _coco_results(file: Address, corpus: Corpus) -> Reading:
    """The ids are those of the COCO file that the corpus came from, or else those that `convert --to coco` gives."""
    origins = {source.location for source in corpus.sources}
    if len(origins) == 1 and (origin := origins.pop()) and origin.endswith(".json"):
        if not Path(origin).is_file():
            raise UserError(f"{file} numbers its images as {origin} does, which is gone. Prepare the corpus again.")
        anchor, dataset = Address(origin), json_of(Address(origin), coco.Dataset)
    else:
        anchor, dataset = file, msgspec.convert(coco.as_coco(corpus.pages), coco.Dataset)
    with errors_named_after(file):
        results = json_of(file, list[coco.Annotation])
        # Ultralytics writes each image's name, and an id of its own.
        named: dict[str, list[coco.Id]] = {}
        for image in dataset.images:
            named.setdefault(posixpath.basename(image.file_name), []).append(image.id)
        for result in results:
            if result.file_name and len(ids := named.get(result.file_name, [])) != 1:
                raise ValueError(f"{len(ids)} of the corpus's images are called {result.file_name}")
            result.image_id = named[result.file_name][0] if result.file_name else result.image_id
        return Reading(coco.entries_of(anchor, dataset, results))


def read_predictions(path: Path, corpus: Corpus, class_map: Mapping[str, str]) -> tuple[list[Page], bool]:
    """The pages, and whether their books' names are only a guess. Classes may be the corpus's own labels."""
    file = Address(str(path.resolve()))
    options = SourceOptions(str(path), map=dict(class_map.items()), labels=corpus.labels)
    if path.suffix.lower() == ".jsonl":
        return _relabelled(read_pages(path), class_map, corpus), False
    if path.is_file() and path.suffix.lower() == ".json" and {"image_id", "category_id"} <= summary_of(file).keys:
        readings = [_coco_results(file, corpus)]
        labels = class_labels(readings, options)
    elif (opened := open_source(options)).format == "pages":
        files = sorted({reading.entries[0].file.path for reading in opened.readings if reading.entries})
        return _relabelled([page for own in files for page in read_pages(own)], class_map, corpus), False
    else:
        readings = opened.readings
        labels = class_labels(readings, options, opened.format)
    pages = []
    for reading in readings:
        found = labels_with_boxes(reading, labels)
        build = PageBuilder(labels, found, empty_is_negative=True, keeps_scores=True)
        for entry in reading.entries:
            image = next(filter(exists, entry.places), relative(entry.file, entry.image))
            page, _ = build(entry, image, stated_header(entry))
            folders = telling_folders(posixpath.dirname(entry.image))
            book = entry.book or (folders[-1] if folders else entry.likely_book or path.stem)
            known = tuple(label for label in page.annotated if label in found) or page.annotated
            pages.append(replace(page, book=book, annotated=known))
    return pages, True


def _relabelled(pages: list[Page], class_map: Mapping[str, str], corpus: Corpus) -> list[Page]:
    """A pages file's labels are labels already, so only the user's map changes them."""
    if not class_map:
        return pages
    names = sorted({label for page in pages for label in page.labels})
    labels = as_labels(meanings(names, class_map, own_labels([*corpus.labels, *names])))
    return [
        replace(
            page,
            annotated=tuple(dict.fromkeys(label for name in page.annotated if (label := labels[name]))),
            regions=tuple(replace(region, label=label) for region in page.regions if (label := labels[region.label])),
        )
        for page in pages
    ]
