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
from komatrain.datasets.ingest.importer import class_labels, open_source
from komatrain.datasets.ingest.page_builder import PageBuilder, stated_header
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
    """The pages, and whether their books' names are only a guess."""
    file, options = Address(str(path.resolve())), SourceOptions(str(path), map=dict(class_map.items()))
    if path.is_file() and path.suffix.lower() == ".json" and {"image_id", "category_id"} <= summary_of(file).keys:
        readings = [_coco_results(file, corpus)]
    elif path.suffix.lower() == ".jsonl":
        return read_pages(path), False
    elif (opened := open_source(options)).format == "pages":
        return [page for own in {r.entries[0].file.path for r in opened.readings} for page in read_pages(own)], False
    else:
        readings = opened.readings
    labels, pages = class_labels(readings, options), []
    for reading in readings:
        found = tuple(
            sorted({label for entry in reading.entries for shape in entry.shapes if (label := labels[shape.name])})
        )
        for entry in reading.entries:
            image = next(filter(exists, entry.places), relative(entry.file, entry.image))
            page, _ = PageBuilder(labels, found, None, None, empty_is_negative=True, keeps_scores=True)(
                entry, image, stated_header(entry)
            )
            folders = telling_folders(posixpath.dirname(entry.image))
            known = tuple(label for label in page.annotated if label in found) or page.annotated
            pages.append(
                replace(
                    page,
                    book=entry.book or (folders[-1] if folders else entry.likely_book or path.stem),
                    annotated=known,
                )
            )
    return pages, True
