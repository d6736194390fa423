"""Labels that a trained detector doubts."""

from collections.abc import Iterator, Sequence

from komatrain.console import track
from komatrain.datasets.corpus.corpus import Note
from komatrain.files import PathLike
from komatrain.geometry import area, as_box, boxes_of, iou, overlap
from komatrain.inference.detection import detect
from komatrain.models.loading import load_detector
from komatrain.pages import Page

SURE, GLIMPSED = 0.6, 0.05


def doubtful_labels(model: PathLike, pages: Sequence[Page]) -> Iterator[Note]:
    network = load_detector(model)
    pages = [page for page in pages if set(page.annotated) & set(network.info.labels)]
    for page, found in zip(pages, track(detect(network, pages), "checking labels", len(pages)), strict=True):
        for label in (label for label in network.info.labels if label in page.annotated):
            labelled = boxes_of(page.labelled(label))
            sure = found[label].above(SURE)
            covered = overlap(sure.boxes[:, None], labelled).max(axis=1, initial=0) / area(sure.boxes)
            for box, score in zip(sure.boxes[covered < 0.25], sure.scores[covered < 0.25], strict=True):
                yield Note(
                    "label probably missing", page.name, f"{label} {list(as_box(box, 0))}, confidence {score:.2f}"
                )
            agreement = iou(labelled[:, None], found[label].above(GLIMPSED).boxes).max(axis=1, initial=0)
            for box in labelled[agreement < 0.25]:
                yield Note(
                    "label probably wrong", page.name, f"{label} {list(as_box(box, 0))}, the model sees no such box"
                )
