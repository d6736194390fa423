"""What artists do to a plain layout: shaped gutters, panels that push into or lie on others, and ragged margins."""

from itertools import pairwise
from random import Random

import numpy as np

from komatrain.datasets.generated.layouts import Layout, Spacing, rectangle
from komatrain.geometry import Array, area, overlap

_STEPS = np.linspace(0, 1, 16)


def with_flourishes(rng: Random, layout: Layout, spacing: Spacing) -> Layout:
    layout = _with_slivers(rng, layout, spacing)
    layout = _with_ragged_sides(rng, layout, spacing.stagger * 0.25 + spacing.inset * 0.5)
    layout = _with_shaped_gutters(rng, layout, spacing.slant * 0.35, spacing.fancy)
    layout = _with_bulges(rng, layout, spacing.fancy * 0.4)
    return _with_small_panels(rng, layout, spacing.inset * 1.2 + 0.01)


def _with_slivers(rng: Random, layout: Layout, spacing: Spacing) -> Layout:
    """Some panels lose a narrow strip, for a glance or a pause. Its gutter is as thin as any in the book."""
    panels: list[Array] = []
    on_top = set()
    for index, panel in enumerate(layout.panels):
        if index in layout.on_top:
            on_top.add(len(panels))
        if len(panel) != 4 or index in layout.on_top or rng.random() >= 0.03 + spacing.bleed * 0.12:
            panels.append(panel)
            continue
        corners = panel if rng.random() < 0.7 else panel[[0, 3, 2, 1]]
        length = np.hypot(*(corners[1] - corners[0])) / layout.width
        if length < 0.35:
            panels.append(panel)
            continue
        share = rng.uniform(0.07, 0.17) / length
        at = rng.choice([share, 1 - share]) + rng.choice([0, 0, 0.25 * share]) * np.array([[-1], [1]])
        half_gutter = spacing.column_gutter / length / 2
        starts, ends = corners[[0, 3]], corners[[1, 2]]
        before, after = (starts + (ends - starts) * (at + side * half_gutter) for side in (-1, 1))
        parts = [np.array([a[0], b[0], b[1], a[1]]) for a, b in ((starts, before), (after, ends))]
        panels += parts if corners is panel else [part[[0, 3, 2, 1]] for part in parts]
    return Layout(layout.width, layout.height, panels, frozenset(on_top))


def _with_ragged_sides(rng: Random, layout: Layout, chance: float) -> Layout:
    """Some panels stop short of their cell on one side."""
    panels = [panel.copy() for panel in layout.panels]
    for panel in panels:
        if len(panel) == 4 and rng.random() < chance:
            side = rng.randrange(4)
            ends, opposite = [side, (side + 1) % 4], [(side + 3) % 4, (side + 2) % 4]
            panel[ends] += (panel[opposite] - panel[ends]) * rng.uniform(0.05, 0.22)
    return Layout(layout.width, layout.height, panels, layout.on_top)


def _gutter_shape(rng: Random) -> Array:
    """How far a gutter strays from straight, at each of `_STEPS`: an arc, a wave, a point, a bolt or a step."""
    at = rng.uniform(0.25, 0.7)
    shapes = [
        np.sin(np.pi * _STEPS),
        np.sin(np.pi * _STEPS),
        np.sin(2 * np.pi * _STEPS) / 2,
        np.interp(_STEPS, (0, at, 1), (0, 1, 0)),
        np.interp(_STEPS, (0, at, at + 0.07, 1), (0, 0.5, -0.5, 0)),
        np.where(at < _STEPS, 0.5, -0.5),
    ]
    return np.asarray(rng.choice(shapes))


