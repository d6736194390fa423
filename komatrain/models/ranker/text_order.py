"""The order of text, given the panels in theirs. It has no loop over boxes. See `tables` for the arrays' shapes.

Lengths are in widths of one page, from the side where reading starts.
"""

from typing import Any

from komatrain.models.ranker.tables import (
    FAR,
    PAGE_SHAPE,
    Sides,
    Tensor,
    as_left_to_right,
    common,
    count,
    highest,
    indices,
    is_spread,
    number,
    of_a,
    of_b,
    places_by,
    shared,
)

HELD = 0.2
"""Text with less of its area in any panel is loose."""
IN_LINE = 0.3
"""Boxes that share this much of a side are in one row or column."""
WIDE = 1.5
"""A box with this much width to its height holds lines that run across."""
TIER_GAP = 0.04
"""A clear band this high parts two tiers of loose text."""
TIER_SLOPE = 6
"""Within a tier, a step across weighs as much as this many down."""
STRIP = 2.5
"""An image with this much height to its width has one column, so any clear band parts two tiers."""
FOLD = 0.03
"""The share of a spread's width that is free of text on each side of its middle."""
STACK_ROUNDS = 3


def _sides(xp: Any, boxes: Tensor, size: Tensor, rtl: Tensor) -> Sides:
    page_width = xp.minimum(size[:, 0:1], size[:, 1:2] / PAGE_SHAPE)
    x0, y0, x1, y1 = (side / page_width for side in as_left_to_right(xp, boxes, size, rtl))
    return x0, y0, xp.maximum(x1, x0 + 2**-12), xp.maximum(y1, y0 + 2**-12)


def _shares(xp: Any, texts: Sides, panels: Sides) -> tuple[Tensor, Tensor]:
    """How much of each text's width each panel shares, and how much of its height."""
    across, down = (
        common(xp, texts[axis], texts[axis + 2], panels[axis], panels[axis + 2]) / of_a(texts[axis + 2] - texts[axis])
        for axis in (0, 1)
    )
    return xp.maximum(across, 0.0), xp.maximum(down, 0.0)


def _holders(xp: Any, share: Tensor, panels: Sides) -> Tensor:
    """The panel that holds most of each text; of several, the smallest. Negative for loose text."""
    x0, y0, x1, y1 = panels
    smallness = -(x1 - x0) * (y1 - y0)
    holds = (share >= HELD) & (share >= of_a(xp.max(share, axis=2)) - 0.02)
    return highest(xp, holds & (of_b(smallness) == of_a(highest(xp, holds, smallness))), indices(xp, x0))


def _panels_before(xp: Any, texts: Sides, panels: Sides, in_column: Tensor, in_row: Tensor) -> Tensor:
    """How many panels are read before each loose text: those up to the last that it follows, but none that it leads."""
    x0, y0, x1, y1 = panels
    place, y = indices(xp, x0), (y0 + y1) / 2
    higher = of_b(y) < of_a(texts[1] + texts[3]) / 2
    earlier = of_b(x0 + x1) < of_a(texts[0] + texts[2])
    # A panel on a diagonal is read by rows, unless the order climbs between it and the text's own column.
    climbs = number(xp, (of_a(place) < of_b(place)) & (of_a(y0) > of_b(y)) & (of_a(y) > of_b(y1)))
    climbs_in = number(xp, in_column) @ xp.permute_dims(climbs, (0, 2, 1)) > 0
    climbs_out = number(xp, in_column) @ climbs > 0
    in_earlier_column = of_b(place) <= of_a(highest(xp, climbs_in, place))
    in_later_column = of_b(place) >= -of_a(highest(xp, climbs_out, -place))
    diagonal = (higher & (earlier | ~in_later_column)) | (earlier & in_earlier_column)
    follows = (in_column & higher) | (~in_column & ((in_row & earlier) | (~in_row & diagonal)))
    leads = (in_column | in_row) & ~follows
    return xp.minimum(xp.maximum(highest(xp, follows, place) + 1, 0.0), -highest(xp, leads, -place))


