"""Colours, lines and fills: what every part of a generated page is drawn with."""

import colorsys
import math
from collections.abc import Sequence
from functools import cache
from random import Random

import cv2
import numpy as np

from komatrain.geometry import Array

Colour = tuple[int, ...]
WHITE, BLACK = (255, 255, 255), (0, 0, 0)


class Palette:
    """A book's colours: inks and tones, or a few hues."""

    def __init__(self, rng: Random, colour: bool, painted: bool) -> None:
        self.colour = colour
        self.painted = painted
        self.busyness = rng.choice([0, 0, 1, 2])
        self.darkness = rng.choice([0.02, 0.05, 0.1, 0.2, 0.4])
        self.whiteness = rng.uniform(0.03, 0.2) if colour or painted else rng.uniform(0.3, 0.7)
        self.saturation = rng.choice([0.3, 0.55, 0.9])
        start, spread = rng.random(), rng.choice([0.15, 1, 1])
        self.hues = [(start + rng.random() * spread) % 1 for _ in range(5)]

    def fill(self, rng: Random) -> Colour:
        draw = rng.random()
        if draw < self.darkness:
            return (rng.randint(0, 35),) * 3
        if draw > 1 - self.whiteness:
            return WHITE
        if not self.colour:
            return (int(rng.triangular(60, 245, 215)),) * 3
        return self.tint(rng, rng.uniform(0.3, 1) * self.saturation, rng.triangular(0.25, 1, 0.9))

    def tint(self, rng: Random, saturation: float, value: float) -> Colour:
        return tuple(int(255 * v) for v in colorsys.hsv_to_rgb(rng.choice(self.hues), saturation * self.colour, value))


def flat(height: int, width: int, colour: Colour) -> Array:
    return cv2.rectangle(np.empty((height, width, 3), dtype=np.uint8), (0, 0), (width, height), colour, -1)


def stroke(canvas: Array, points: Array | Sequence[Array], colour: Colour, width: float, closed: bool = False) -> None:
    """One line, or many at once."""
    lines = [points] if isinstance(points, np.ndarray) and points.ndim == 2 else list(points)
    fixed = [(np.asarray(line) * 8).astype(np.int32) for line in lines]
    cv2.polylines(canvas, fixed, closed, colour, max(1, round(width)), cv2.LINE_AA, 3)


def fill(canvas: Array, points: Array, colour: Colour) -> None:
    cv2.fillPoly(canvas, [(points * 8).astype(np.int32)], colour, cv2.LINE_AA, 3)


@cache
def _circle(count: int) -> Array:
    angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def ring(x: float, y: float, rx: float, ry: float, radii: Array | None = None, count: int = 32) -> Array:
    unit = _circle(len(radii)) * radii[:, None] if radii is not None else _circle(count)
    return unit * (rx, ry) + (x, y)


def smooth_noise(noise: np.random.Generator, height: int, width: int, cell: float) -> Array:
    coarse = noise.integers(0, 256, (int(height / cell) + 2, int(width / cell) + 2), dtype=np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def stencil(height: int, width: int, outline: Array) -> Array:
    mask = np.zeros((height, width), dtype=np.uint8)
    fill(mask, outline, (255,))
    return mask


def log_uniform(rng: Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def warped(rng: Random, picture: Array, cell: float, reach: float) -> Array:
    """Each part moved by up to about `reach`, smoothly over `cell` pixels."""
    height, width = picture.shape[:2]
    shape = (int(height / cell) + 2, int(width / cell) + 2, 2)
    moves = np.random.default_rng(rng.getrandbits(32)).uniform(-reach, reach, shape).astype(np.float32)
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cv2.remap(picture, cv2.resize(moves, (width, height)), None, flags, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload, no-any-return]
