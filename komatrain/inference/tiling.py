"""Cutting spreads and strips into page-shaped tiles, and joining the boxes that a cut has parted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from komatrain.datasets.page_scale import PAGE_ASPECT, is_strip
from komatrain.evaluation.operating_point import Scored
from komatrain.geometry import Array, greedy_pairs, hull, intersection, iou

STRIP_OVERLAP = 1 / 3


@dataclass(frozen=True)
class Tile:
    box: tuple[int, int, int, int]
    bridge: bool = False
    """It straddles a gutter, and only says which of the two pages' boxes run across."""


def tiles_for(width: int, height: int, spread: bool) -> list[Tile]:
    if spread:
        half = width // 2
        middle = Tile((half // 2, 0, half // 2 + half, height), bridge=True)
        return [Tile((0, 0, half, height)), middle, Tile((half, 0, width, height))]
    if not is_strip(width, height):
        return [Tile((0, 0, width, height))]
    long = max(width, height)
    length = min(long, max(64, round(min(width, height) * PAGE_ASPECT)))
    count = 1 + math.ceil((long - length) / (length * (1 - STRIP_OVERLAP)))
    starts = np.linspace(0, long - length, count).round().astype(int).tolist()
    return [Tile((0, at, width, at + length) if height > width else (at, 0, at + length, height)) for at in starts]


def _links(a: Scored, b: Scored, band: Array, wanted: Array) -> list[tuple[int, int]]:
    """One-to-one pairs of boxes that agree where both tiles can see, the surest first."""
    agreement = iou(intersection(a.boxes, band)[:, None], intersection(b.boxes, band))
    weaker, stronger = np.minimum(a.scores[:, None], b.scores), np.maximum(a.scores[:, None], b.scores)
    return greedy_pairs(agreement * weaker * (wanted & (agreement > 0.5) & (weaker > 0.1 * stronger)))


def stitch(tiles: Sequence[Tile], found: Sequence[Scored]) -> Scored:
    """Boxes that two tiles both saw whole still come out twice, for NMS to settle."""
    axis = int(tiles[1].box[1] > 0)
    starts = np.cumsum([0, *(len(one.scores) for one in found)])
    chain = np.arange(starts[-1])
    speaks = np.concatenate([np.full(len(one.scores), not tile.bridge) for tile, one in zip(tiles, found, strict=True)])
    fragment = np.zeros(starts[-1], dtype=bool)
    for n, ((before, a), (after, b)) in enumerate(pairwise(zip(tiles, found, strict=True))):
        band = intersection(np.array(before.box), np.array(after.box))
        near = 0.025 * (before.box[axis + 2] - before.box[axis])
        a_cut = (a.boxes[:, axis + 2] > band[axis + 2] - near) & (not before.bridge)
        b_cut = (b.boxes[:, axis] < band[axis] + near) & (not after.bridge)
        for i, j in _links(a, b, band, a_cut[:, None] | b_cut):
            chain[starts[n + 1] + j] = chain[starts[n] + i]
        if not (before.bridge or after.bridge):
            # The other tile had a better view of these, so they stand only if it saw them too.
            fragment[starts[n] : starts[n + 1]] |= a_cut & (a.boxes[:, axis] > band[axis] + near)
            fragment[starts[n + 1] : starts[n + 2]] |= b_cut & (b.boxes[:, axis + 2] < band[axis + 2] - near)
    boxes, scores = np.concatenate([one.boxes for one in found]), np.concatenate([one.scores for one in found])
    by_chain = np.argsort(chain, kind="stable")
    groups = np.split(by_chain, np.flatnonzero(np.diff(chain[by_chain])) + 1)
    stands = speaks & ~fragment
    kept = [group for group in groups if stands[group].any()]
    return Scored(
        np.array([hull(boxes[group]) for group in kept]).reshape(-1, 4),
        np.array([scores[group[speaks[group]]].max() for group in kept]),
    )
