"""Parting a strip's over-long panels in the graph: the twin of `inference/long_panels.py`.

Pictures here are (RGB, row, column) in whole levels from 0 to 255, and a span is a row of `start, stop`.
"""

import ndonnx as ndx
import numpy as np
import spox.opset.ai.onnx.v21 as op

from komatrain.export.bundle.found import COLUMNS, LABEL, has_rows, twice
from komatrain.export.bundle.pictures import part_of, resized, size_of
from komatrain.export.bundle.tracing import (
    applied,
    between,
    chosen,
    constant,
    counting,
    either,
    for_each,
    length,
    no_rows,
    number,
    repeated,
    taken,
    vector,
    whole,
)
from komatrain.inference import long_panels
from komatrain.inference.long_panels import REACH, SAME_COLOUR, SCREEN, SHORTEST_PANEL, WIDTH
from komatrain.models.ranker.tables import FAR, Tensor

PLACES = (1 << 16, 1 << 8, 1)
"""A colour as one number, which float32 holds exactly."""


def _rounded(values: Tensor) -> Tensor:
    return applied(op.round, values)


def _running_sums(table: Tensor) -> Tensor:
    """Of the rows before each row, and then of them all."""
    return applied(op.cum_sum, ndx.concat([table[:1, :] * 0, table]), whole(constant(0)))


def _runs(rows: Tensor) -> Tensor:
    steps = ndx.concat([number(rows), vector(0)]) - ndx.concat([vector(0), number(rows)])
    places = counting(length(steps))[:, None]
    return ndx.concat([chosen(places, steps > 0), chosen(places, steps < 0)], axis=1)


def _paper(small: Tensor) -> Tensor:
    is_plain = ndx.max(ndx.max(small, axis=2) - ndx.min(small, axis=2), axis=0) <= SAME_COLOUR
    plain = chosen(ndx.permute_dims(small[:, :, 0], (1, 0)), is_plain)

    def commonest() -> Tensor:
        codes = ndx.sum(plain * constant(PLACES), axis=1)
        _, firsts, _, counts = map(ndx.asarray, op.unique(codes.unwrap_spox()))
        return taken(plain, taken(firsts, applied(op.arg_max, number(counts), keepdims=0)))

    return either(has_rows(plain), commonest, vector(255, 255, 255))


def _between_gaps(ink: Tensor) -> Tensor:
    rows, columns = length(ink), length(ink, 1)
    side, column = ndx.maximum(ndx.floor(columns / long_panels.SIDES_IN_A_WIDTH), 2.0), counting(columns)
    tells = (column < side) | (column >= columns - side) | (ndx.sum(ink) <= long_panels.DENSE_ART * rows * columns)
    inked = (ndx.sum(ink * number(tells), axis=1) > 0) | (ndx.sum(ink, axis=1) > long_panels.DENSE_ROW * columns)
    gaps = _runs(~inked)
    gaps = chosen(gaps, gaps[:, 1] - gaps[:, 0] >= long_panels.SHORTEST_GAP)
    spans = ndx.stack([ndx.concat([vector(0), gaps[:, 1]]), ndx.concat([gaps[:, 0], vector(rows)])], axis=1)
    return chosen(spans, spans[:, 1] > spans[:, 0])


def _changes(art: Tensor) -> Tensor:
    """For each row, how surely a scene starts there. It depends only on the rows within reach."""
    rows, columns = length(art, 1), length(art, 2)
    colour = ndx.sum(ndx.floor(art / 64) * constant([16, 4, 1])[:, None, None], axis=0)
    zeros = colour[:, :1] * constant(np.zeros(64))
    so_far = _running_sums(applied(op.scatter_elements, zeros, whole(colour), colour * 0 + 1, axis=1, reduction="add"))

    def shifted(table: Tensor, by: int, axis: int = 0) -> Tensor:
        return taken(table, ndx.minimum(ndx.maximum(counting(rows) + by, 0.0), length(table, axis) - 1), axis)

    differences = abs(2 * shifted(so_far, 0) - shifted(so_far, -REACH) - shifted(so_far, REACH))
    change = ndx.sum(differences, axis=1) / (2 * REACH * columns)
    steps = ndx.max(abs(shifted(art, -1, axis=1) - shifted(art, 1, axis=1)), axis=0)
    return long_panels.change_strengths(change, ndx.sum(number(steps > 2 * SAME_COLOUR), axis=1) / columns)


