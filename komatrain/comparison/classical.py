"""The baseline with no learning: Otsu's threshold and connected components."""

import cv2
import numpy as np

from komatrain.comparison.fragments import fragment_groups
from komatrain.datasets.io.images import as_grey
from komatrain.datasets.page_scale import working_pixels
from komatrain.evaluation.operating_point import Scored
from komatrain.geometry import Array, area, hull, overlap, short_side
from komatrain.inference.detection import in_image_pixels
from komatrain.inference.views import Found
from komatrain.pages import Page

SIZE = 1024
MOST_GLYPHS = 3000


def _components(ink: Array) -> Array:
    left, top, width, height, _ = cv2.connectedComponentsWithStats(ink)[2][1:].T
    return np.column_stack([left, top, left + width, top + height]).astype(np.float64)


def classical(page: Page) -> Found:
    pixels = working_pixels(page, SIZE)
    grey = as_grey(pixels)
    _, ink = cv2.threshold(grey, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    blots = _components(ink)
    panels = blots[(area(blots) > 0.015 * SIZE**2 / 1.41) & (short_side(blots) > 0.05 * SIZE)]
    # What lies within a panel is its art.
    panels = panels[(overlap(panels[:, None], panels) > 0.9 * area(panels)[:, None]).sum(axis=1) == 1]
    marks = _components(cv2.dilate(ink, np.ones((3, 3), np.uint8)))
    glyphs = marks[(short_side(marks) >= 7) & (short_side(marks) <= 45) & (area(marks) < 4000)][:MOST_GLYPHS]
    groups = [own for own in (fragment_groups(glyphs) if len(glyphs) else []) if len(own) > 1]
    # The more glyphs a group has, the likelier it is to be text.
    texts = Scored(
        np.array([hull(glyphs[own]) for own in groups]).reshape(-1, 4),
        np.array([len(own) / (len(own) + 6) for own in groups]),
    )
    return {
        "text": in_image_pixels(texts, page, pixels),
        "panel": in_image_pixels(Scored(panels, np.minimum(1, short_side(panels) / SIZE * 3)), page, pixels),
    }
