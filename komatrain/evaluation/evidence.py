"""How much a number of regions can tell."""

import math
from collections.abc import Iterable

import numpy as np

from komatrain.errors import counted
from komatrain.evaluation.ready import Truth
from komatrain.geometry import Array

ENOUGH_REGIONS = 100
"""With fewer, a figure of 90% is unsure by over 7 points, which is more than epochs or settings usually differ by."""
LIKENESS_ON_A_PAGE = 0.1
"""The usual correlation between two regions of a page being ready. On the public books it is 0 to 0.3."""
_Z = 1.96
Interval = tuple[float, float]


def as_if_independent(page_of_item: Array) -> float:
    """As how many unrelated items these are sure, by Kish's design effect. Regions of a page fail together."""
    others_on_its_page = np.bincount(page_of_item)[page_of_item].mean() - 1
    return float(len(page_of_item) / (1 + LIKENESS_ON_A_PAGE * others_on_its_page))


def effective_count(sizes: Iterable[float]) -> float:
    """As how many items a mean over styles of these sizes is sure. One small style makes all of it unsure."""
    shares = [1 / size for size in sizes]
    return len(shares) ** 2 / sum(shares) if shares else 0.0


def effective_regions(truth: Truth) -> float:
    return effective_count(int(own.sum()) for own in truth.styles.values())


def wilson_interval(share: float, count: float) -> Interval:
    """95%, for a share of independent items. Unlike a bootstrap, it doubts 13 of 13."""
    middle = (share * count + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(count * share * (1 - share) + _Z**2 / 4) / (count + _Z**2)
    return min(share, max(0.0, middle - half)), max(share, min(1.0, middle + half))


def paired_interval(won: float, lost: float, count: float) -> Interval:
    """The same for the share of items won less the share lost, by Agresti and Min (2005)."""
    wins, losses, total = won * count + 0.5, lost * count + 0.5, count + 2
    middle = (wins - losses) / total
    half = _Z * math.sqrt(wins + losses - (wins - losses) ** 2 / total) / total
    return max(-1.0, middle - half), min(1.0, middle + half)


def too_few(truth: Truth) -> str | None:
    """A warning, if these pages can't tell models apart, with how many more would help."""
    count = effective_regions(truth)
    if not 0 < count < ENOUGH_REGIONS:
        return None
    style, own = min(truth.styles.items(), key=lambda item: item[1].sum())
    regions, pages = int(own.sum()), int(truth.pages_of(style).sum())
    more = math.ceil((ENOUGH_REGIONS / len(truth.styles) - regions) * pages / regions)
    unrelated = effective_count(as_if_independent(truth.page[one]) for one in truth.styles.values())
    low, high = wilson_interval(0.9, unrelated)
    of_style = f" of the style {style or 'that is untagged'}" if len(truth.styles) > 1 else ""
    return (
        f"{counted(regions, f'{truth.label} region')} on {counted(pages, 'page')}{of_style} can't give a sure figure: "
        f"90% could mean {low:.0%} to {high:.0%}. About {counted(more, 'more page')} would help."
    )
