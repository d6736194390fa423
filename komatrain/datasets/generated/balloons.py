"""What lettering sits in: balloons of every outline, caption boxes, or a halo straight on the art."""

import math
from itertools import pairwise
from random import Random

import cv2
import numpy as np

from komatrain.datasets.generated.glyphs import disc
from komatrain.datasets.generated.layouts import rectangle, rounded
from komatrain.datasets.generated.strokes import Colour, fill, flat, ring, stroke
from komatrain.geometry import Array

SHAPES = ("oval", "wobbly", "cloud", "burst", "angular", "flash", "rounded")
SHAPE_WEIGHTS = (48, 18, 8, 12, 6, 4, 7)


def outline(rng: Random, shape: str, box: Array, slack: float) -> Array:
    """An outline that clears the box of the text by about `slack`."""
    if shape == "caption":
        return rectangle(*(box + np.array([-1, -1, 1, 1]) * slack))
    if shape == "rounded":
        margin = max(0, slack) + 0.12 * min(box[2:] - box[:2]) + 2
        return rounded(rectangle(*(box + np.array([-1, -1, 1, 1]) * margin)), margin * rng.uniform(1, 2.5))
    (x, y), (rx, ry) = (box[:2] + box[2:]) / 2, np.maximum((box[2:] - box[:2]) / 2, 2 - 2 * slack)
    count = {"angular": rng.randint(6, 9), "burst": 2 * rng.randint(7, 16), "flash": 240}.get(shape, 96)
    angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
    power = 2 if shape == "ellipse" else rng.uniform(2, 3.4)
    radii = (abs(np.cos(angles)) ** power + abs(np.sin(angles)) ** power) ** (-1 / power)
    radii *= 2 ** (rng.uniform(0.6, 1) / power)  # at 1 it runs through the corners of the box
    jitter = np.array([rng.random() for _ in range(count)])
    if shape == "wobbly":
        radii *= 1.04 + 0.04 * np.sin(angles * rng.randint(2, 5) + rng.random() * 6)
    elif shape == "cloud":
        radii *= 1 + 0.14 * abs(np.sin(angles * rng.randint(3, 7)))
    elif shape == "angular":
        radii *= 1.08 + 0.12 * jitter
    elif shape in ("burst", "flash"):
        radii[::2] *= 1.15 + 0.35 * jitter[::2]
    return ring(x, y, rx + slack, ry + slack * rng.uniform(0.8, 1.6), radii)


def tail(rng: Random, body: Array, length: float) -> Array:
    middle, tip = body.mean(axis=0), body[rng.randrange(len(body) // 2)]
    heading = (tip - middle) / (np.hypot(*(tip - middle)) + 1e-6)
    across = heading[::-1] * (1, -1) * length * 0.3
    root = tip - heading * length * 0.5
    return np.array([root + across, tip + heading * length + across * rng.uniform(-2, 2), root - across])


def necks(lobes: list[Array], size: float) -> list[Array]:
    """Thin bridges from each lobe to the next. They show only where the lobes don't touch."""
    bridges = []
    for start, end in pairwise(lobe.mean(axis=0) for lobe in lobes):
        across = (end - start)[::-1] * (1, -1) / np.hypot(*(end - start)) * size * 0.3
        bridges.append(np.array([start + across, end + across, end - across, start - across]))
    return bridges


def draw_balloon(canvas: Array, parts: list[Array], paper: Colour, ink: Colour | None, pen: float) -> None:
    """All the outlines go down first and the fills over them, so that the parts join into one shape."""
    if ink is not None:
        stroke(canvas, parts, ink, pen * 2, closed=True)
    for part in parts:
        fill(canvas, part, paper)


def print_ink(
    canvas: Array, mask: Array, x: int, y: int, colour: Colour, halo: Colour | None = None, reach: int = 2
) -> None:
    if halo is not None:
        wide = cv2.copyMakeBorder(mask, reach, reach, reach, reach, cv2.BORDER_CONSTANT)
        print_ink(canvas, cv2.dilate(wide, disc(reach)), x - reach, y - reach, halo)
    mask = mask[max(0, -y) :, max(0, -x) :]
    area = canvas[max(0, y) :, max(0, x) :][: mask.shape[0], : mask.shape[1]]
    if area.size:
        cover = mask[: area.shape[0], : area.shape[1]].astype(np.float32) / 255
        area[:] = cv2.blendLinear(
            flat(area.shape[0], area.shape[1], colour), np.ascontiguousarray(area), cover, 1 - cover
        )
