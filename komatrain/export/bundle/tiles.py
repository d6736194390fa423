"""Spreads and strips in the graph: the twin of `inference/tiling.py`. A tile is `x0, y0, x1, y1, is a bridge`."""

from collections.abc import Callable

import ndonnx as ndx
import spox.opset.ai.onnx.v21 as op

from komatrain.datasets.page_scale import PAGE_ASPECT
from komatrain.export.bundle.found import COLUMNS, LABEL, SCORE, has_rows, same_label, scored
from komatrain.export.bundle.pictures import is_strip
from komatrain.export.bundle.tracing import (
    applied,
    chosen,
    constant,
    counting,
    either,
    for_each,
    length,
    no_rows,
    number,
    taken,
    vector,
)
from komatrain.geometry import intersection
from komatrain.inference.tiling import NEAR_AN_EDGE, STRIP_OVERLAP, link_strengths
from komatrain.models.ranker.tables import FAR, Tensor

BRIDGE = 4
HULL, BEST, STOOD, STANDS = slice(6, 10), 10, 11, 12
"""A chain's row is its last box's, then: the hull and best score of all its boxes, whether an earlier one stands by
itself, and whether the last does, as far as its own start says."""
PAIRING_ROUNDS = 3


def tiles_for(size: Tensor, is_spread: Tensor, stays_whole: Tensor, page_size: int) -> Tensor:
    width, height = size[0], size[1]

    def of_a_spread() -> Tensor:
        half = ndx.floor(width / 2)
        quarter = ndx.floor(half / 2)
        spans = (0, half, 0), (quarter, quarter + half, 1), (half, width, 0)
        return ndx.stack([vector(start, 0, end, height, bridge) for start, end, bridge in spans])

    def in_a_row() -> Tensor:
        total = ndx.maximum(width, height)
        each = ndx.maximum(applied(op.round, ndx.minimum(width, height) * PAGE_ASPECT), float(page_size))
        each = ndx.where(is_strip(size) & ~stays_whole, ndx.minimum(each, total), total)
        steps = ndx.ceil((total - each) / (each * (1 - STRIP_OVERLAP)))
        starts = applied(op.round, counting(steps + 1) * (total - each) / ndx.maximum(steps, 1.0))[:, None]
        down = number(height > width)
        first = vector(0, 0, ndx.minimum(width, each), ndx.minimum(height, each), 0)
        return first + starts * vector(1 - down, down, 1 - down, down, 0)

    return either(is_spread, of_a_spread, in_a_row)


def _one_to_one(strength: Tensor) -> Tensor:
    """`greedy_pairs` as a table of 0 and 1. A pair that is the strongest of its row and column is taken at once."""
    pairs = strength * 0
    for _ in range(PAIRING_ROUNDS):
        best = applied(op.hardmax, strength, axis=0) * applied(op.hardmax, strength, axis=1) * number(strength > 0)
        pairs = pairs + best
        strength = strength * (1 - ndx.sum(best, axis=0)) * (1 - ndx.sum(best, axis=1, keepdims=True))
    return pairs


def _as_chains(rows: Tensor, tile: Tensor) -> Tensor:
    counts = ndx.ones_like(rows[:, :1]) * (1 - tile[BRIDGE])
    return ndx.concat([rows, rows[:, :4], rows[:, SCORE, None] * counts, counts * 0, counts], axis=1)


def _ended(chains: Tensor, stands: Tensor) -> Tensor:
    return chosen(ndx.concat([chains[:, HULL.start : BEST + 1], chains[:, LABEL, None]], axis=1), stands > 0)


def _across_seam(chains: Tensor, new: Tensor, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """The boxes of the chains that end in the tile `before`, and the chains with a box in the tile `after`."""
    band = intersection(before[:4], after[:4])
    start = number(after[1] > before[1])
    end = start + 2
    near = NEAR_AN_EDGE * (taken(before, end) - taken(before, start))
    a_at_end, b_at_end = (taken(one, end, axis=1) > taken(band, end) - near for one in (chains, new))
    a_at_start, b_at_start = (taken(one, start, axis=1) < taken(band, start) + near for one in (chains, new))
    a_cut, b_cut = a_at_end & (before[BRIDGE] == 0), b_at_start & (after[BRIDGE] == 0)
    of_a_strip = before[BRIDGE] + after[BRIDGE] == 0
    stood = ndx.maximum(chains[:, STOOD], chains[:, STANDS] * number(~(a_cut & ~a_at_start & of_a_strip)))
    stands = new[:, STANDS] * number(~(b_cut & ~b_at_end & of_a_strip))

    strength = link_strengths(scored(chains), scored(new), a_cut, b_cut, band)
    links = _one_to_one(strength * number(same_label(chains, new)))
    is_linked = ndx.sum(links, axis=0)[:, None] > 0
    earlier = ndx.concat([chains[:, HULL.start : STOOD], stood[:, None]], axis=1)
    own = new[:, HULL.start : STANDS]
    passed = ndx.where(is_linked, ndx.permute_dims(links, (1, 0)) @ earlier, own)
    joined = [ndx.minimum(own[:, :2], passed[:, :2]), ndx.maximum(own[:, 2:], passed[:, 2:])]
    return (
        _ended(chains, stood * (1 - ndx.sum(links, axis=1))),
        ndx.concat([new[:, :COLUMNS], *joined, stands[:, None]], axis=1),
    )


def stitched(tiles: Tensor, found_in: Callable[[Tensor], Tensor]) -> Tensor:
    """One box for each chain of linked boxes. Those that two tiles both saw whole still come out twice."""
    # Every tile has a chain that links to nothing and never stands, so that no table is empty.
    filler = constant([[-FAR] * 4 + [0, -1] + [-FAR] * 4 + [0, 0, 0]])

    def add_tile(turn: Tensor, done: Tensor, chains: Tensor) -> list[Tensor]:
        tile = taken(tiles, turn)
        new = ndx.concat([_as_chains(found_in(tile[:4]), tile), filler])

        def linked() -> Tensor:
            ended, going_on = _across_seam(chains, new, taken(tiles, turn - 1), tile)
            return ndx.concat([_as_chains(ended, tile * 0), going_on])

        both = either(has_rows(chains), linked, new)
        is_new = counting(length(both)) >= length(both) - length(new)
        return [ndx.concat([done, chosen(both, ~is_new)[:, :COLUMNS]]), chosen(both, is_new)]

    done, chains = for_each(length(tiles), add_tile, [no_rows(COLUMNS), no_rows(STANDS + 1)])
    return ndx.concat([done, _ended(chains, chains[:, STOOD] + chains[:, STANDS])])
