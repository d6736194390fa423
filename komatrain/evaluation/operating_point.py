"""The operating point (confidence, padding policy, cap), and the search for the best one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from komatrain.errors import UserError, require_choice
from komatrain.evaluation.ready import EPSILON, Judgement, Truth, stacked
from komatrain.geometry import POLICIES, Array, contacts, grow, pad, room_in
from komatrain.labels import LabelSpec, Policy
from komatrain.pages import Box

EMIT_NOTHING = 1.01
CONFIDENCES = np.array([0.001, 0.01, 0.025, *np.round(np.arange(1, 21) * 0.05, 2), EMIT_NOTHING])
CAPS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.75, 1.0, 2.0)
NEAR_ENOUGH = 0.005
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


@dataclass(frozen=True)
class Grid:
    """Ready at every setting that fits the crop budget."""

    confidences: Array
    crops: Array
    """How many crops each confidence emits."""
    ready: Array
    """Indexed by policy, cap and confidence."""


def _variants(boxes: Array, page: Array, level: Array, room: Array, policy: Policy) -> tuple[Array, Array, Array]:
    """Each distinct way that a box gets padded: the box, its room, and a bit for each confidence it holds at.

    Lowering the confidence changes a box's room only when a closer neighbour appears, so there are few variants,
    and judging each once serves every confidence.
    """
    every_level_up_to = (np.uint32(2) << level.astype(np.uint32)) - np.uint32(1)
    if policy == "uniform":
        return np.arange(len(boxes)), room, every_level_up_to
    box, neighbour, side, left = contacts(boxes, page)
    joins_at = np.minimum(level[box], level[neighbour])
    room, owners, rooms = room.copy(), [], []
    current, in_force, made = np.full(len(boxes), -1), [], 0
    for step in range(int(level.max(initial=0)), -1, -1):
        now = np.flatnonzero(joins_at == step)
        now = now[left[now] < room[box[now], side[now]]]
        np.minimum.at(room, (box[now], side[now]), left[now])
        changed = np.union1d(box[now], np.flatnonzero(level == step))
        current[changed] = made + np.arange(len(changed))
        made += len(changed)
        owners.append(changed)
        rooms.append(room[changed])
        in_force.append((current[current >= 0], step))
    bits = np.zeros(made, dtype=np.uint32)
    for variants, step in in_force:
        bits[variants] |= np.uint32(1 << step)
    return np.concatenate(owners), np.concatenate(rooms), bits


def ready_grid(truth: Truth, found: Sequence[Scored], least_confidence: float = 0) -> Grid:
    scores = np.concatenate([np.empty(0), *(one.scores for one in found)])
    crops = len(scores) - np.searchsorted(np.sort(scores), CONFIDENCES)
    affordable = np.array([truth.fits_budget(count) for count in crops]) & (least_confidence <= CONFIDENCES)
    confidences = CONFIDENCES[affordable]
    boxes, page = stacked([one.above(confidences[0]).boxes for one in found])
    level = np.searchsorted(confidences, scores[scores >= confidences[0]], "right") - 1
    ready = np.zeros((len(POLICIES), len(CAPS), len(confidences)))
    for p, policy in enumerate(POLICIES):
        owner, room, bits = _variants(boxes, page, level, room_in(boxes, truth.windows[page]), policy)
        own_boxes = boxes[owner]
        crop, region = truth.meetings(grow(own_boxes, room, CAPS[-1]), page[owner])
        for c, cap in reversed(list(enumerate(CAPS))):
            padded = grow(own_boxes, room, cap)
            share = truth.shares(padded, crop, region)
            usable = truth.usable(padded, crop, region, share)
            ready_at = np.zeros(len(truth), dtype=np.uint32)
            np.bitwise_or.at(ready_at, region[usable], bits[crop[usable]])
            patterns, which = np.unique(ready_at, return_inverse=True)
            weight = np.bincount(which, truth.weights, minlength=len(patterns))
            ready[p, c] = weight @ ((patterns[:, None] >> np.arange(len(confidences))) & 1)
            crop, region = crop[share > 0], region[share > 0]  # a smaller cap can't meet them again
    return Grid(confidences, crops[affordable], ready)


def search(truth: Truth, found: Sequence[Scored], least_confidence: float = 0, least_cap: float = 0) -> OperatingPoint:
    """Of the settings within half a point of the best: the fewest crops, then the smallest cap."""
    grid = ready_grid(truth, found, least_confidence)
    grid.ready[:, np.less(CAPS, least_cap)] = 0
    best = grid.ready.max()
    if best <= 0:
        return _highest_share(truth, found, grid, least_cap)
    policy, cap, level = np.nonzero((grid.ready >= best - NEAR_ENOUGH - EPSILON) & (grid.ready > 0))
    ready = grid.ready[policy, cap, level].round(9)
    chosen = np.lexsort((level, policy, -ready, cap, grid.crops[level]))[0]
    return OperatingPoint(float(grid.confidences[level[chosen]]), POLICIES[policy[chosen]], CAPS[cap[chosen]])


def _highest_share(truth: Truth, found: Sequence[Scored], grid: Grid, least_cap: float) -> OperatingPoint:
    """Share only grows with more and larger crops, so start from the most and give back what adds nothing."""
    point = OperatingPoint(float(grid.confidences[0]), "uniform", CAPS[-1])
    highest = judge_at(point, truth, found).mean_share

    def as_good(other: OperatingPoint) -> bool:
        return judge_at(other, truth, found).mean_share >= highest - EPSILON

    for confidence in grid.confidences[1:]:
        if not as_good(other := OperatingPoint(float(confidence), "uniform", point.cap)):
            break
        point = other
    for cap in reversed(CAPS[:-1]):
        if cap < least_cap or not as_good(other := OperatingPoint(point.confidence, "uniform", cap)):
            break
        point = other
    return point
