"""Reading a grid of panels down each column, in a book whose layout is `columns`. See `tables` for the shapes."""

from typing import Any

from komatrain.models.ranker.tables import Tensor, as_left_to_right, count, number, of_a, of_b, places_by

ALIKE = 0.15
"""The share of a panel's side by which cells of one column may differ, and by which a gutter may cut into it."""


def grid_of(xp: Any, boxes: Tensor, size: Tensor, rtl: Tensor) -> tuple[Tensor, Tensor]:
    """How many of the grid's gutters lie before each panel, and whether it lies across one.

    A cell is a panel with another of its size straight above or below. A gutter runs between two cells side by side.
    """
    x0, y0, x1, y1 = as_left_to_right(xp, boxes, size, rtl)
    give, x, y = ALIKE * (x1 - x0), (x0 + x1) / 2, (y0 + y1) / 2

    def alike(values: Tensor, within: Tensor) -> Tensor:
        return xp.abs(of_a(values) - of_b(values)) < xp.minimum(of_a(within), of_b(within))

    level = (of_b(y) > of_a(y0)) & (of_b(y) < of_a(y1))
    cell = count(xp, alike(x0, give) & alike(x1, give) & alike(y1 - y0, ALIKE * (y1 - y0)) & ~level) > 0
    before_gutter = cell & (count(xp, of_b(cell) & level & (of_b(x) > of_a(x1))) > 0)
    crosses = of_b(before_gutter) & (of_b(x1) > of_a(x0 + give)) & (of_b(x1) < of_a(x1 - give))
    return count(xp, of_b(before_gutter) & (of_b(x1) < of_a(x))), count(xp, crosses) > 0


def down_columns(xp: Any, boxes: Tensor, size: Tensor, rtl: Tensor, places: Tensor) -> Tensor:
    """The ranker's `places`, with each grid read down. A panel across a gutter keeps its place, and parts two grids."""
    column, across = grid_of(xp, boxes, size, rtl)
    grid = count(xp, of_b(across) & (of_b(places) < of_a(places)))
    return places_by(xp, [grid, number(xp, across), column, places])
