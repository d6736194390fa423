"""A candidate's reading order, scored: a ranker's on the labelled boxes, and anything else's on its own."""

from collections.abc import Sequence

import numpy as np

from komatrain.comparison.candidates import Candidate
from komatrain.errors import UserError
from komatrain.evaluation.mean_ap import best_pairs
from komatrain.evaluation.order import Attempt, order_result, ordered_boxes
from komatrain.evaluation.scoring import Entrant
from komatrain.geometry import Array, boxes_of
from komatrain.inference.ordering import panel_attempts, text_attempts
from komatrain.labels import Label
from komatrain.models.ranker.onnx_file import Ranker
from komatrain.pages import Page


def _attempt(page: Page, labelled: Array, boxes: Array, places: Array, confidence: float | None = None) -> Attempt:
    """Each labelled region takes the place of the box that fits it best."""
    own = np.full(len(labelled), -1)
    for region, box in best_pairs(labelled, boxes, least=0.3):
        own[region] = places[box]
    return Attempt(page, own, confidence)


def _file_attempts(candidate: Candidate, pages: Sequence[Page], label: Label) -> list[Attempt]:
    if not any(region.order is not None for line in candidate.lines.values() for region in line.labelled(label)):
        return []
    attempts = []
    for page in pages:
        if (labelled := ordered_boxes(page, label)) is not None:
            line = candidate.lines.get(page.name)
            boxes = boxes_of((line and line.in_reading_order(label)) or [])
            attempts.append(
                _attempt(page, labelled, boxes, np.arange(len(boxes)), line.order_confidence if line else None)
            )
    return attempts


def _wholly_right(panels: Entrant, attempts: Sequence[Attempt]) -> float | None:
    """Of the pages whose order is labelled, or can't be wrong."""
    truth = panels.truth
    in_order = {attempt.page.name: attempt.exact for attempt in attempts}
    regions = np.bincount(truth.page, minlength=len(truth.pages))
    ready = np.bincount(truth.page, panels.judged.is_ready, len(truth.pages))
    cropped = (ready == regions) & (panels.judged.crops_on_page == regions)
    right = [
        cropped[n] and in_order.get(page.name, True)
        for n, page in enumerate(truth.pages)
        if page.name in in_order or regions[n] < 2
    ]
    return float(np.mean(right)) if in_order else None


def order_scores(
    candidate: Candidate, pages: Sequence[Page], panels: Entrant | None, ranker: Ranker | None, seed: int
) -> dict[str, object]:
    """The order fields of the candidate's result."""
    if candidate.ranker:
        ordered, texts = panel_attempts(pages, candidate.ranker), text_attempts(pages)
        if not ordered and not texts:
            raise UserError(f"{candidate.name} orders regions, and none of these pages has a labelled reading order.")
        on_its_boxes = []
    elif ranker and panels:
        ordered = panel_attempts(pages, ranker)
        texts = []
        on_its_boxes = [
            _attempt(page, labelled, found.boxes, ranker(page, found.boxes)[0])
            for page, found in zip(panels.truth.pages, panels.emitted, strict=True)
            if (labelled := ordered_boxes(page)) is not None
        ]
    else:
        on_its_boxes = ordered = _file_attempts(candidate, pages, "panel")
        texts = _file_attempts(candidate, pages, "text")
    return {
        "order": order_result(ordered, seed) if ordered else None,
        "text_order": order_result(texts, seed) if texts else None,
        "pages_wholly_right": _wholly_right(panels, on_its_boxes) if panels else None,
    }
