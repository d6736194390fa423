"""Cutting spreads and strips into page-shaped tiles, and joining the boxes that a cut has parted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from komatrain.datasets.page_scale import PAGE_ASPECT, is_strip
from komatrain.evaluation.operating_point import Scored
from komatrain.geometry import Array, greedy_pairs, hull, intersection, iou, namespace

STRIP_OVERLAP = 1 / 3
NEAR_AN_EDGE = 0.025
"""A box that ends within this share of a tile's length from its edge may have been cut there."""


@dataclass(frozen=True)
class Tile:
    box: tuple[int, int, int, int]
    bridge: bool = False
    """It straddles a gutter, and only says which of the two pages' boxes run across."""


def _spans(total: int, length: int) -> list[tuple[int, int]]:
    length = min(total, length)
    count = 1 + math.ceil((total - length) / (length * (1 - STRIP_OVERLAP)))
    return [(start, start + length) for start in np.linspace(0, total - length, count).round().astype(int).tolist()]


def tiles_for(width: int, height: int, spread: bool, size: int) -> list[Tile]:
    """A strip's tiles have a page's shape, but are never shorter than `size`, a page's height."""
    if spread:
        half = width // 2
        middle = Tile((half // 2, 0, half // 2 + half, height), bridge=True)
        return [Tile((0, 0, half, height)), middle, Tile((half, 0, width, height))]
    if not is_strip(width, height):
        return [Tile((0, 0, width, height))]
    spans = _spans(max(width, height), max(size, round(min(width, height) * PAGE_ASPECT)))
    return [Tile((0, start, width, end) if height > width else (start, 0, end, height)) for start, end in spans]


def grid_for(width: int, height: int, tile: tuple[int, int]) -> list[list[Tile]]:
    """Column by column, for a picture that is too large both ways."""
    return [[Tile((x0, y0, x1, y1)) for y0, y1 in _spans(height, tile[1])] for x0, x1 in _spans(width, tile[0])]


def link_strengths(a: Scored, b: Scored, a_cut: Array, b_cut: Array, band: Array) -> Array:
    """For each pair of two tiles' boxes: how surely they are one region that was cut. 0 if they aren't."""
    xp = namespace(band)
    agreement = iou(intersection(a.boxes, band)[:, None, :], intersection(b.boxes, band))
    weaker = xp.minimum(a.scores[:, None], b.scores)
    stronger = xp.maximum(a.scores[:, None], b.scores)
    linkable = (a_cut[:, None] | b_cut) & (agreement > 0.5) & (weaker > 0.1 * stronger)
    return xp.where(linkable, agreement * weaker, 0.0)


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
        return greedy_pairs(link_strengths(self.a, self.b, self.a_cut, self.b_cut, self.band))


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