def _with_shaped_gutters(rng: Random, layout: Layout, steep: float, curved: float) -> Layout:
    """Two panels side by side keep the width of their gutter, while it leans far over or bends."""
    panels = layout.panels
    before: dict[int, Array] = {}
    after: dict[int, Array] = {}
    for index, (first, second) in enumerate(pairwise(panels)):
        plain = len(first) == len(second) == 4 and layout.on_top.isdisjoint({index, index + 1})
        if not plain or np.abs(first[[1, 2]] - second[[0, 3]]).max() > 0.04 * layout.width:
            continue
        draw = rng.random()
        if draw >= steep + curved:
            continue
        shape = 2 * _STEPS - 1 if draw < steep else _gutter_shape(rng)
        row = first[1] - first[0]
        narrowest = min(np.hypot(*(panel[b] - panel[a])) for panel in (first, second) for a, b in ((0, 1), (3, 2)))
        reach = min(narrowest, np.hypot(*(first[2] - first[1]))) * rng.uniform(0.08, 0.3) * rng.choice([-1, 1])
        moves = np.outer(shape, row / np.hypot(*row) * reach)
        after[index] = np.linspace(first[1], first[2], len(_STEPS)) + moves
        before[index + 1] = np.linspace(second[0], second[3], len(_STEPS)) + moves
    shaped = [
        np.vstack([after.get(n, panel[[1, 2]]), before.get(n, panel[[0, 3]])[::-1]]) if n in before | after else panel
        for n, panel in enumerate(panels)
    ]
    return Layout(layout.width, layout.height, shaped, layout.on_top)


def _with_bulges(rng: Random, layout: Layout, chance: float) -> Layout:
    """Some panels push an arc, a point or a step into a neighbour, as gutters did in the 1940s."""
    panels, on_top, boxes = list(layout.panels), set(layout.on_top), layout.boxes
    for index, panel in enumerate(layout.panels):
        if len(panel) != 4 or on_top & {index - 1, index, index + 1} or rng.random() >= chance:
            continue
        side = rng.randrange(4)
        start, end = panel[side], panel[(side + 1) % 4]
        outwards = (start + end) / 2 - panel.mean(axis=0)
        length = min(np.hypot(*(end - start)), layout.width / 2)
        depth = outwards / np.hypot(*outwards) * length * rng.uniform(0.08, 0.25)
        if not (overlap(boxes, np.tile((start + end) / 2 + depth, 2) + (-1, -1, 1, 1)) > 0).any():
            continue
        steps, split = np.linspace(0, 1, 14)[1:-1], rng.uniform(0.3, 0.7)
        arc = np.stack([steps, 4 * steps * (1 - steps)])
        along, out = rng.choice([arc, arc, np.array([[split], [1]]), np.array([[0, split, split], [1, 1, 0]])])
        panels[index] = np.insert(panel, side + 1, start + np.outer(along, end - start) + np.outer(out, depth), axis=0)
        on_top.add(index)
    return Layout(layout.width, layout.height, panels, frozenset(on_top))


def _with_small_panels(rng: Random, layout: Layout, chance: float) -> Layout:
    """A small panel of any shape, inside a larger one or over its edge. It is read after it."""
    panels: list[Array] = []
    on_top = set()
    boxes = layout.boxes
    crowded = overlap(boxes[:, None], boxes).sum(axis=1) > 1.15 * area(boxes)
    for index, (panel, box) in enumerate(zip(layout.panels, boxes, strict=True)):
        if index in layout.on_top:
            on_top.add(len(panels))
        panels.append(panel)
        host = box[2:] - box[:2]
        if crowded[index] or host.min() < 0.25 * layout.width or rng.random() >= chance:
            continue
        shares = [rng.uniform(0.15, 0.45), rng.uniform(0.25, 0.8)]
        size = np.maximum(host * (shares if rng.random() < 0.7 else shares[::-1]), 0.08 * layout.width)
        edges = [rng.choice([0, 0.02, 0.04, -0.03]) * layout.width for _ in range(2)]
        where = [rng.choice([0, 1, 0, 1, rng.random()]) for _ in range(2)]
        corner = (box[:2] + edges + (host - size - np.multiply(edges, 2)) * where).clip(0)
        on_top.add(len(panels))
        panels.append(rectangle(*corner, *(corner + size)))
    return Layout(layout.width, layout.height, panels, frozenset(on_top))
