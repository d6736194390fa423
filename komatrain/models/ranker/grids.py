"""Reading a grid of panels down or across, as its book's layout says. See `tables` for the arrays' shapes."""

from typing import Any

from komatrain.models.ranker.tables import (
    Sides,
    Tensor,
    as_left_to_right,
    count,
    is_spread,
    number,
    of_a,
    of_b,
    places_by,
)

ALIKE = 0.15
"""The share of a panel's side by which cells of one column may differ, and by which a gutter may cut into it."""


def grid_columns(xp: Any, sides: Sides) -> tuple[Tensor, Tensor]:
    """How many of a grid's upright gutters lie before each panel, and whether it lies across one.

    A cell is a panel with another of its size straight above or below. A gutter runs between two cells side by side.
    """
    x0, y0, x1, y1 = sides
    give, x, y = ALIKE * (x1 - x0), (x0 + x1) / 2, (y0 + y1) / 2

    def alike(values: Tensor, within: Tensor) -> Tensor:
        return xp.abs(of_a(values) - of_b(values)) < xp.minimum(of_a(within), of_b(within))

    level = (of_b(y) > of_a(y0)) & (of_b(y) < of_a(y1))
    cell = count(xp, alike(x0, give) & alike(x1, give) & alike(y1 - y0, ALIKE * (y1 - y0)) & ~level) > 0
    before_gutter = cell & (count(xp, of_b(cell) & level & (of_b(x) > of_a(x1))) > 0)
    crosses = of_b(before_gutter) & (of_b(x1) > of_a(x0 + give)) & (of_b(x1) < of_a(x1 - give))
    return count(xp, of_b(before_gutter) & (of_b(x1) < of_a(x))), count(xp, crosses) > 0


def _column_by_column(xp: Any, sides: Sides, places: Tensor) -> Tensor:
    """A panel across a gutter keeps its place, and parts two grids."""
    column, across = grid_columns(xp, sides)
    grid = count(xp, of_b(across) & (of_b(places) < of_a(places)))
    return places_by(xp, [grid, number(xp, across), column, places])


def down_columns(xp: Any, boxes: Tensor, size: Tensor, rtl: Tensor, places: Tensor) -> Tensor:
    """The ranker's `places`, with each grid read down."""
    return _column_by_column(xp, as_left_to_right(xp, boxes, size, rtl), places)


def across_rows(xp: Any, boxes: Tensor, size: Tensor, rtl: Tensor, places: Tensor) -> Tensor:
    """The ranker's `places`, with each grid read across, except over the fold of a spread."""
    x0, y0, x1, y1 = as_left_to_right(xp, boxes, size, rtl)
    return xp.where(is_spread(xp, size), places, _column_by_column(xp, (y0, x0, y1, x1), places))


BY_LAYOUT = {"columns": down_columns, "rows": across_rows}
