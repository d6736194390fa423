"""The operating point (confidence, padding policy, cap), and the search for the best one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from komatrain.errors import UserError, require_choice
from komatrain.evaluation.evidence import effective_regions
from komatrain.evaluation.grid import Grid, LevelledBoxes, judge_grid
from komatrain.evaluation.ready import EPSILON, Judgement, Truth, stacked
from komatrain.geometry import POLICIES, Array, pad
from komatrain.labels import SFX, TEXT, LabelSpec, Policy
from komatrain.pages import Box

EMIT_NOTHING = 1.01
CONFIDENCES = np.array([0.001, 0.01, 0.025, *np.round(np.arange(1, 21) * 0.05, 2), EMIT_NOTHING])
CAPS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.75, 1.0, 1.5, 2.0)
PRICE_OF_LETTERING_AREA = 0.10
"""The part of ready that a setting gives up for each doubling of its median crop's area.

It is high because OCR fails as soon as a crop takes in the balloon's edge. benchmarks/legibility.py measures that.
"""
PRICE_OF_OTHER_AREA = 0.03
PRICE_OF_CROPS = 0.05
"""The part of ready that a setting gives up for each crop per region."""
PRICE_OF_POLICY = {"contact": 0.0, "uniform": 0.0, "even": 0.03}
"""`even` is for labels that are far looser than the boxes. A third policy mustn't win by chance."""
_AFTER_POLICY_PRICE = np.array([1 - PRICE_OF_POLICY[policy] for policy in POLICIES])[:, None, None]
REGIONS_A_STRICTER_STEP = 0.5
"""What each step from a prior point to a higher confidence or a smaller cap must gain.

Many regions outweigh that, and few don't. The faint or cut-off region that such a step loses is seldom among a few.
"""
REGIONS_A_LOWER_CONFIDENCE, REGIONS_A_LARGER_CAP = 0.1, 0.25
"""These steps lose few regions, and their crops are priced already."""
REGIONS_A_POLICY = 2.0
FEWEST_REGIONS = 20
"""With fewer validation regions than this, a label beside the main one keeps the point that it started with."""


@dataclass(frozen=True)
class Scored:
    """One page's predicted boxes of one label."""

    boxes: Array
    scores: Array

    def above(self, confidence: float) -> "Scored":
        kept = self.scores >= confidence
        return Scored(self.boxes[kept], self.scores[kept])


@dataclass(frozen=True)
class OperatingPoint:
    confidence: float
    policy: Policy
    cap: float

    def __str__(self) -> str:
        return f"conf {self.confidence:g}, {self.policy}:{self.cap:g}"

    def crops(self, found: Scored, window: Box) -> Array:
        """The crops of `found.above(self.confidence)`."""
        return pad(found.above(self.confidence).boxes, window, self.policy, self.cap)


def parse_padding(text: str) -> tuple[Policy, float]:
    """The policy and cap in `POLICY:CAP`, as `--pad` takes it."""
    policy, _, cap = text.partition(":")
    require_choice("The policy in --pad POLICY:CAP", policy, POLICIES)
    try:
        if 0 <= float(cap) < math.inf:
            return msgspec.convert(policy, Policy), float(cap)
    except ValueError:
        pass
    raise UserError(f"--pad {text} needs a cap of 0 or more after the colon, such as {policy}:0.3.")


def untuned(spec: LabelSpec) -> OperatingPoint:
    """For a label that no validation page could tune."""
    return OperatingPoint(spec.confidence, spec.policy, spec.cap)


def judge_at(point: OperatingPoint, truth: Truth, found: Sequence[Scored]) -> Judgement:
    boxes, page = stacked([one.above(point.confidence).boxes for one in found])
    return truth.judge(pad(boxes, truth.windows[page], point.policy, point.cap, page), page)


def price_of_area(spec: LabelSpec) -> float:
    return PRICE_OF_LETTERING_AREA if spec.name in (TEXT.name, SFX.name) else PRICE_OF_OTHER_AREA


