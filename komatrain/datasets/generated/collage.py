"""Real panels pasted into a generated layout: a corpus's own art, in layouts that it lacks."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import cv2
import numpy as np

from komatrain.datasets.generated.flourishes import with_flourishes
from komatrain.datasets.generated.layouts import Spacing, make_layout, painting_order, random_kind
from komatrain.datasets.generated.strokes import flat, stencil, stroke
from komatrain.datasets.io.images import as_rgb, resized
from komatrain.geometry import Array, area, overlap, short_side
from komatrain.pages import Direction

OVERSAMPLING = 2
"""Borders and hairline gutters are under a pixel wide at a panel detector's scale. The art is this much larger too."""


def cut_out(pixels: Array, boxes: Array) -> list[Array]:
    """The insides of the panels that no other panel reaches into."""
    intruded = overlap(boxes[:, None], boxes).sum(axis=1) > 1.03 * area(boxes)
    inner = (boxes + np.maximum(2, 0.02 * short_side(boxes))[:, None] * (1, 1, -1, -1)).round().astype(int)
    return [pixels[y0:y1, x0:x1] for x0, y0, x1, y1 in inner[~intruded & (short_side(inner) >= 12)]]


def _filling(rng: Random, panels: Sequence[Array], width: int, height: int) -> Array:
    """Of a few panels, the one nearest in size, cropped to about this shape."""
    wanted = np.log([height, width])
    art = min(rng.choices(panels, k=5), key=lambda panel: abs(np.log(panel.shape[:2]) - wanted).sum())
    zoom = max(width / art.shape[1], height / art.shape[0])
    wide, tall = (
        min(own, max(2, round(side / zoom * 1.3))) for own, side in zip(art.shape[1::-1], (width, height), strict=True)
    )
    x, y = rng.randint(0, art.shape[1] - wide), rng.choice([0, rng.randint(0, art.shape[0] - tall)])
    return as_rgb(
        resized(np.ascontiguousarray(art[y : y + tall, x : x + wide][:, :: rng.choice([-1, 1])]), width, height)
    )


def collage(rng: Random, panels: Sequence[Array], size: tuple[int, int], direction: Direction) -> tuple[Array, Array]:
    """A page of this size, and its panels' boxes."""
    width, height = (side * OVERSAMPLING for side in size)
    spacing = Spacing.random(rng, direction)
    spacing = replace(spacing, fancy=spacing.fancy * 1.5)
    layout = make_layout(rng, random_kind(rng, direction), width, height, direction, spacing)
    layout = with_flourishes(rng, layout, spacing)
    brightest = np.quantile(as_rgb(np.ascontiguousarray(rng.choice(panels)[::3, ::3])), 0.99, axis=(0, 1))
    paper = tuple(int(value) for value in brightest) if brightest.max() > 190 else (255, 255, 255)
    canvas, pen = flat(height, width, (10, 10, 10) if rng.random() < 0.05 else paper), rng.choice([1, 1, 1, 2])
    for index in painting_order(layout):
        outline, (x0, y0, x1, y1) = layout.panels[index], layout.boxes[index].round().astype(int)
        if min(x1 - x0, y1 - y0) < 2:
            continue
        if index in layout.on_top:
            stroke(canvas, outline, paper, 2 * spacing.column_gutter * width + pen, closed=True)
        mask = stencil(y1 - y0, x1 - x0, outline - (x0, y0))
        cv2.copyTo(_filling(rng, panels, x1 - x0, y1 - y0), mask, canvas[y0:y1, x0:x1])
        stroke(canvas, outline, (rng.randint(0, 60),) * 3, pen, closed=True)
    return resized(canvas, *size), layout.boxes / OVERSAMPLING
