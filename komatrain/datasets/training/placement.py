"""Putting a page, with its boxes, on a training canvas."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from komatrain.datasets.io.images import as_rgb
from komatrain.geometry import Array, area, intersection, short_side


@dataclass(frozen=True)
class ScaledPage:
    """A page at working scale."""

    pixels: Array
    boxes: Array
    """Rows of `x0, y0, x1, y1, class`."""
    unknown_classes: tuple[int, ...] = ()
    zooms: Array | None = None
    """For each box of a generated page, the least and the most zoom at which it is taught."""


@dataclass(frozen=True)
class Sample:
    """A canvas of RGB pixels."""

    pixels: Array
    boxes: Array
    """Rows of `x0, y0, x1, y1, class`."""
    unknown: Array
    """The same for areas where a class isn't labelled."""


def unknown_areas(frame: Sequence[int], classes: Sequence[int]) -> Array:
    return np.array([(*frame, number) for number in classes], dtype=np.float64).reshape(-1, 5)


def corners_of(boxes: Array) -> Array:
    return boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def boxes_around(corners: Array) -> Array:
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def placed(page: ScaledPage, linear: Array, offset: Array, frame: tuple[int, int, int, int], pad: int) -> Sample:
    """The part of a transformed page that falls in a frame of the canvas, with its boxes in canvas pixels."""
    x0, y0, x1, y1 = frame
    zoom = abs(np.linalg.det(linear)) ** 0.5
    if page.zooms is not None:
        page = replace(page, boxes=page.boxes[(page.zooms[:, 0] <= zoom) & (zoom <= page.zooms[:, 1])], zooms=None)
    if zoom < 0.55 and min(page.pixels.shape[:2]) > 1:  # a warp would skip pixels
        halved = cv2.resize(page.pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        smaller = replace(page, pixels=halved, boxes=page.boxes * (0.5, 0.5, 0.5, 0.5, 1))
        return placed(smaller, linear * 2, offset, frame, pad)
    # OpenCV counts from the centres of pixels, boxes from their corners.
    matrix = np.column_stack([linear, offset - (x0, y0) + linear @ (0.5, 0.5) - 0.5])
    pixels = as_rgb(_warp(page.pixels, matrix, (x1 - x0, y1 - y0), pad))
    whole = boxes_around(corners_of(page.boxes) @ linear.T + offset)
    seen = intersection(whole, np.array(frame))
    kept = (short_side(seen) >= 2) & ((area(seen) >= 0.15 * area(whole)) | (short_side(seen) >= 24))
    return Sample(pixels, np.column_stack([seen, page.boxes[:, 4]])[kept], unknown_areas(frame, page.unknown_classes))


def _warp(pixels: Array, matrix: Array, size: tuple[int, int], pad: int) -> Array:
    """Only the part in view is handed to OpenCV, which refuses a side over 32,767 px."""
    view = np.array([(0, 0, 1), (size[0], 0, 1), (0, size[1], 1), (*size, 1)]) @ cv2.invertAffineTransform(matrix).T
    last = np.array(pixels.shape[1::-1]) - 1
    x0, y0 = (view.min(axis=0) - 2).astype(int).clip(0, last)
    x1, y1 = (view.max(axis=0) + 2).astype(int).clip(0, last)
    matrix = np.column_stack([matrix[:, :2], matrix @ (x0, y0, 1)])
    return cv2.warpAffine(pixels[y0 : y1 + 1, x0 : x1 + 1], matrix, size, borderValue=(pad,) * 3)


def with_margin(sample: Sample, margin: float) -> Sample:
    """Each box that much larger a side, within the canvas."""
    boxes = sample.boxes[:, :4] + margin * np.array([-1, -1, 1, 1])
    boxes = boxes.clip(0, sample.pixels.shape[1::-1] * 2)
    return replace(sample, boxes=np.column_stack([boxes, sample.boxes[:, 4]]))


def mosaic_of(pages: Sequence[ScaledPage], linear: Array, middle: Array, canvas: tuple[int, int], pad: int) -> Sample:
    """Four pages that meet, corner to corner, at one point."""
    pixels = np.full((*canvas[::-1], 3), pad, dtype=np.uint8)
    x, y = middle.round().astype(int).clip(0, canvas)
    parts = []
    for page, (right, below) in zip(pages, np.ndindex(2, 2), strict=True):
        x0, x1 = (x, canvas[0]) if right else (0, x)
        y0, y1 = (y, canvas[1]) if below else (0, y)
        if x1 > x0 and y1 > y0:
            corner = np.array(page.pixels.shape[1::-1]) * (1 - right, 1 - below)
            parts.append(placed(page, linear, middle - linear @ corner, (x0, y0, x1, y1), pad))
            pixels[y0:y1, x0:x1] = parts[-1].pixels
    return Sample(pixels, np.vstack([part.boxes for part in parts]), np.vstack([part.unknown for part in parts]))