class Settings:
    """Every setting that fits the crop budget. Its tables are indexed by policy, cap and confidence."""

    def __init__(self, truth: Truth, found: Sequence[Scored], least_confidence: float = 0) -> None:
        self.truth = truth
        scores = np.concatenate([np.empty(0), *(one.scores for one in found)])
        crops = len(scores) - np.searchsorted(np.sort(scores), CONFIDENCES)
        allowed = np.array([truth.fits_crop_budget(count) for count in crops]) & (least_confidence <= CONFIDENCES)
        self.confidences = CONFIDENCES[allowed]
        self.crops = crops[allowed]
        boxes, page = stacked([one.above(self.confidences[0]).boxes for one in found])
        level = np.searchsorted(self.confidences, scores[scores >= self.confidences[0]], "right") - 1
        self._found = LevelledBoxes(boxes, page, level, len(self.confidences))
        self.ready = judge_grid(truth, self._found, CAPS)

    @cached_property
    def share(self) -> Grid:
        return judge_grid(self.truth, self._found, CAPS, by_share=True)

    def within_area_budget(self, grid: Grid) -> Array:
        return grid.area <= self.truth.spec.area_budget + EPSILON

    def surely_within_area_budget(self) -> Array:
        """A median of few crops is unsure, so padding stops short of the budget, by about two standard errors."""
        budget = self.truth.spec.area_budget ** (1 - max(4.0, effective_regions(self.truth)) ** -0.5)
        return (self.ready.area <= budget + EPSILON) | np.equal(CAPS, 0)[:, None]

    def net_ready(self) -> Array:
        """Ready, less the price of the crops' area and number. The price is a part of ready, so some always remains."""
        doublings = np.log2(np.where(np.isfinite(self.ready.area), self.ready.area, 1).clip(1))
        crops_per_region = self.crops / max(1, len(self.truth))
        after_area = self.ready.figure * (1 - price_of_area(self.truth.spec)) ** doublings
        return after_area * _AFTER_POLICY_PRICE * (1 - PRICE_OF_CROPS) ** crops_per_region

    def price_of_leaving(self, prior: OperatingPoint) -> Array:
        """As a part of ready."""
        levels = np.searchsorted(CONFIDENCES, self.confidences) - np.abs(CONFIDENCES - prior.confidence).argmin()
        caps = np.arange(len(CAPS)) - np.abs(np.subtract(CAPS, prior.cap)).argmin()
        for_level = np.abs(levels) * np.where(levels > 0, REGIONS_A_STRICTER_STEP, REGIONS_A_LOWER_CONFIDENCE)
        for_cap = np.abs(caps) * np.where(caps < 0, REGIONS_A_STRICTER_STEP, REGIONS_A_LARGER_CAP)
        for_policy = REGIONS_A_POLICY * np.not_equal(POLICIES, prior.policy)
        regions = for_policy[:, None, None] + for_cap[:, None] + for_level
        return regions / max(1.0, effective_regions(self.truth))

    def keeping(self, floors: Sequence[Mapping[str, float]], allowed: Array) -> Array:
        """Those that hold each style at its floor, by the first floors that any can. Else the nearest to the last."""
        shortfall = np.zeros(allowed.shape)
        for own in floors:
            shortfall = np.max([floor - self.ready.by_style[style] for style, floor in own.items()], axis=0).clip(0)
            if shortfall[allowed].min() <= EPSILON:
                break
        return allowed & (shortfall <= shortfall[allowed].min() + EPSILON)

    def best(self, merit: Array, allowed: Array, least_cap: float = 0) -> OperatingPoint:
        """The allowed setting of most merit. `least_cap` gives way where the best boxes aren't allowed that much."""
        without_even = allowed & np.not_equal(POLICIES, "even")[:, None, None]
        if least_cap and without_even.any():  # `even` would give a large box less than that
            allowed = without_even
        policy, _, level = self._best_index(merit, allowed)
        least_cap = min(least_cap, np.compress(allowed[policy, :, level], CAPS).max())
        policy, cap, level = self._best_index(merit, allowed & np.greater_equal(CAPS, least_cap)[:, None])
        return OperatingPoint(float(self.confidences[level]), POLICIES[policy], CAPS[cap])

    def _best_index(self, merit: Array, allowed: Array) -> tuple[int, int, int]:
        """Among equals: the fewest crops, the smallest cap, contact padding, and the lowest confidence."""
        policy, cap, level = np.nonzero(allowed & (merit >= merit[allowed].max() - EPSILON))
        first = np.lexsort((level, policy, cap, self.crops[level]))[0]
        return policy[first], cap[first], level[first]


def search(
    truth: Truth,
    found: Sequence[Scored],
    least_confidence: float = 0,
    least_cap: float = 0,
    prior: OperatingPoint | None = None,
    floors: Sequence[Mapping[str, float]] = (),
) -> OperatingPoint:
    """The best setting within the crop budget and the area budget of `truth.spec`.

    It stays near a `prior` unless the regions say otherwise, and keeps styles at their `floors` of ready.
    """
    settings = Settings(truth, found, least_confidence)
    fitting = settings.within_area_budget(settings.ready)
    if prior and (sure := fitting & settings.surely_within_area_budget()).any():
        fitting = sure
    if fitting.any():
        merit = settings.net_ready() - (settings.price_of_leaving(prior) if prior else 0)
        return settings.best(merit, settings.keeping(floors, fitting), least_cap)
    # With no ready crop to measure, the budget is held against the crop that has most of each region.
    if (fitting := (settings.ready.figure == 0) & settings.within_area_budget(settings.share)).any():
        return settings.best(settings.share.figure * _AFTER_POLICY_PRICE, fitting, least_cap)
    # Nothing fits, so the tightest setting that emits crops wins.
    unpadded = np.zeros_like(fitting)
    unpadded[:, CAPS.index(0)] = settings.crops > 0
    if unpadded.any():
        return settings.best(settings.net_ready(), unpadded)
    return OperatingPoint(EMIT_NOTHING, "contact", 0.0)
