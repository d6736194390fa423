"""`komatrain audit`: what in a corpus's labels could hold a model back, or flatter it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Corpus, Note
from komatrain.datasets.corpus.duplicates import near_pairs
from komatrain.datasets.io.images import address_of
from komatrain.evaluation.ready import Truth
from komatrain.files import PathLike
from komatrain.geometry import Array, as_box, iou, overlap, short_side

TINY = 12
"""Pixels on the short side."""
DUPLICATE_IOU, NESTED_SHARE, GRAZING_SHARE = 0.9, 0.9, 0.25
MOST_LISTED = 10_000
"""Findings about boxes, of one kind and label. Pairs of boxes can run into millions, so the rest are only counted."""


@dataclass(frozen=True)
class Audit:
    pages: int
    regions: dict[str, int]
    counts: dict[str, int]
    """How many findings there are of each kind."""
    ceilings: dict[str, dict[str, float]]
    """By book, then label, for the labels that people made."""
    findings: list[Note]


def _suspect_boxes(truth: Truth) -> Iterator[tuple[str, Array]]:
    """In blocks: a kind of finding, and a row of one or two regions for each case."""
    yield "tiny", np.argwhere(short_side(truth.boxes) < TINY)
    for i, j in truth.meetings(truth.boxes, truth.page):
        pairs = np.column_stack([i, j])[i < j]
        a, b = truth.boxes[pairs.T]
        share = overlap(a, b) / truth.areas[pairs].min(axis=1)
        tests = {
            "duplicated": iou(a, b) >= DUPLICATE_IOU,
            "nested": share >= NESTED_SHARE,
            "overlapping": share >= GRAZING_SHARE,
            "overlapping by under a quarter": share > 0,
        }
        first_to_hold = np.argmax(list(tests.values()), axis=0)
        yield from ((kind, pairs[first_to_hold == number]) for number, kind in enumerate(tests))


def _box_findings(truth: Truth) -> tuple[list[Note], Counter[str]]:
    notes = []
    counts: Counter[str] = Counter()
    for kind, cases in _suspect_boxes(truth):
        for regions in cases[: max(0, MOST_LISTED - counts[kind])]:
            boxes = " and ".join(str(list(as_box(box))) for box in truth.boxes[regions])
            notes.append(Note(kind, truth.pages[truth.page[regions[0]]].name, f"{truth.label} {boxes}"))
        counts[kind] += len(cases)
    return notes, counts


def _ceilings(corpus: Corpus) -> dict[str, dict[str, float]]:
    pages = [page.as_people_labelled_it() for page in corpus.pictures]
    ceilings: dict[str, dict[str, float]] = {}
    for label in corpus.labels:
        if len(truth := Truth.where_annotated(pages, corpus.spec(label))):
            books, book = np.unique([page.book for page in truth.pages], return_inverse=True)
            regions = np.bincount(book[truth.page])
            ready = np.bincount(book[truth.page], truth.as_own_crops.is_ready)
            for number in np.flatnonzero(regions):
                ceilings.setdefault(str(books[number]), {})[label] = float(ready[number] / regions[number])
    return ceilings


def _leaks(corpus: Corpus) -> Iterator[Note]:
    for split, other in (("val", "train"), ("test", "train"), ("val", "test")):
        for page, twin, bits in near_pairs(corpus.split(split), corpus.split(other)):
            detail = f"in {split}, and {twin.name} ({address_of(twin)}) in {other}; {bits} bits differ"
            yield Note("nearly the same page across the split", page.name, detail)


def _with_images(notes: Iterable[Note], corpus: Corpus) -> list[Note]:
    """Where each page's image is now. A note on a page that was left out keeps the file that it names."""
    images = {page.name: str(address_of(page)) for page in corpus.pages if page.image}
    return [replace(note, image=images.get(note.page, note.image)) for note in notes]


def audit(data: PathLike, *, model: PathLike | None = None) -> Audit:
    """With a `model`, also list the labels that it finds probably missing or wrong."""
    corpus = Corpus.load(data)
    findings = [*corpus.notes, *_leaks(corpus)]
    if model is not None:
        from komatrain.labelling.label_checks import doubtful_labels

        findings += doubtful_labels(model, corpus.pictures)
    counts = Counter(note.kind for note in findings)
    regions = {}
    for label in corpus.labels:
        if len(truth := Truth.where_annotated(corpus.pictures, corpus.spec(label))):
            regions[label] = len(truth)
            listed, counted = _box_findings(truth)
            findings += listed
            counts += counted
    return Audit(len(corpus.pages), regions, dict(counts), _ceilings(corpus), _with_images(findings, corpus))