def _columns(xp: Any, texts: Sides, size: Tensor, in_columns: Tensor) -> Tensor:
    """Without panels: the page of a spread that each text is on, or in a book of columns, the half of a page."""
    x0, _, x1, _ = texts
    pages = size[:, 0:1] / size[:, 1:2] * PAGE_SHAPE
    width = xp.maximum(pages, 1.0)
    on_fold = xp.sum(number(xp, (x0 < (0.5 + FOLD) * width) & (x1 > (0.5 - FOLD) * width)), axis=1)[:, None]
    facing = is_spread(xp, size) & (on_fold == 0)
    strip = size[:, 1:2] > STRIP * size[:, 0:1]
    halves = 2 * xp.maximum(xp.floor(pages + 0.5), 1.0)
    parts = xp.where((in_columns[:, None] > 0.5) & ~strip, halves, 1 + number(xp, facing))
    return xp.floor((x0 + x1) / 2 / width * parts)


def _tiers(xp: Any, texts: Sides, together: Tensor, size: Tensor) -> Tensor:
    _, y0, _, y1 = texts
    gap = TIER_GAP * number(xp, size[:, 1:2] <= STRIP * size[:, 0:1])
    opens = highest(xp, together & (of_b(y0) < of_a(y0)), y1) + gap <= y0
    return count(xp, together & of_b(opens) & (of_b(y0) <= of_a(y0)))


def _after_those_above(xp: Any, texts: Sides, together: Tensor, one_scene: Tensor, distance: Tensor) -> Tensor:
    """A text waits for any that is stacked on it.

    Lines that run across stack even when they alternate, as in a chat. Those that lie apart from side to side must be
    known to be in `one_scene`, or they may be in two panels.
    """
    x0, y0, x1, y1 = texts
    wide, width = x1 - x0 > WIDE * (y1 - y0), x1 - x0
    apart = -shared(xp, y0, y1)
    stacked = (shared(xp, x0, x1) > IN_LINE) & (apart > -IN_LINE)
    near = -common(xp, x0, x1, x0, x1) < xp.maximum(of_a(width), of_b(width)) * of_a(number(xp, one_scene))
    alternating = of_a(wide) & of_b(wide) & near & (apart > 0)
    waits = together & (of_b(y0) < of_a(y0)) & (stacked | alternating)
    for _ in range(STACK_ROUNDS):
        distance = xp.maximum(distance, highest(xp, waits, distance))
    return distance


def text_places(
    xp: Any, text_boxes: Tensor, panel_boxes: Tensor, size: Tensor, rtl: Tensor, in_columns: Tensor
) -> tuple[Tensor, Tensor]:
    """Each text's place, and its panel's, or -1 if it is loose. The panels are in reading order, and may be none."""
    texts = _sides(xp, text_boxes, size, rtl)
    # A last panel that is far beyond every text, so that no table is empty.
    beyond = xp.ones_like(rtl[:, None]) * FAR
    px0, py0, px1, py1 = (xp.concat([side, beyond], axis=1) for side in _sides(xp, panel_boxes, size, rtl))
    panels, (x0, y0, x1, y1) = (px0, py0, px1, py1), texts
    across, down = _shares(xp, texts, panels)
    holder = _holders(xp, across * down, panels)
    loose = holder < 0
    stop = xp.where(loose, _panels_before(xp, texts, panels, across > IN_LINE, down > IN_LINE) - 0.5, holder)
    no_panels = xp.sum(xp.ones_like(px0), axis=1)[:, None] == 1
    column = _columns(xp, texts, size, in_columns) * number(xp, no_panels)
    together = (of_a(stop) == of_b(stop)) & (of_a(column) == of_b(column))
    tier = _tiers(xp, texts, together, size) * number(xp, loose)

    own_panel = of_a(holder) == of_b(indices(xp, px0))
    inward, downward = (xp.maximum(own - highest(xp, own_panel, side), 0.0) for own, side in ((x0, px0), (y0, py0)))
    distance = xp.where(loose, TIER_SLOPE * x0 + y0, inward * inward + downward * downward)
    distance = _after_those_above(xp, texts, together & (of_a(tier) == of_b(tier)), ~no_panels, distance)
    return places_by(xp, [stop, column, tier, distance, y0, x0, y1, x1]), xp.maximum(holder, -1.0)
