"""Judging every combination of policy, cap and confidence in one pass, for the operating point's search.

A confidence is known here by its level, which is its index. A set of levels is the bits of one integer.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from komatrain.evaluation.ready import Truth
from komatrain.geometry import POLICIES, Array, area, blocks, contacts, counted_sides, grow, room_in, short_side
from komatrain.labels import Policy

BOXES_AT_ONCE = 2048


@dataclass(frozen=True)
class LevelledBoxes:
    """Predicted boxes, by rising page."""

    boxes: Array
    page: Array
    level: Array
    """The highest level at which each is emitted."""
    levels: int

    def in_blocks(self) -> Iterator["LevelledBoxes"]:
        """Whole pages, so that every box is with its neighbours."""
        for pages in blocks(np.bincount(self.page), BOXES_AT_ONCE):
            own = slice(*np.searchsorted(self.page, (pages.start, pages.stop)))
            yield LevelledBoxes(self.boxes[own], self.page[own], self.level[own], self.levels)


@dataclass(frozen=True)
class Grid:
    """All are indexed by policy, cap and level."""

    figure: Array
    """Ready, or the mean share, with the styles weighing equally."""
    area: Array
    """The median area of the crops that gave the figure, over their regions'. Infinite where there is none."""
    by_style: dict[str, Array]


def _levels_up_to(level: Array) -> Array:
    return ((1 << (level + 1)) - 1).astype(np.uint32)


def _room_by_level(found: LevelledBoxes, room: Array, largest_cap: float) -> Array:
    """How far contact padding lets each side grow, by level, box and side."""
    room = np.minimum(room, largest_cap * short_side(found.boxes)[:, None])
    by_level = np.repeat(room[None], found.levels, axis=0)
    for box, neighbour, side, left in contacts(found.boxes, found.page, largest_cap):
        both_emitted = np.minimum(found.level[box], found.level[neighbour])
        np.minimum.at(by_level.reshape(-1), np.ravel_multi_index((both_emitted, box, side), by_level.shape), left)
    for level in reversed(range(found.levels - 1)):  # a neighbour is there at every lower level too
        np.minimum(by_level[level], by_level[level + 1], out=by_level[level])
    return by_level


def _distinct_rooms(by_level: Array, level: Array) -> tuple[Array, Array, Array]:
    """Each room that a box has at some level, as (box, room, the levels at which it has it)."""
    begins = np.zeros(by_level.shape[:2], dtype=bool)
    begins[:-1] = (by_level[:-1] != by_level[1:]).view(np.uint32)[..., 0] != 0  # four sides' flags, as one number
    begins[level, np.arange(len(level))] = True
    box, highest = np.nonzero(begins.T)
    held_at = _levels_up_to(highest)
    same_box = np.flatnonzero(box[1:] == box[:-1])
    held_at[same_box + 1] -= _levels_up_to(highest[same_box])
    return box, by_level[highest, box], held_at


class _Variants:
    """Each distinct way in which some boxes get padded, with the regions that it meets.

    A lower confidence changes a box's room only when a closer neighbour appears. So a box has few variants, and
    judging each once serves every level.
    """

    def __init__(self, truth: Truth, found: LevelledBoxes, policy: Policy, largest_cap: float) -> None:
        self.truth = truth
        self.boxes = found.boxes
        self.room = room_in(found.boxes, truth.windows[found.page])
        self.sides = counted_sides(found.boxes, truth.windows[found.page], policy)
        if policy != "uniform":
            by_level = _room_by_level(found, self.room, largest_cap)
            self.box, self.room, self.held_at = _distinct_rooms(by_level, found.level)
        else:
            self.box = np.arange(len(found.boxes))
            self.held_at = _levels_up_to(found.level)
        meetings = truth.meetings(self._crops(largest_cap), found.page[self.box])
        self.pairs = [np.array(block, dtype=np.int32) for block in meetings]

    def _crops(self, cap: float) -> Array:
        return grow(self.boxes.take(self.box, axis=0), self.room, cap * self.sides[self.box])

    def offers(self, cap: float, by_share: bool) -> Iterator[tuple[Array, Array, Array, Array]]:
        """In blocks: a region, what a crop is worth to it, that crop's area over the region's, and its levels.

        Caps must come in falling order, since the pairs that no longer meet are dropped for good.
        """
        truth, crops = self.truth, self._crops(cap)
        areas = area(crops)
        for number, pairs in enumerate(self.pairs):
            crop, region = pairs.astype(np.intp)
            share = truth.shares(crops, crop, region)
            self.pairs[number] = pairs.compress(share > 0, axis=1)
            worth = share if by_share else truth.usable(crops, crop, region, share)
            kept = np.flatnonzero(worth)
            crop, region = crop[kept], region[kept]
            yield region, worth[kept].astype(float), areas[crop] / truth.areas[region], self.held_at[crop]


def _levels_as_first(region: Array, held_at: Array) -> Array:
    """Of each row's levels, those that no earlier row of its region has. `region` is sorted."""
    seen = np.zeros_like(held_at)
    seen[1:] = np.where(region[1:] == region[:-1], held_at[:-1], 0)
    step = 1
    while (same := region[step:] == region[:-step]).any():  # each round looks twice as far back
        seen[step:] |= np.where(same, seen[:-step], 0)
        step *= 2
    return held_at & ~seen


def _by_level(truth: Truth, offers: Iterable[Sequence[Array]], levels: int) -> Iterator[list[float]]:
    """The median area, then each style's figure. A region takes its best crop, and the smallest of equals."""
    region, worth, ratio, held_at = map(np.concatenate, zip(*offers, strict=True))
    by_ratio = np.argsort(ratio)
    ranked = by_ratio[np.lexsort((-worth[by_ratio], region[by_ratio]))]
    held_at[ranked] = _levels_as_first(region[ranked], held_at[ranked])
    chosen = by_ratio[held_at[by_ratio] != 0]
    gain, ratio, held_at = (worth * truth.weights[region])[chosen], ratio[chosen], held_at[chosen]
    styles = len(truth.styles)
    style = sum((n * own for n, own in enumerate(truth.styles.values())), np.zeros(len(truth), int))[region[chosen]]
    for level in range(levels):
        own = np.flatnonzero(held_at & (1 << level) != 0)
        if len(own):
            middle = ratio[own[(len(own) - 1) // 2]], ratio[own[len(own) // 2]]
            yield [sum(middle) / 2, *np.bincount(style[own], gain[own], styles) * styles]
        else:
            yield [np.inf, *np.zeros(styles)]


def _by_cap(truth: Truth, found: LevelledBoxes, policy: Policy, caps: Sequence[float], by_share: bool) -> Array:
    variants = [_Variants(truth, block, policy, caps[-1]) for block in found.in_blocks()]
    falling = [
        list(_by_level(truth, (offer for block in variants for offer in block.offers(cap, by_share)), found.levels))
        for cap in reversed(caps)
    ]
    return np.array(falling[::-1])


def judge_grid(truth: Truth, found: LevelledBoxes, caps: Sequence[float], by_share: bool = False) -> Grid:
    """Ready at every setting, or with `by_share` the mean share. `caps` rise, and there are at most 31 levels."""
    table = np.array([_by_cap(truth, found, policy, caps, by_share) for policy in POLICIES])
    by_style = {style: table[..., 1 + number] for number, style in enumerate(truth.styles)}
    return Grid(table[..., 1:].sum(axis=-1) / max(1, len(by_style)), table[..., 0], by_style)
