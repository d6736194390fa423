"""Ready: does some crop hold the whole of a labelled region, and nothing of any other?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from komatrain.geometry import Array, area, as_boxes, boxes_of, intersection, overlap, pairs_by_key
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

    @cached_property
    def styles(self) -> dict[str, Array]:
        """For each style that has regions, which regions are its own."""
        style = np.array([page.style or "" for page in self.pages])[self.page]
        return {str(name): style == name for name in np.unique(style)}

    @cached_property
    def weights(self) -> Array:
        """Region weights that sum to 1 and give each style an equal part."""
        return sum((own / own.sum() / len(self.styles) for own in self.styles.values()), np.zeros(len(self)))

    @cached_property
    def ceiling(self) -> float:
        return float(np.mean(self.judge(self.boxes, self.page).verdict == READY)) if len(self) else 0.0

    @cached_property
    def _touching(self) -> Array:
        """How many regions overlap each one, itself included."""
        i, j = pairs_by_key(self.page, self.page)
        return np.bincount(i[overlap(self.boxes[i], self.boxes[j]) > 0], minlength=len(self))

    def fits_budget(self, crops: int) -> bool:
        return crops <= self.spec.crop_budget * len(self) + EPSILON

    def meetings(self, crops: Array, page: Array) -> tuple[Array, Array]:
        """The (crop, region) pairs that overlap, by rising crop."""
        crop, region = pairs_by_key(page, self.page)
        met = overlap(crops[crop], self.boxes[region]) > 0
        return crop[met], region[met]

    def shares(self, crops: Array, crop: Array, region: Array) -> Array:
        return overlap(crops.take(crop, axis=0), self.boxes.take(region, axis=0)) / self.areas[region]

    def usable(self, crops: Array, crop: Array, region: Array, share: Array) -> Array:
        """For each pair from `meetings`, whether the crop is whole and clean for the region."""
        limits = self.spec
        whole = share >= limits.cover - EPSILON
        held = share > limits.foreign + EPSILON
        regions_held = np.bincount(crop[held], minlength=len(crops))[crop]
        usable = whole & (regions_held == 1)
        if limits.overlap_by_design:
            # Only a region that overlaps this one can be excused, so most pairs need no second look.
            doubtful = np.flatnonzero(whole & (regions_held > 1) & (regions_held <= self._touching[region]))
            case, intruder = pairs_by_key(crop[doubtful], crop[held])
            other = region[held][intruder]
            part = intersection(crops[crop[doubtful][case]], self.boxes[other])
            outside = area(part) - overlap(part, self.boxes[region[doubtful][case]])
            dirty = outside / self.areas[other] > limits.foreign + EPSILON
            usable[doubtful] = np.bincount(case[dirty], minlength=len(doubtful)) == 0
        return usable

    def judge(self, crops: Array, page: Array) -> "Judgement":
        crop, region = self.meetings(crops, page)
        share = self.shares(crops, crop, region)
        best = np.zeros(len(self))
        np.maximum.at(best, region, share)
        usable = self.usable(crops, crop, region, share)
        tightest = np.full(len(self), np.inf)
        np.minimum.at(tightest, region[usable], area(crops)[crop[usable]])
        whole = best >= self.spec.cover - EPSILON
        partial = (share >= GRAZE - EPSILON) & ~whole[region]
        together = self._best_of_two(crops[crop[partial]], region[partial])
        verdict = np.select(
            [np.isfinite(tightest), whole, best < GRAZE - EPSILON, together >= best + GRAZE - EPSILON],
            [READY, MERGE, MISS, SPLIT],
            TRUNC,
        )
        return Judgement(self, verdict, best, tightest / self.areas, np.bincount(page, minlength=len(self.pages)))

    def _best_of_two(self, crops: Array, region: Array) -> Array:
        by_region = np.argsort(region, kind="stable")
        region = region[by_region]
        parts = intersection(crops[by_region], self.boxes[region])
        a, b = pairs_by_key(region, region)
        covered = np.zeros(len(self))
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
        """The mean of ready over styles, which is what training selects on."""
        return float(np.mean(list(self.ready_by_style.values()))) if len(self.truth) else 0.0

    @property
    def mean_share(self) -> float:
        return float(self.share @ self.truth.weights)

    @property
    def crops(self) -> int:
        return int(self.crops_on_page.sum())

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(VERDICTS, np.bincount(self.verdict, minlength=5).tolist(), strict=True))

    @property
    def median_area_ratio(self) -> float | None:
        return float(np.median(self.area_ratio[self.is_ready])) if self.is_ready.any() else None
