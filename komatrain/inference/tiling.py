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
NEAR_AN_EDGE = 0.025
"""A box that ends within this share of a tile's length from its edge may have been cut there."""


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


class _Seam:
    """Two neighbouring tiles' boxes, and the band of the page that both tiles see."""

    def __init__(self, tiles: tuple[Tile, Tile], found: tuple[Scored, Scored]) -> None:
        before, after = tiles
        self.a, self.b = found
        self.band = intersection(np.array(before.box), np.array(after.box))
        start = 1 if after.box[1] > before.box[1] else 0
        end = start + 2
        near = NEAR_AN_EDGE * (before.box[end] - before.box[start])
        a_at_end, b_at_end = (one.boxes[:, end] > self.band[end] - near for one in found)
        a_at_start, b_at_start = (one.boxes[:, start] < self.band[start] + near for one in found)
        self.a_cut = a_at_end & (not before.bridge)
        self.b_cut = b_at_start & (not after.bridge)
        # A fragment is a cut box that the other tile had a whole view of.
        of_a_strip = not (before.bridge or after.bridge)
        self.a_fragments = self.a_cut & ~a_at_start & of_a_strip
        self.b_fragments = self.b_cut & ~b_at_end & of_a_strip

    def links(self) -> list[tuple[int, int]]:
        """One-to-one pairs of boxes, one of them cut, that agree within the band. The surest come first."""
        a, b = self.a, self.b
        agreement = iou(intersection(a.boxes, self.band)[:, None], intersection(b.boxes, self.band))
        weaker = np.minimum(a.scores[:, None], b.scores)
        stronger = np.maximum(a.scores[:, None], b.scores)
        linkable = (self.a_cut[:, None] | self.b_cut) & (agreement > 0.5) & (weaker > 0.1 * stronger)
        return greedy_pairs(np.where(linkable, agreement * weaker, 0))


def _chains(tiles: Sequence[Tile], found: Sequence[Scored]) -> tuple[Array, Array]:
    """For all the tiles' boxes in turn: the first box of each one's chain of links, and which are fragments."""
    starts = np.cumsum([0, *(len(one.scores) for one in found)])
    chain = np.arange(starts[-1])
    fragment = np.zeros(starts[-1], dtype=bool)
    for n, seam in enumerate(map(_Seam, pairwise(tiles), pairwise(found))):
        for i, j in seam.links():
            chain[starts[n + 1] + j] = chain[starts[n] + i]
        fragment[starts[n] : starts[n + 1]] |= seam.a_fragments
        fragment[starts[n + 1] : starts[n + 2]] |= seam.b_fragments
    return chain, fragment


def stitch(tiles: Sequence[Tile], found: Sequence[Scored]) -> Scored:
    """One box for each chain of linked boxes, unless it has only fragments and a bridge's boxes.

    Boxes that two tiles both saw whole still come out twice, for NMS to settle.
    """
    boxes = np.concatenate([one.boxes for one in found])
    scores = np.concatenate([one.scores for one in found])
    of_a_bridge = np.repeat([tile.bridge for tile in tiles], [len(one.scores) for one in found])
    chain, fragment = _chains(tiles, found)
    by_chain = np.argsort(chain, kind="stable")
    groups = np.split(by_chain, np.flatnonzero(np.diff(chain[by_chain])) + 1)
    stands = ~of_a_bridge & ~fragment
    kept = [group for group in groups if stands[group].any()]
    return Scored(
        np.array([hull(boxes[group]) for group in kept]).reshape(-1, 4),
        np.array([scores[group[~of_a_bridge[group]]].max() for group in kept]),
    )
