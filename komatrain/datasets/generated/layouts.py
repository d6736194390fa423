"""Panel layouts whose reading order is known, because they are cut in that order.

Everything is laid out left to right, and mirrored afterwards for right-to-left books.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from random import Random

import numpy as np

from komatrain.datasets.generated.strokes import ring
from komatrain.geometry import Array, area
from komatrain.pages import Direction

Cell = tuple[float, float, float, float]


@dataclass(frozen=True)
class Spacing:
    """A book's habits. Lengths are shares of the page's width."""

    margin: float
    column_gutter: float
    row_gutter: float
    bleed: float
    """The chance that a panel at the margin runs off the page."""
    slant: float
    inset: float
    stagger: float
    fancy: float
    """The chance that a panel is round or tilted, and lies over its neighbours."""

    @classmethod
    def random(cls, rng: Random, direction: Direction) -> "Spacing":
        manga = direction == "rtl"
        gutter = rng.uniform(*rng.choices([(0, 0.006), (0.007, 0.015), (0.012, 0.03)], (12, 48, 40))[0])
        return cls(
            margin=rng.uniform(0.04, 0.11) if manga else rng.uniform(0.015, 0.075),
            column_gutter=gutter,
            row_gutter=min(0.045, gutter * rng.uniform(1.5, 4.5)) if manga else gutter * rng.uniform(0.9, 1.4),
            bleed=rng.choice([0, 0.15, 0.35, 0.6, 1.0] if manga else [0, 0, 0, 0, 0.15, 0.9]),
            slant=rng.choice([0, 0, 0.1, 0.25, 0.4]),
            inset=rng.choice([0, 0, 0.04, 0.12]),
            stagger=rng.choice([0, 0, 0.3]),
            fancy=rng.choice([0, 0, 0.02] if manga else [0, 0, 0.08, 0.2]),
        )


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    panels: list[Array]
    """Their outlines, in reading order."""
    on_top: frozenset[int] = frozenset()

    @cached_property
    def boxes(self) -> Array:
        return np.array([bounds(panel) for panel in self.panels]).reshape(-1, 4).clip(0, (self.width, self.height) * 2)


def bounds(corners: Array) -> Array:
    return np.concatenate([corners.min(axis=0), corners.max(axis=0)])


def rectangle(x0: float, y0: float, x1: float, y1: float) -> Array:
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], dtype=np.float64)


def rounded(corners: Array, radius: float) -> Array:
    """The outline with a curve in place of each corner."""
    steps = np.linspace(0, 1, 6)[:, None]
    arcs = []
    for before, corner, after in zip(np.roll(corners, 1, 0), corners, np.roll(corners, -1, 0), strict=True):
        back, on = (side * min(0.5, radius / (np.hypot(*side) + 1e-6)) for side in (before - corner, after - corner))
        arcs.append(corner + (1 - steps) ** 2 * back + steps**2 * on)
    return np.vstack(arcs)


class _Cutter:
    def __init__(self, rng: Random, spacing: Spacing, unit: float) -> None:
        self.rng, self.spacing, self.unit = rng, spacing, unit

    def cut(self, quad: Array, parts: int, rows: bool, uneven: float = 0.45) -> list[Array]:
        rng = self.rng
        first, second = (quad[[0, 3]], quad[[1, 2]]) if rows else (quad[[0, 1]], quad[[3, 2]])
        lengths = [float(np.hypot(*(side[1] - side[0]))) + 1e-6 for side in (first, second)]
        gutter = self.unit * (self.spacing.row_gutter if rows else self.spacing.column_gutter) / 2
        shares = np.array([rng.uniform(1 - uneven, 1 + uneven) for _ in range(parts)])
        shares /= shares.sum()
        breadth = float(np.hypot(*(second[0] - first[0])))
        stops = [(0.0, 0.0)]
        for index, stop in enumerate(shares.cumsum()[:-1]):
            most = min(0.35 * min(shares[index : index + 2]), (0.1 if rows else 0.3) * breadth / max(lengths))
            lean = rng.uniform(-most, most) if rng.random() < self.spacing.slant else 0
            stops.append((stop - lean, stop + lean))
        stops.append((1.0, 1.0))
        pieces = []
        for start, end in pairwise(stops):
            (a, b), (c, d) = (
                [
                    side[0] + (side[1] - side[0]) * (t + sign * gutter / length * (0 < t < 1))
                    for t, sign in ((s, 1), (e, -1))
                ]
                for side, length, s, e in zip((first, second), lengths, start, end, strict=True)
            )
            pieces.append(np.array([a, c, d, b] if rows else [a, b, d, c]))
        return pieces

    def tier(self, quad: Array, columns: int, stacking: float) -> list[Array]:
        """A row of panels. One column may be a stack, which is read to its foot before the next."""
        cells = self.cut(quad, columns, rows=False)
        width, height = np.ptp(quad, axis=0)
        if columns < 2 or self.rng.random() > stacking * min(2.0, height / self.unit / 0.45) ** 2:
            return cells
        stacked = {self.rng.randrange(columns)}
        if columns > 2 and self.rng.random() < 0.25:
            stacked = {0, 2}
        panels = []
        for index, cell in enumerate(cells):
            if index not in stacked:
                panels.append(cell)
                continue
            for part in self.cut(cell, self.rng.choice([2, 2, 3] if height > 0.5 * self.unit else [2]), rows=True):
                wide = np.ptp(part[:, 0]) > max(0.3 * self.unit, 0.3 * width) and self.rng.random() < 0.3
                panels += self.cut(part, 2, rows=False) if wide else [part]
        return panels

    def tiers(self, quad: Array, rows: list[int], columns: list[int], stacking: float) -> list[Array]:
        return [
            panel
            for row in self.cut(quad, self.rng.choice(rows), rows=True)
            for panel in self.tier(row, self.rng.choice(columns), stacking)
        ]

    def grid(self, quad: Array, rows: int, columns: int) -> list[Array]:
        """Even rows, some cells joined. Where rows are a little out of step, they are still read across."""
        rng, panels = self.rng, []
        straight = _Cutter(rng, replace(self.spacing, slant=0), self.unit)
        stagger = rng.random() < self.spacing.stagger
        steps = [[rng.uniform(-0.02, 0.02) * self.unit * stagger for _ in range(columns)] for _ in range(rows - 1)]
        uneven = 0 if stagger else rng.choice([0, 0.08, 0.3])
        for r, row in enumerate(straight.cut(quad, rows, rows=True, uneven=rng.choice([0, 0.06]))):
            count = columns if stagger or rng.random() < 0.7 else max(1, columns + rng.choice([-1, -1, 1]))
            for c, cell in enumerate(straight.cut(row, count, rows=False, uneven=uneven)):
                if stagger:
                    cell[:2, 1] += steps[r - 1][c] if r else 0
                    cell[2:, 1] += steps[r][c] if r < rows - 1 else 0
                panels.append(cell)
        return panels

    def four_panel_columns(self, quad: Array) -> list[Array]:
        spacing = replace(self.spacing, slant=0, column_gutter=self.rng.uniform(0.045, 0.08), row_gutter=0.018)
        even = _Cutter(self.rng, spacing, self.unit)
        return [panel for column in even.cut(quad, 2, False, 0) for panel in even.cut(column, 4, True, 0)]

    def sidebar(self, quad: Array) -> list[Array]:
        """A full-height panel beside rows of others."""
        columns = self.cut(quad, 2, rows=False, uneven=0.3)
        tall = self.rng.randrange(2)
        rest = self.tiers(columns[1 - tall], [2, 3, 4], [1, 1, 2], 0)
        return [columns[0], *rest] if tall == 0 else [*rest, columns[1]]


_PAGES: dict[str, Callable[[_Cutter, Array], list[Array]]] = {
    "tiers": lambda c, q: c.tiers(q, [2, 2, 3, 3, 3, 3, 4], [1, 1, 2, 2, 2, 3], 0.2),
    "grid": lambda c, q: c.grid(q, *c.rng.choice([(3, 2), (3, 2), (3, 3), (2, 2), (4, 2), (4, 3), (2, 3)])),
    "dense": lambda c, q: c.tiers(q, [4, 4, 5, 6], [2, 3, 3, 4, 5], 0.5),
    "splash": lambda c, q: c.tiers(q, [1, 1, 2], [1, 1, 1, 2], 0.1),
    "sidebar": _Cutter.sidebar,
    "columns": _Cutter.four_panel_columns,
}
KINDS = (*_PAGES, "spread", "strip")


def random_kind(rng: Random, direction: Direction) -> str:
    weights = (70, 3, 6, 10, 7, 4) if direction == "rtl" else (38, 38, 10, 8, 6, 0)
    return rng.choices(list(_PAGES), weights)[0]


def _page(rng: Random, spacing: Spacing, kind: str, frame: Cell, unit: float) -> list[Array]:
    left, top, right, bottom = frame
    mx, my = (spacing.margin * unit * rng.uniform(0.8, 1.2) for _ in range(2))
    inner = (left + mx, top + my, right - mx, bottom - my)
    panels = _PAGES[kind](_Cutter(rng, spacing, unit), rectangle(*inner))
    if kind == "columns":
        return panels
    ordered = []
    for panel in panels:
        if rng.random() < spacing.bleed:
            for side in range(4):
                if rng.random() < 0.55 + 0.45 * spacing.bleed:
                    at_margin = abs(panel[:, side % 2] - inner[side]) < 0.5
                    panel[at_margin, side % 2] = frame[side] + (4 if side > 1 else -4)
        ordered += _with_inset(rng, panel, unit) if rng.random() < spacing.inset else [panel]
    return ordered


def _with_inset(rng: Random, host: Array, unit: float) -> list[Array]:
    """A small panel on a large one, most often in a corner. It is read first only if it juts out at the start."""
    box = bounds(host).clip(0)
    if min(box[2:] - box[:2]) < 0.38 * unit:
        return [host]
    size, edge = (box[2:] - box[:2]) * (rng.uniform(0.15, 0.4), rng.uniform(0.22, 0.5)), rng.choice([0, 0.025]) * unit
    where = [rng.choice([0, 1, 0, 1, rng.random()]) for _ in range(2)]
    corner = box[:2] + edge + (box[2:] - box[:2] - size - 2 * edge) * where
    if rng.random() < 0.3:
        corner = box[:2] - unit * np.array(rng.choice([(1, 0), (0, 1), (1, 1)])) * rng.uniform(0.015, 0.04)
        return [rectangle(*corner, *(corner + size)), host] if corner.min() > 0 else [host]
    return [host, rectangle(*corner, *(corner + size))]


def _strip(rng: Random, width: int, height: int) -> list[Array]:
    panels: list[Array] = []
    y = rng.uniform(0.05, 0.7) * width
    while True:
        tall = width * rng.choice([rng.uniform(0.35, 0.9), rng.uniform(0.6, 1.3), rng.uniform(0.9, 2.6)])
        tall = min(tall, height - y - 0.05 * width)
        if tall < 0.3 * width:
            return panels
        wide = rng.choice([1.0, rng.uniform(0.82, 0.94), rng.uniform(0.55, 0.85)]) * width
        x = (width - wide) * rng.choice([0.5, 0.5, rng.random()])
        panels.append(rectangle(x - 4 * (wide == width), y, x + wide + 4 * (wide == width), y + tall))
        y += tall + width * rng.choice([rng.uniform(0.04, 0.3), rng.uniform(0.2, 0.7), rng.uniform(0.5, 1.5)])


def make_layout(rng: Random, kind: str, width: int, height: int, direction: Direction, spacing: Spacing) -> Layout:
    if kind == "strip":
        panels = _strip(rng, width, height)
    elif kind == "spread":
        half, top = width / 2, 0.0
        panels = []
        if rng.random() < 0.4:  # a panel across the gutter, with each page's own panels under it
            top = height * rng.uniform(0.35, 0.55)
            margin = spacing.margin * half
            panels.append(rectangle(margin, margin, width - margin, top))
        for left in (0, half):
            page_kind = "splash" if top else rng.choice(["tiers", "tiers", "grid"])
            panels += _page(
                rng,
                replace(spacing, bleed=spacing.bleed * (not top)),
                page_kind,
                (left, top, left + half, height),
                half,
            )
    else:
        panels = _page(rng, spacing, kind, (0, 0, width, height), min(width, height / 1.41))
    on_top: set[int] = set()
    for index, panel in enumerate(panels):
        wide, tall = np.ptp(panel, axis=0)
        squarish = 0.65 < wide / tall < 1.5 and wide < 0.55 * width
        if kind != "columns" and squarish and index - 1 not in on_top and rng.random() < spacing.fancy:
            panels[index] = _fancy(rng, bounds(panel))
            on_top.add(index)
    if direction == "rtl":
        panels = [panel * (-1, 1) + (width, 0) for panel in panels]
    return Layout(width, height, panels, frozenset(on_top))


def _fancy(rng: Random, box: Array) -> Array:
    (x, y), (rx, ry) = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2
    if rng.random() < 0.7:
        return ring(x, y, rx * rng.uniform(1, 1.3), ry * rng.uniform(1, 1.15), count=48)
    cos, sin = math.cos(angle := rng.uniform(-0.25, 0.25)), math.sin(angle)
    return rectangle(-rx, -ry, rx, ry) @ np.array([[cos, sin], [-sin, cos]]) + (x, y)


def painting_order(layout: Layout) -> list[int]:
    """Large panels first, so that insets lie on top."""
    return sorted(np.argsort(-area(layout.boxes), kind="stable").tolist(), key=layout.on_top.__contains__)
