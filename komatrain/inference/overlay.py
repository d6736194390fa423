"""Pictures of a page's regions: its crops, and the page with its crops and reading order drawn on it."""

from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np

from komatrain.datasets.io.images import as_rgb, load_page
from komatrain.geometry import Array, on_picture, outer_pixels
from komatrain.labels import Label, LabelSpec, in_usual_order, spec_of
from komatrain.pages import Page, Region


def cut_crops(page: Page, pixels: Array, elsewhere: Mapping[Region, Page] = {}) -> Iterator[tuple[Label, int, Array]]:
    """Each crop with its label and number, which follows the reading order. `pixels` is the window at full size.

    A crop that leaves the page is the picture of the page that `elsewhere` has for it.
    """
    for label in in_usual_order(page.labels):
        for number, region in enumerate(page.in_reading_order(label) or page.labelled(label)):
            x0, y0, x1, y1 = outer_pixels(on_picture(np.array(region.crop or region.box), page))
            yield label, number, load_page(elsewhere[region]) if region in elsewhere else pixels[y0:y1, x0:x1]


def _draw_number(canvas: Array, number: int, centre: tuple[int, int], radius: int, colour: Sequence[int]) -> None:
    size = radius / 22
    (width, height), _ = cv2.getTextSize(str(number), cv2.FONT_HERSHEY_DUPLEX, size, 1)
    cv2.circle(canvas, centre, radius, colour, -1, cv2.LINE_AA)
    at = centre[0] - width // 2, centre[1] + height // 2
    cv2.putText(canvas, str(number), at, cv2.FONT_HERSHEY_DUPLEX, size, (255, 255, 255), 1, cv2.LINE_AA)


def draw_regions(page: Page, pixels: Array, specs: Sequence[LabelSpec] = ()) -> Array:
    """`pixels` is the page's window, at any scale."""
    canvas = np.array(as_rgb(pixels))
    pen = max(1, round(min(canvas.shape[:2]) / 280))
    for region in sorted(page.regions, key=lambda region: region.label != "panel"):
        box = on_picture(np.array(region.crop or region.box), page, canvas.shape[1::-1])
        x0, y0, x1, y1 = box.round().astype(int).tolist()
        colour = spec_of(region.label, specs).colour
        cv2.rectangle(canvas, (x0, y0), (x1, y1), colour, pen)
        if region.order is None:
            continue
        # A panel's number lies inside its starting corner. Any other lies on the corner, off the lettering.
        radius = pen * (7 if region.label == "panel" else 5)
        inset = radius if region.label == "panel" else 0
        x = x1 - inset if page.direction == "rtl" else x0 + inset
        _draw_number(canvas, region.order + 1, (x, max(y0 + inset, radius)), radius, colour)
    return canvas
