"""Rows of small repeated marks: fabrics, tiles, railings and coarse tones. They look like lettering, and aren't."""

from random import Random

import cv2
import numpy as np

from komatrain.datasets.generated.strokes import BLACK, WHITE, Palette, fill, flat, ring, stroke
from komatrain.geometry import Array

_TILE = 32


def _motif(rng: Random, palette: Palette) -> Array:
    ground = palette.fill(rng)
    ink = rng.choice([palette.fill(rng), WHITE if sum(ground) < 300 else BLACK])
    tile, kind = flat(_TILE, _TILE, ground), rng.choice(["dots", "dots", "stripes", "checks", "bricks", "scribble"])
    if kind == "dots":
        radius = rng.uniform(2, 8)
        for middle in (8, 24):
            fill(tile, ring(middle, middle, radius, radius, count=rng.choice([4, 12])), ink)
    elif kind == "scribble":
        stroke(tile, np.array([[rng.uniform(3, 29), rng.uniform(3, 29)] for _ in range(4)]), ink, rng.uniform(1, 4))
    else:
        thickness = rng.randint(2, 14 if kind != "bricks" else 4)
        tile[:thickness] = ink
        if kind == "checks":
            tile[:, :thickness] = ink
        elif kind == "bricks":
            tile[16 : 16 + thickness] = tile[:16, :thickness] = tile[16:, 16 : 16 + thickness] = ink
    return tile


def pattern(rng: Random, palette: Palette, width: int, height: int, pen: float) -> Array:
    size = [max(3, round(pitch * rng.uniform(0.7, 1.4))) for pitch in (pen * rng.choice([7, 12, 20, 36]),) * 2]
    tile = cv2.resize(_motif(rng, palette), size, interpolation=cv2.INTER_AREA)
    turn = cv2.getRotationMatrix2D((0, 0), rng.choice([0, 90, rng.uniform(-20, 20), rng.uniform(0, 180)]), 1)
    return cv2.warpAffine(tile, turn, (width, height), borderMode=cv2.BORDER_WRAP)
