"""A ready figure with all that is needed to weigh it: its counts, its interval, and what it was before."""

import numpy as np
from msgspec import Struct

from komatrain.evaluation.bootstrap import Resampler
from komatrain.evaluation.evidence import Interval
from komatrain.evaluation.ready import Truth
from komatrain.geometry import Array

UNTAGGED = "untagged"


class Figure(Struct, frozen=True):
    ready: float
    interval: Interval
    regions: int
    pages: int
    ceiling: float
    before: float | None = None
    """The starting weights', on the same regions and at their own operating point."""
    change_interval: Interval | None = None


class Assessment(Struct, frozen=True):
    """Of a run's model, by its main label."""

    label: str
    overall: Figure
    styles: dict[str, Figure]
    """Empty unless there are several."""
    folds: int = 0
    """0 if the figures are from the validation pages, which didn't train."""


def figure_of(truth: Truth, ready: Array, pages: Array, before: Array | None = None, seed: int = 0) -> Figure:
    """On the pages of a mask. `ready` and `before` say which of all the regions are ready. Styles weigh equally."""
    chosen = pages[truth.page]
    styles = [own[chosen] for own in truth.styles.values() if own[chosen].any()]
    resampler = Resampler.over([page.book for page in truth.pages], truth.page[chosen], seed, styles)

    def mean(values: Array) -> float:
        return float(np.mean([values[chosen][own].mean() for own in styles]))

    return Figure(
        ready=mean(ready),
        interval=resampler.interval(ready[chosen]),
        regions=int(chosen.sum()),
        pages=int(pages.sum()),
        ceiling=mean(truth.as_own_crops.is_ready),
        before=None if before is None else mean(before),
        change_interval=None if before is None else resampler.interval((ready.astype(int) - before)[chosen], -1),
    )


def figures_by_style(truth: Truth, ready: Array, before: Array | None = None, seed: int = 0) -> dict[str, Figure]:
    if len(truth.styles) < 2:
        return {}
    return {style or UNTAGGED: figure_of(truth, ready, truth.pages_of(style), before, seed) for style in truth.styles}


def assess(truth: Truth, ready: Array, before: Array | None, folds: int) -> Assessment:
    overall = figure_of(truth, ready, np.ones(len(truth.pages), dtype=bool), before)
    return Assessment(truth.label, overall, figures_by_style(truth, ready, before), folds)
