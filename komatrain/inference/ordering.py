"""Reading order: panels by the ranker, and text by its panel or its own place between panels."""

from collections.abc import Callable, Iterable

import numpy as np
from msgspec.structs import replace

from komatrain.errors import UserError
from komatrain.evaluation.order import Attempt, ordered_boxes
from komatrain.geometry import Array, boxes_of
from komatrain.inference.order_parts import Part, parts_of
from komatrain.models.ranker.onnx_file import Ranker, ranker_inputs
from komatrain.models.ranker.text_order import text_places
from komatrain.pages import Page


def text_order(page: Page, texts: Array, panels: Array) -> tuple[Array, Array]:
    """Each text's place, and its panel's, or -1 if it is outside every one. `panels` is in reading order."""
    own, size, rtl = ranker_inputs(page, texts)
    inputs = own, ranker_inputs(page, panels)[0], size, rtl, np.array(page.layout == "columns", dtype=np.float32)
    places, holders = text_places(np, *(one[None] for one in inputs))
    return places[0].astype(int), holders[0].astype(int)


def with_order(page: Page, ranker: Callable[[Page, Array], tuple[Array, float]], whole: bool = False) -> Page:
    """With `whole`, the ranker is asked once, however many regions there are."""
    if page.direction is None:
        raise UserError(f"Nothing says which way {page.book} reads. Add --direction rtl or --direction ltr.")
    boxes, labels = boxes_of(page.regions), np.array([region.label for region in page.regions], dtype=object)
    places, holders = np.zeros(len(boxes), dtype=int), np.full(len(boxes), -1)
    placed = dict.fromkeys(["panel", *labels], 0)
    confidence = 1.0
    for part in [Part.whole(page)] if whole else parts_of(page, boxes):
        for label in placed:  # panels first
            own = part.own[labels[part.own] == label]
            if not len(own):
                continue
            if label == "panel":
                places[own], sure = ranker(part.page, boxes[own])
                confidence *= sure
            else:
                panels = part.reaching[labels[part.reaching] == "panel"]
                panels = panels[places[panels].argsort()]
                places[own], holder = text_order(part.page, boxes[own], boxes[panels])
                holders[own] = np.append(places[panels], -1)[holder]
            places[own] += placed[label]
            placed[label] += len(own)
    regions = tuple(
        replace(region, order=place, panel=holder if holder >= 0 else None)
        for region, place, holder in zip(page.regions, places.tolist(), holders.tolist(), strict=True)
    )
    return replace(page, regions=regions, order_confidence=round(confidence, 4) if placed["panel"] else None)


def panel_attempts(pages: Iterable[Page], ranker: Ranker) -> list[Attempt]:
    """The ranker on the labelled panels, given backwards so that no tie falls the labels' way."""
    asked = [(page, ranker(page, boxes[::-1])) for page in pages if (boxes := ordered_boxes(page)) is not None]
    return [Attempt(page, places[::-1], confidence) for page, (places, confidence) in asked]


def text_attempts(pages: Iterable[Page]) -> list[Attempt]:
    """The order of the labelled text, given backwards too, and the labelled panels in their order."""
    return [
        Attempt(page, text_order(page, texts[::-1], boxes_of(page.in_reading_order("panel") or []))[0][::-1])
        for page in pages
        if (texts := ordered_boxes(page, "text")) is not None
    ]