def _scenes(spans: Tensor, changes: Tensor) -> Tensor:
    """There must be a span."""
    row = counting(length(changes))

    def settle_first(_: Tensor, left: Tensor, done: Tensor) -> tuple[Tensor, list[Tensor]]:
        start, stop = left[0, 0], left[0, 1]
        own = changes * number((row >= start + REACH) & (row < stop - REACH) & (stop - start > SCREEN))
        cut, is_cut = number(applied(op.arg_max, own, keepdims=0)), ndx.max(own) > 0
        halves = chosen(ndx.stack([vector(start, cut), vector(cut, stop)]), ndx.stack([is_cut, is_cut]))
        rest = ndx.concat([halves, between(left, vector(1), vector(length(left)), [0])])
        return has_rows(rest), [rest, ndx.concat([done, chosen(vector(start, stop)[None, :], ~is_cut[None])])]

    return repeated(length(changes), settle_first, [spans, no_rows(2)])[1]


def _parts(box: Tensor, small: Tensor, paper: Tensor) -> Tensor:
    reach = ndx.maximum(_rounded(box + constant(long_panels.WITH_BORDERS)), 0.0)
    left, top, art = reach[0], reach[1], part_of(small, reach)
    ink = number(ndx.max(abs(art - paper[:, None, None]), axis=0) > SAME_COLOUR)
    inked = _between_gaps(ink)

    def of_scenes() -> Tensor:
        spans, so_far = _scenes(inked, _changes(art)), _running_sums(ink)
        starts, stops = spans[:, 0], spans[:, 1]
        by_column = taken(so_far, stops) - taken(so_far, starts)
        shares = ndx.sum(by_column, axis=1) / ((stops - starts) * length(ink, 1))
        least = ndx.where(shares > ndx.max(shares) * long_panels.NEARLY_BARE, constant(SHORTEST_PANEL), float(WIDTH))
        column, has_ink = left + counting(length(ink, 1)), (by_column > 0) | (shares == 0)[:, None]
        x0 = ndx.maximum(ndx.min(ndx.where(has_ink, column, FAR), axis=1), box[0])
        x1 = ndx.minimum(ndx.max(ndx.where(has_ink, column + 1, 0.0), axis=1), box[2])
        parts = ndx.stack([x0, ndx.maximum(top + starts, box[1]), x1, ndx.minimum(top + stops, box[3])], axis=1)
        return chosen(parts, (stops - starts >= least) & (x1 > x0))

    parts = either(has_rows(inked), of_scenes, no_rows(4))
    return either(length(parts) > 1, lambda: parts, box[None, :])


def parted_at_scenes(found: Tensor, label: int, picture: Tensor) -> Tensor:
    """`label` is the panels'. Only an upright strip can hold one that is longer than a screen."""
    size = size_of(picture)
    is_long = (found[:, LABEL] == label) & ((found[:, 3] - found[:, 1]) * WIDTH > SCREEN * size[0])
    long = chosen(found, is_long)

    def parted() -> Tensor:
        small_size = vector(WIDTH, _rounded(size[1] * WIDTH / size[0]))
        small, factors = _rounded(resized(picture, small_size) * 255), twice(small_size / size)
        paper = _paper(small)

        def add_parts(turn: Tensor, done: Tensor) -> list[Tensor]:
            row = taken(long, turn)
            boxes = _parts(row[:4] * factors, small, paper) / factors
            return [ndx.concat([done, ndx.concat([boxes, boxes[:, :1] * 0 + row[4:COLUMNS]], axis=1)])]

        return for_each(length(long), add_parts, [chosen(found, ~is_long)])[0]

    return either(has_rows(long), parted, found)
