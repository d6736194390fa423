"""A page with its crops and reading order drawn on it."""

import cv2
import numpy as np

from komatrain.datasets.io.images import as_rgb
from komatrain.geometry import Array, on_picture
from komatrain.labels import spec_of
from komatrain.pages import Page


def draw_regions(page: Page, pixels: Array) -> Array:
    """`pixels` is the page's window, at any scale."""
    canvas = np.array(as_rgb(pixels))
    pen = max(1, round(min(canvas.shape[:2]) / 280))
    for region in sorted(page.regions, key=lambda region: region.label != "panel"):
        x0, y0, x1, y1 = (
            on_picture(np.array(region.crop or region.box), page, canvas.shape[1::-1]).round().astype(int).tolist()
        )
        cv2.rectangle(canvas, (x0, y0), (x1, y1), spec_of(region.label).colour, pen)
        if region.order is not None:
            radius = pen * (7 if region.label == "panel" else 5)
            inward = -1 if page.direction == "rtl" else 1
            spot = (
                (x1 if inward < 0 else x0) + inward * radius * (region.label == "panel"),
                max(y0, 0) + radius * (region.label == "panel" or y0 < radius),
            )
            number, size = str(region.order + 1), radius / 22
            (width, height), _ = cv2.getTextSize(number, cv2.FONT_HERSHEY_DUPLEX, size, 1)
            cv2.circle(canvas, spot, radius, spec_of(region.label).colour, -1, cv2.LINE_AA)
            at = spot[0] - width // 2, spot[1] + height // 2
            cv2.putText(canvas, number, at, cv2.FONT_HERSHEY_DUPLEX, size, (255, 255, 255), 1, cv2.LINE_AA)
    return canvas
