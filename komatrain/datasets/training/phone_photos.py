"""Simulated faults of a phone photo. Training mixes them at random, and the stress test applies them one by one.

Each takes RGB pixels and boxes, and returns both, the same size and in the same order.
"""

import math
from collections.abc import Callable
from random import Random

import cv2
import numpy as np

from komatrain.datasets.io.images import resized
from komatrain.datasets.training.placement import boxes_around, corners_of
from komatrain.geometry import Array

Effect = Callable[[Array, Array, Random], tuple[Array, Array]]


def _table(rng: Random) -> tuple[int, ...]:
    return (shade := rng.randint(40, 170), int(shade * rng.uniform(0.8, 1)), int(shade * rng.uniform(0.6, 1)))


def _warped(pixels: Array, boxes: Array, matrix: Array, rng: Random) -> tuple[Array, Array]:
    height, width = pixels.shape[:2]
    warped = cv2.warpPerspective(pixels, matrix, (width, height), borderValue=_table(rng))
    if not len(boxes):
        return warped, boxes
    corners = cv2.perspectiveTransform(corners_of(boxes).astype(np.float64), matrix)
    return warped, boxes_around(corners).clip(0, (width, height) * 2)


def perspective(pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
    size = np.array(pixels.shape[1::-1], dtype=np.float32)
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], dtype=np.float32)
    inward = np.array([[rng.uniform(0, 0.1), rng.uniform(0, 0.07)] for _ in range(4)], dtype=np.float32)
    matrix = cv2.getPerspectiveTransform(square * size, (square + inward * (1 - 2 * square)) * size)
    return _warped(pixels, boxes, matrix, rng)


def turned_by(degrees: float) -> Effect:
    def turn(pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
        height, width = pixels.shape[:2]
        cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
        fit = min(width / (width * cos + height * sin), height / (width * sin + height * cos))
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees * rng.choice([-1, 1]), fit)
        return _warped(pixels, boxes, np.vstack([matrix, (0, 0, 1)]), rng)

    return turn


def curl(pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
    """The page sinks and darkens towards the spine."""
    height, width = pixels.shape[:2]
    nearness = np.linspace(0, 1, width, dtype=np.float32)[:: rng.choice([-1, 1])] ** 3
    squeeze = 1 - nearness * rng.uniform(0.04, 0.12)
    rows = (np.arange(height, dtype=np.float32)[:, None] - height / 2) / squeeze + height / 2
    columns = np.tile(np.arange(width, dtype=np.float32), (height, 1))
    bent = cv2.remap(pixels, columns, rows, cv2.INTER_LINEAR, borderValue=_table(rng))
    at_sides = squeeze[boxes[:, [0, 2]].astype(int).clip(0, width - 1)]
    top, bottom = ((boxes[:, [side]] - height / 2) * at_sides + height / 2 for side in (1, 3))
    moved = np.column_stack([boxes[:, 0], top.min(axis=1), boxes[:, 2], bottom.max(axis=1)])
    return _lit(bent, 1 - nearness[None] * rng.uniform(0.2, 0.6)), moved


def _field(pixels: Array, field: Array) -> Array:
    """A coarse map of values from 0 to 1, as an 8-bit picture of the same size as `pixels`."""
    coarse = (field.clip(0, 1) * 255).astype(np.uint8)
    return cv2.cvtColor(cv2.resize(coarse, pixels.shape[1::-1]), cv2.COLOR_GRAY2RGB)


def _lit(pixels: Array, light: Array) -> Array:
    return cv2.multiply(pixels, _field(pixels, light), scale=1 / 255)


def glare(pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
    y, x = np.mgrid[0:1:32j, 0:1:32j]
    spot = np.exp(
        -(((x - rng.random()) / rng.uniform(0.2, 0.5)) ** 2) - ((y - rng.random()) / rng.uniform(0.2, 0.5)) ** 2
    )
    return 255 - _lit(255 - pixels, 0.85 - spot * rng.uniform(0.4, 0.7)), boxes


def shadow(pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
    y, x = np.mgrid[-1:1:48j, -1:1:48j]
    angle = rng.uniform(0, 2 * math.pi)
    across = (x * math.cos(angle) + y * math.sin(angle) + rng.uniform(-0.5, 0.5)) * rng.uniform(2, 15)
    return _lit(pixels, rng.uniform(0.75, 1) - rng.uniform(0.3, 0.55) * across.clip(0, 1)), boxes


def blur(pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
    return cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.8, 1.8)), boxes


def halftone(pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
    """The print's dots, beating against the sensor."""
    pitch = 2 * math.pi / rng.uniform(2.5, 5)
    dots = np.outer(*(np.sin(np.arange(side, dtype=np.float32) * pitch) for side in pixels.shape[:2]))
    return _lit(pixels, 1 - rng.uniform(0.1, 0.25) * (1 + dots)), boxes


def jpeg(pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
    _, packed = cv2.imencode(".jpg", pixels, (cv2.IMWRITE_JPEG_QUALITY, rng.randint(12, 45)))
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR)), boxes


def facing_page(pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
    """A dim, foreshortened strip of the next page, made from this one's far edge."""
    height, width = pixels.shape[:2]
    strip = max(1, round(width * rng.uniform(0.04, 0.1)))
    page = resized(pixels, width - strip, height)
    moved = boxes * ((1 - strip / width, 1) * 2)
    other = cv2.convertScaleAbs(resized(pixels[::-1, : 3 * strip], strip, height), alpha=rng.uniform(0.5, 0.8))
    if rng.random() < 0.5:
        return np.hstack([page, other]), moved
    return np.hstack([other[:, ::-1], page]), moved + (strip, 0, strip, 0)


PHONE_EFFECTS: dict[str, Effect] = {
    "facing page": facing_page,
    "halftone": halftone,
    "curl": curl,
    "perspective": perspective,
    "shadow": shadow,
    "glare": glare,
    "blur": blur,
    "jpeg": jpeg,
}


def photographed(pixels: Array, boxes: Array, rng: Random) -> tuple[Array, Array]:
    for effect in PHONE_EFFECTS.values():
        if rng.random() < 0.4:
            pixels, boxes = effect(pixels, boxes, rng)
    return pixels, boxes


STRESSES: dict[str, Effect] = {
    **PHONE_EFFECTS,
    "all mixed": photographed,
    "turned 5°": turned_by(5),
    "turned 90°": turned_by(90),
    "turned 180°": turned_by(180),
}
