"""`komatrain audit`: what in a corpus's labels could hold a model back, or flatter it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from komatrain.datasets.corpus.corpus import Corpus, Note
from komatrain.datasets.corpus.duplicates import near_pairs
from komatrain.evaluation.ready import READY, Truth
from komatrain.files import PathLike
from komatrain.geometry import as_box, iou, overlap, short_side
from komatrain.labels import BUILT_IN

TINY = 12
"""Pixels on the short side."""
DUPLICATE_IOU, NESTED_SHARE, GRAZING_SHARE = 0.9, 0.9, 0.25


@dataclass(frozen=True)
class Audit:
    pages: int
    regions: dict[str, int]
    counts: dict[str, int]
    """How many findings there are of each kind."""
    ceilings: dict[str, dict[str, float]]
    """By book, then label."""
    findings: list[Note]


def _box_findings(truth: Truth) -> Iterator[Note]:
    def note(kind: str, *regions: int) -> Note:
        boxes = " and ".join(str(list(as_box(truth.boxes[region]))) for region in regions)
        return Note(kind, truth.pages[truth.page[regions[0]]].name, f"{truth.label} {boxes}")

    yield from (note("tiny", region) for region in np.flatnonzero(short_side(truth.boxes) < TINY).tolist())
    i, j = np.hstack([np.stack(block) for block in truth.meetings(truth.boxes, truth.page)])
    i, j = i[i < j], j[i < j]
    share = overlap(truth.boxes[i], truth.boxes[j]) / np.minimum(truth.areas[i], truth.areas[j])
    kinds = np.select(
        [iou(truth.boxes[i], truth.boxes[j]) >= DUPLICATE_IOU, share >= NESTED_SHARE, share >= GRAZING_SHARE],
        ["duplicated", "nested", "overlapping"],
        "overlapping by under a quarter",
    )
    yield from (note(str(kinds[n]), i[n], j[n]) for n in np.flatnonzero(share > 0))


def _leaks(corpus: Corpus) -> Iterator[Note]:
    for side, other in (("val", "train"), ("test", "train"), ("val", "test")):
        for page, twin, bits in near_pairs(corpus.split(side), corpus.split(other)):
            yield Note(
                "nearly the same page across the split",
                page.name,
                f"in {side}, and {twin.name} in {other}; {bits} bits differ",
            )


def audit(data: PathLike, *, model: PathLike | None = None) -> Audit:
    """With a `model`, also list the labels that it finds probably missing or wrong."""
    corpus = Corpus.load(data)
    findings, regions = list(corpus.notes), {}
    ceilings: dict[str, dict[str, float]] = {}
    for label in BUILT_IN:
        truth = Truth.where_annotated(corpus.pages, corpus.spec(label))
        if not len(truth):
            continue
        regions[str(label)] = len(truth)
        findings += _box_findings(truth)
        books, book = np.unique([page.book for page in truth.pages], return_inverse=True)
        ready = np.bincount(book[truth.page], truth.judge(truth.boxes, truth.page).verdict == READY, len(books))
        for name, hits, total in zip(
            books.tolist(), ready, np.bincount(book[truth.page], minlength=len(books)), strict=True
        ):
            if total:
                ceilings.setdefault(name, {})[label] = float(hits / total)
    findings += _leaks(corpus)
    if model is not None:
        from komatrain.labelling.label_checks import doubtful_labels

        findings += doubtful_labels(model, corpus.pages)
    return Audit(len(corpus.pages), regions, dict(Counter(note.kind for note in findings)), ceilings, findings)
