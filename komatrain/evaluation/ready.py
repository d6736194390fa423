"""Ready: does some crop hold the whole of a labelled region, and nothing of any other?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from komatrain.geometry import Array, BoxIndex, area, as_boxes, boxes_of, intersection, overlap, pairs_by_key
from komatrain.labels import LabelSpec
from komatrain.pages import Page

VERDICTS = ("ready", "merge", "miss", "split", "trunc")
READY, MERGE, MISS, SPLIT, TRUNC = range(5)
GRAZE = 0.10
EPSILON = 1e-9


def stacked(per_page: Sequence[Array]) -> tuple[Array, Array]:
    """Many pages' boxes as one array, with the page of each."""
    page = np.repeat(np.arange(len(per_page)), [len(boxes) for boxes in per_page])
    return np.concatenate([np.empty((0, 4)), *per_page]), page


class Truth:
    """The labelled regions of one label on many pages, laid out to judge all their crops at once."""

    def __init__(self, pages: Sequence[Page], spec: LabelSpec) -> None:
        self.pages = pages
        self.spec = spec
        self.label = spec.name
        self.boxes, self.page = stacked([boxes_of(page.labelled(spec.name)) for page in pages])
        self.areas = area(self.boxes)
        self.windows = as_boxes(page.bounds for page in pages)

    @classmethod
    def where_annotated(cls, pages: Sequence[Page], spec: LabelSpec) -> "Truth":
        """A page on which the label is unknown isn't scored on it."""
        return cls([page for page in pages if spec.name in page.annotated], spec)

    def __len__(self) -> int:
        return len(self.boxes)

    def on_page(self, number: int) -> slice:
        """Which regions are those of one page."""
        return slice(*np.searchsorted(self.page, (number, number + 1)))

    @cached_property
    def styles(self) -> dict[str, Array]:
        """For each style that has regions, which regions are its own."""
        style = np.array([page.style or "" for page in self.pages])[self.page]
        return {str(name): style == name for name in np.unique(style)}

    def pages_of(self, style: str) -> Array:
        """Which pages are of a style."""
        return np.array([(page.style or "") == style for page in self.pages], dtype=bool)

    @cached_property
    def weights(self) -> Array:
        """Region weights that sum to 1 and give each style an equal part."""
        return sum((own / own.sum() / len(self.styles) for own in self.styles.values()), np.zeros(len(self)))

    def balanced_mean(self, values: Array) -> float:
        """Of a value for each region: the mean within each style, then over the styles."""
        return float(np.mean([values[own].mean() for own in self.styles.values()])) if len(self) else 0.0

    @cached_property
    def as_own_crops(self) -> "Judgement":
        return self.judge(self.boxes, self.page)

    @property
    def ceiling(self) -> float:
        return self.as_own_crops.balanced_ready

    @cached_property
    def _index(self) -> BoxIndex:
        return BoxIndex(self.boxes, self.page)

    @cached_property
    def _touching(self) -> Array:
        """How many regions overlap each one, itself included."""
        counts = np.zeros(len(self), dtype=np.intp)
        for region, _ in self.meetings(self.boxes, self.page):
            np.add.at(counts, region, 1)
        return counts

    def fits_crop_budget(self, crops: int) -> bool:
        return crops <= self.spec.crop_budget * len(self) + EPSILON

    def meetings(self, crops: Array, page: Array) -> Iterator[tuple[Array, Array]]:
        """The (crop, region) pairs that overlap, by rising crop, in blocks that each hold all of a crop's pairs."""
        return self._index.meeting(crops, page)

    def shares(self, crops: Array, crop: Array, region: Array) -> Array:
        return overlap(crops.take(crop, axis=0), self.boxes.take(region, axis=0)) / self.areas[region]

    def usable(self, crops: Array, crop: Array, region: Array, share: Array) -> Array:
        """For each pair from `meetings`, whether the crop is whole and clean for the region."""
        limits = self.spec
        whole = share >= limits.cover - EPSILON
        held = share > limits.foreign + EPSILON
        others_held = np.bincount(crop[held], minlength=len(crops))[crop] - held
        usable = whole & (others_held == 0)
        if limits.overlap_by_design:
            # Only a region that overlaps this one can be excused, so most pairs need no second look.
            doubtful = np.flatnonzero(whole & (others_held > 0) & (others_held < self._touching[region]))
            usable[doubtful] = True
            held_regions = region[held]
            for case, intruder in pairs_by_key(crop[doubtful], crop[held]):
                pair, other = doubtful[case], held_regions[intruder]
                part = intersection(crops[crop[pair]], self.boxes[other])
                outside = area(part) - overlap(part, self.boxes[region[pair]])
                usable[pair[outside / self.areas[other] > limits.foreign + EPSILON]] = False
        return usable

    def judge(self, crops: Array, page: Array) -> "Judgement":
        best = np.zeros(len(self))
        tightest = np.full(len(self), np.inf)
        crop_areas = area(crops)
        partial_pairs = []
        for crop, region in self.meetings(crops, page):
            share = self.shares(crops, crop, region)
            np.maximum.at(best, region, share)
            usable = self.usable(crops, crop, region, share)
            np.minimum.at(tightest, region[usable], crop_areas[crop[usable]])
            partial = (share >= GRAZE - EPSILON) & (best[region] < self.spec.cover - EPSILON)
            partial_pairs.append(np.stack([crop[partial], region[partial]]))
        whole = best >= self.spec.cover - EPSILON
        crop, region = np.hstack(partial_pairs)
        together = self._best_of_two(crops[crop[~whole[region]]], region[~whole[region]])
        verdict = np.select(
            [np.isfinite(tightest), whole, best < GRAZE - EPSILON, together >= best + GRAZE - EPSILON],
            [READY, MERGE, MISS, SPLIT],
            TRUNC,
        )
        return Judgement(self, verdict, best, tightest / self.areas, np.bincount(page, minlength=len(self.pages)))

    def _best_of_two(self, crops: Array, region: Array) -> Array:
        """The most of each region that two of its crops cover together."""
        by_region = np.argsort(region, kind="stable")
        region = region[by_region]
        parts = intersection(crops[by_region], self.boxes[region])
        covered = np.zeros(len(self))
        for a, b in pairs_by_key(region, region):
            np.maximum.at(covered, region[a], area(parts[a]) + area(parts[b]) - overlap(parts[a], parts[b]))
        return covered / self.areas


