"""Reading order: panels by the ranker, and text by its panel, then by its place in that panel."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from komatrain.errors import UserError
from komatrain.evaluation.order import Attempt, ordered_boxes
from komatrain.geometry import Array, area, boxes_of, gaps, overlap
from komatrain.models.ranker.onnx_file import Ranker
from komatrain.pages import Page

MOST_BOXES = 1000
"""The ranker's tables grow with the square of this."""


def panels_of(texts: Array, panels: Array) -> Array:
    """The panel that holds most of each text; of several that hold it, the smallest; of none, the nearest."""
    share = overlap(texts[:, None], panels) / area(texts)[:, None]
    distance = np.hypot(*gaps(texts[:, None], panels).clip(0).transpose(2, 0, 1))
    holds = (share >= share.max(axis=1, keepdims=True) - 0.02) & (distance <= distance.min(axis=1, keepdims=True))
    return np.where(holds, area(panels), np.inf).argmin(axis=1)


def text_places(page: Page, texts: Array, panels: Array) -> tuple[Array, Array]:
    """Each text's place on the page, and its panel. `panels` is in reading order."""
    panel = panels_of(texts, panels)
    inward = panels[panel, 2] - texts[:, 2] if page.direction == "rtl" else texts[:, 0] - panels[panel, 0]
    from_corner = np.hypot(inward, texts[:, 1] - panels[panel, 1])
    return np.lexsort((*texts.T, from_corner, panel)).argsort(), panel


def with_text_order(page: Page, ranker: Ranker) -> Page:
    """Every other label, ordered by the panels' `order` as it stands. Without panels, the ranker orders them."""
    panels = boxes_of(page.in_reading_order("panel") or [])
    regions = list(page.regions)
    for label in {region.label for region in regions} - {"panel"}:
        own = [index for index, region in enumerate(regions) if region.label == label]
        boxes = boxes_of(regions[index] for index in own)
        places, panel = text_places(page, boxes, panels) if len(panels) else (ranker(page, boxes)[0], None)
        for number, index in enumerate(own):
            regions[index] = replace(
                regions[index], order=int(places[number]), panel=None if panel is None else int(panel[number])
            )
    return replace(page, regions=tuple(regions))


def with_order(page: Page, ranker: Ranker) -> Page:
    if page.direction is None:
        raise UserError(f"Nothing says which way {page.book} reads. Add --direction rtl or --direction ltr.")
    if len(page.regions) > MOST_BOXES:
        raise UserError(f"Page {page.name} has {len(page.regions)} regions. At most {MOST_BOXES} can be ordered.")
    panels = page.labelled("panel")
    places, confidence = ranker(page, boxes_of(panels))
    remaining = iter(places.tolist())
    regions = tuple(
        replace(region, order=next(remaining)) if region.label == "panel" else region for region in page.regions
    )
    return with_text_order(
        replace(page, regions=regions, order_confidence=round(confidence, 4) if panels else None), ranker
    )


def panel_attempts(pages: Iterable[Page], ranker: Ranker) -> list[Attempt]:
    """The ranker on the labelled panels, given backwards so that no tie falls the labels' way."""
    asked = [(page, ranker(page, boxes[::-1])) for page in pages if (boxes := ordered_boxes(page)) is not None]
    return [Attempt(page, places[::-1], confidence) for page, (places, confidence) in asked]


def text_attempts(pages: Iterable[Page], ranker: Ranker) -> list[Attempt]:
    """The order of the labelled text, given the labelled panels and their order."""
    attempts = []
    for page in pages:
        if ordered_boxes(page, "text") is not None:
            backwards = [*page.labelled("panel"), *(page.in_reading_order("text") or [])[::-1]]
            texts = with_text_order(replace(page, regions=tuple(backwards)), ranker).labelled("text")
            attempts.append(Attempt(page, np.array([region.order for region in texts[::-1]])))
    return attempts
