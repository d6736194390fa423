"""What the ranker sees of each ordered pair of panels, and how their probabilities become an order.

The same code trains with NumPy and is traced into `order.onnx`. See `tables` for the arrays' shapes.
"""

from collections.abc import Callable
from typing import Any

from komatrain.models.ranker.tables import (
    FAR,
    PAGE_SHAPE,
    SPREAD,
    Tensor,
    highest,
    number,
    of_a,
    of_b,
    places_by,
    shared,
)

CUT_ROUNDS = 7
TOLERANCES = (0.03, 0.12, 0.27)
"""How much of each box's side a cut may cross."""


def _snapped(xp: Any, values: Tensor, steps: int) -> Tensor:
    """On a binary grid, every runtime holds the same number, and a tree's threshold falls between two of them."""
    return xp.floor(values * steps + 0.5) / steps


def _left_to_right(xp: Any, boxes: Tensor, size: Tensor, rtl: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Fractions of the page, mirrored for right-to-left, so that one model serves both directions."""
    width, height, flipped = size[:, 0:1], size[:, 1:2], rtl[:, None] > 0.5
    x0 = xp.where(flipped, width - boxes[:, :, 2], boxes[:, :, 0]) / width
    x1 = xp.where(flipped, width - boxes[:, :, 0], boxes[:, :, 2]) / width
    left, top, right, bottom = (
        _snapped(xp, side, 1 << 16) for side in (x0, boxes[:, :, 1] / height, x1, boxes[:, :, 3] / height)
    )
    return left, top, xp.maximum(right, left + 2**-16), xp.maximum(bottom, top + 2**-16)


def _stacked(xp: Any, tables: list[Tensor]) -> Tensor:
    zero = tables[0] * 0
    return _snapped(xp, xp.stack([table + zero for table in tables], axis=-1), 1 << 10)


def pair_features(xp: Any, boxes: Tensor, size: Tensor, rtl: Tensor) -> Tensor:
    """Inkwell's 14, which its card names only by kind. Each pair is blind to the rest of the page."""
    x0, y0, x1, y1 = _left_to_right(xp, boxes, size, rtl)
    width, height, x, y = x1 - x0, y1 - y0, (x0 + x1) / 2, (y0 + y1) / 2
    aspect, column = xp.clip(width / height, 0, 64), xp.astype(x > 0.5, xp.float32)
    count = xp.sum(xp.ones_like(x), axis=1)[:, None, None]
    position = [of_b(v) - of_a(v) for v in (x, y, x0, y0)]
    overlaps = [xp.clip(shared(xp, low, high), 0, 1) for low, high in ((y0, y1), (x0, x1))]
    shapes = [side(v) for v in (aspect, height, column) for side in (of_a, of_b)]
    return _stacked(xp, [*position, *overlaps, *shapes, of_b(width * height) - of_a(width * height), count / 10])


def _cut_gaps(xp: Any, low: Tensor, high: Tensor, group: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """For a cut just past each box's centre: its clearance within the group, and which boxes lie beyond it."""
    middle, give = (low + high) / 2, (high - low) * tolerance
    beyond = group & (of_b(middle) > of_a(middle))
    ends = xp.max(xp.where(group & ~beyond, of_b(high - give), -FAR), axis=2)
    starts = xp.min(xp.where(beyond, of_b(low + give), FAR), axis=2)
    return xp.where(starts < FAR, starts - ends, -FAR), beyond


def cut_tree(xp: Any, x0: Tensor, y0: Tensor, x1: Tensor, y1: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """Recursive cuts: rows where there are any, else columns, else the cut that crosses least.

    The first table is +1 where a is read before b and -1 where after, doubled if a row cut parted them, and 0 if
    nothing did. The second is 1 where that cut had to be forced.
    """

    verdict = (of_a(x0) + of_b(x0)) * 0
    forced_apart = verdict
    for _ in range(CUT_ROUNDS):
        group = verdict == 0
        row_gap, below = _cut_gaps(xp, y0, y1, group, tolerance)
        column_gap, beside = _cut_gaps(xp, x0, x1, group, tolerance)
        best_row, best_column = highest(xp, group, row_gap), highest(xp, group, column_gap)
        by_rows = (best_row > 0) | (best_row >= best_column)
        forced = xp.maximum(best_row, best_column) <= 0
        # Beside a full-height panel, cut only that panel off: the columns next to it may still form rows.
        tall = (y1 - y0) > 0.75 * (highest(xp, group, y1) + highest(xp, group, -y0))
        next_is_tall = highest(xp, beside & of_b(tall), -x0 - x1) >= highest(xp, beside, -x0 - x1)
        frees_tall = (column_gap > 0) & (tall | next_is_tall)
        column_cut = frees_tall | ((column_gap > 0) & (highest(xp, group, number(xp, frees_tall)) == 0))
        gap = xp.where(by_rows, row_gap, column_gap)
        clean_cut = (by_rows & (row_gap > 0)) | (~by_rows & column_cut)
        cut = clean_cut | (forced & (gap >= highest(xp, group, gap)))
        past = (of_a(by_rows) & below) | (of_a(~by_rows) & beside)
        piece = xp.sum(number(xp, of_a(cut) & past), axis=1)
        parted = xp.sign(of_b(piece) - of_a(piece)) * number(xp, group)
        verdict = verdict + parted * (1 + of_a(number(xp, by_rows)))
        forced_apart = forced_apart + xp.abs(parted) * of_a(number(xp, forced))
    return verdict, forced_apart


def _in_page_widths(xp: Any, boxes: Tensor, size: Tensor, rtl: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """A gutter is as wide on a spread or a strip as on a page. Last comes the image's own width."""
    x0, y0, x1, y1 = _left_to_right(xp, boxes, size, rtl)
    aspect = _snapped(xp, size[:, 0:1] / size[:, 1:2], 1 << 12) + 2**-12
    across = xp.maximum(aspect * PAGE_SHAPE, 1.0)
    return x0 * across, y0 * across / aspect, x1 * across, y1 * across / aspect, across


def page_features(xp: Any, boxes: Tensor, size: Tensor, rtl: Tensor) -> Tensor:
    """Each pair with the whole page behind it: how the page cuts apart, and what sort of page it is."""
    x0, y0, x1, y1, across = _in_page_widths(xp, boxes, size, rtl)
    cuts = [table for tolerance in TOLERANCES for table in cut_tree(xp, x0, y0, x1, y1, tolerance)]
    x_shared, y_shared = shared(xp, x0, x1), shared(xp, y0, y1)
    width, height, x, y = x1 - x0, y1 - y0, (x0 + x1) / 2, (y0 + y1) / 2
    offsets = [xp.clip(of_b(v) - of_a(v), -2, 2) for v in (x, y, x0, y0, x1, y1, x0 + y0, x + y, width * height)]
    inside = xp.clip(x_shared, 0, 1) * xp.clip(y_shared, 0, 1)

    def of_page(values: Tensor) -> Tensor:
        return xp.max(values, axis=1)[:, None, None]

    # Four-panel columns and facing pages are read down one side first, even though their rows line up.
    second_half = x > across / 2
    sides = of_b(xp.astype(second_half, xp.float32)) - of_a(xp.astype(second_half, xp.float32))
    middle_gap = xp.clip(
        -of_page(xp.where(second_half, -x0, -FAR)) - of_page(xp.where(second_half, -FAR, x1)), -0.1, 0.3
    )
    uneven = xp.clip(of_page(height) + of_page(-height) + of_page(width) + of_page(-width), 0, 1)
    count = xp.sum(xp.ones_like(x), axis=1)[:, None, None]
    two_strips = xp.astype(
        (count == 8) & (uneven < 0.13) & (middle_gap > 0.02) & (rtl[:, None, None] > 0.5), xp.float32
    )
    pair_gap = xp.clip(xp.maximum(of_a(x0), of_b(x0)) - xp.minimum(of_a(x1), of_b(x1)), -0.1, 0.3)
    facing = sides * xp.astype(across[:, :, None] > SPREAD, xp.float32)
    context = [sides * two_strips * middle_gap, facing, xp.abs(facing) * middle_gap, xp.abs(facing) * pair_gap]
    return _stacked(xp, [*cuts, *offsets, xp.clip(x_shared, -1, 1), xp.clip(y_shared, -1, 1), inside, *context])


def cuts_agree(features: Tensor, a_first: Tensor) -> Tensor:
    """For NumPy rows of `page_features`: whether the cuts at every tolerance give that order, none being forced."""
    verdicts = features[:, 0 : 2 * len(TOLERANCES) : 2]
    forced = features[:, 1 : 2 * len(TOLERANCES) : 2]
    return ((verdicts != 0) & ((verdicts > 0) == a_first[:, None]) & (forced == 0)).all(axis=1)


FEATURES: dict[str, Callable[[Any, Tensor, Tensor, Tensor], Tensor]] = {"pair": pair_features, "page": page_features}


def decode(xp: Any, raw: Tensor, boxes: Tensor, rtl: Tensor, by_votes: bool) -> tuple[Tensor, Tensor]:
    """Each box's place in the order, and the probability that all neighbours in it are the right way round.

    Inkwell sums the probabilities. Counting pairs won first gives the most probable whole order whenever the pairs
    don't contradict each other, which the sum can miss.
    """
    before = _snapped(xp, (raw + 1 - xp.permute_dims(raw, (0, 2, 1))) / 2, 1 << 10)
    start = xp.where(rtl[:, None] > 0.5, -boxes[:, :, 2], boxes[:, :, 0])
    votes = [-xp.sum(xp.astype(before > 0.5, xp.float32), axis=2)] if by_votes else []
    keys = [*votes, -xp.sum(before, axis=2), boxes[:, :, 1], start, boxes[:, :, 3], boxes[:, :, 2] - boxes[:, :, 0]]
    place = places_by(xp, keys)
    neighbours = xp.where(of_b(place) - of_a(place) == 1, xp.log(before + 2**-20), 0.0)
    return place, xp.clip(xp.exp(xp.sum(neighbours, axis=(1, 2))), 0, 1)