@dataclass(frozen=True)
class Judgement:
    """What became of each labelled region."""

    truth: Truth
    verdict: Array
    share: Array
    area_ratio: Array
    """The area of the region's smallest ready crop over its own; infinite where it has none."""
    crops_on_page: Array

    @property
    def is_ready(self) -> Array:
        return self.verdict == READY

    @property
    def ready(self) -> float:
        return float(self.is_ready.mean()) if len(self.truth) else 0.0

    @property
    def ready_by_style(self) -> dict[str, float]:
        return {style: float(self.is_ready[own].mean()) for style, own in self.truth.styles.items()}

    @property
    def balanced_ready(self) -> float:
        """The mean of ready over styles, which is the figure that training selects on and `evaluate` reports."""
        return self.truth.balanced_mean(self.is_ready)

    @property
    def mean_share(self) -> float:
        return self.truth.balanced_mean(self.share)

    @property
    def crops(self) -> int:
        return int(self.crops_on_page.sum())

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(VERDICTS, np.bincount(self.verdict, minlength=5).tolist(), strict=True))

    @property
    def median_area_ratio(self) -> float | None:
        return self.median_area_ratio_of(np.ones_like(self.is_ready))

    def median_area_ratio_of(self, regions: Array) -> float | None:
        ratios = self.area_ratio[regions & self.is_ready]
        return float(np.median(ratios)) if len(ratios) else None

    @property
    def over_crop_budget(self) -> bool:
        return not self.truth.fits_crop_budget(self.crops)

    @property
    def over_area_budget(self) -> bool:
        return (self.median_area_ratio or 0) > self.truth.spec.area_budget + EPSILON
