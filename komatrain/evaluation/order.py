"""How well a reading order agrees with the labels: overall, by book, and by sort of layout."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import asdict

from komatrain.evaluation.bootstrap import Resampler
from komatrain.evaluation.results import Disagreement, OrderResult, OrderScore
from komatrain.geometry import Array, area, boxes_of, overlap
from komatrain.labels import Label
from komatrain.pages import Page

DISAGREEMENTS_LISTED = 25
LAYOUTS = (
    "simple grid",
    "2-3 panels",
    "4-6 panels",
    "7-10 panels",
    "11+ panels",
    "unequal columns",
    "overlapping panels",
    "splash panel",
    "nested panels",
)


def ordered_boxes(page: Page, label: Label = "panel") -> Array | None:
    """The boxes in their labelled order, if the page has an order to learn or to score, from people."""
    page = page.as_people_labelled_it()
    regions = page.in_reading_order(label) if label in page.annotated and page.direction else None
    return boxes_of(regions) if regions and len(regions) > 1 else None


@dataclass(frozen=True)
class Attempt:
    page: Page
    places: Array
    """The place that the model gives each region, the regions being in their labelled order. -1 if it has none."""
    confidence: float | None = None

    @property
    def exact(self) -> bool:
        return self.pairs[0] == self.pairs[1]

    @property
    def pairs(self) -> tuple[int, int]:
        """How many pairs are the right way round, and how many there are."""
        places = self.places
        count = len(places)
        return int(np.triu((places[:, None] < places) & (places[:, None] >= 0), 1).sum()), count * (count - 1) // 2

    @property
    def tau(self) -> float:
        right, pairs = self.pairs
        return 2 * right / pairs - 1


def layouts_of(page: Page) -> set[str]:
    boxes = boxes_of(page.labelled("panel"))
    if len(boxes) < 2:
        return set()
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    areas = area(boxes)
    others = ~np.eye(len(boxes), dtype=bool)
    share = np.where(others, overlap(boxes[:, None], boxes) / areas[:, None], 0)
    shared_height = np.minimum(boxes[:, None, 3], boxes[:, 3]) - np.maximum(boxes[:, None, 1], boxes[:, 1])
    same_row = shared_height > 0.5 * np.minimum(height[:, None], height)
    has = {
        LAYOUTS[1 + int(np.searchsorted((3, 6, 10), len(boxes)))]: True,
        "simple grid": all(side.max() <= 1.15 * side.min() for side in (width, height)) and share.max() <= 0.02,
        "unequal columns": (same_row & (width[:, None] > 1.5 * width)).any(),
        "overlapping panels": share.max() > 0.02,
        "splash panel": areas.max() >= 0.4 * page.size[0] * page.size[1],
        "nested panels": share.max() >= 0.8,
    }
    return {name for name, holds in has.items() if holds}


def _score(pairs: Array) -> OrderScore:
    right, total = pairs.T
    wrong = int((right < total).sum())
    return OrderScore(
        len(pairs),
        wrong,
        1 - wrong / len(pairs),
        float(right.sum() / total.sum()),
        float(np.mean(2 * right / total - 1)),
    )


def resampler_of(attempts: Sequence[Attempt], seed: int = 0) -> Resampler:
    return Resampler.over([attempt.page.book for attempt in attempts], np.arange(len(attempts)), seed)


def order_result(attempts: Sequence[Attempt], seed: int = 0) -> OrderResult:
    pairs = np.array([attempt.pairs for attempt in attempts])
    exact = pairs[:, 0] == pairs[:, 1]
    resampler = resampler_of(attempts, seed)
    layouts = [layouts_of(attempt.page) for attempt in attempts]
    # The surer the model is of another order, the likelier that the label is the one in the wrong.
    wrong = sorted((one for one in attempts if not one.exact), key=lambda one: -(1 - one.tau) * (one.confidence or 1))
    return OrderResult(
        **asdict(_score(pairs)),
        interval=resampler.interval(exact),
        resampled=resampler.unit,
        books={book: _score(pairs[resampler.book == number]) for number, book in enumerate(resampler.books)},
        layouts={name: _score(pairs[own]) for name in LAYOUTS if any(own := [name in found for found in layouts])},
        disagreements=[
            Disagreement(one.page.name, one.tau, one.confidence, (one.places.argsort() + 1).tolist())
            for one in wrong[:DISAGREEMENTS_LISTED]
        ],
    )
