"""How large the network sees a page. Training and prediction both ask here, so they agree."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from komatrain.datasets.io.images import load_page
from komatrain.geometry import Array
from komatrain.labels import Label
from komatrain.pages import Page

PAGE_ASPECT = math.sqrt(2)
STRIP_ASPECT = 2.0
"""Past this ratio of long side to short, an image is a strip."""
LANDSCAPE = 1.15
MOST_ENLARGEMENT = 1.6
"""It makes the smallest type that can be read an ordinary size. More would only blow up a cut-out's lettering."""
SQUEEZE = 0.125
"""A side that is over by this share of a stride is squeezed in, to save a whole one."""
USUAL_SIZE = {"text": 896, "sfx": 896, "panel": 384}
"""The `model.size` that lengths in the network's pixels are given for."""
LARGEST_TYPE = {"text": 42.0, "sfx": 64.0}
"""In the network's pixels. Generated pages teach a detector to leave larger lettering to a coarser look."""


def is_strip(width: int, height: int) -> bool:
    return max(width, height) > STRIP_ASPECT * min(width, height)


def working_scale(width: int, height: int, size: int) -> float:
    """A page's long side becomes `size`. A spread gets a page's height, and a strip a page's width."""
    if is_strip(width, height):
        page_height = min(width, height) * PAGE_ASPECT
    else:
        page_height = height if width > LANDSCAPE * height else max(width, height)
    return min(size / page_height, MOST_ENLARGEMENT)


def working_pixels(page: Page, size: int) -> Array:
    return load_page(page, working_scale(*page.size, size))


@dataclass(frozen=True)
class InputRules:
    """What a family's networks ask of a picture."""

    stride: int
    """Its sides are multiples of this."""
    pad_value: int
    longest_box: int | None = None

    def padded(self, side: float) -> int:
        """The next size that the network accepts."""
        return max(self.stride, math.ceil(side / self.stride - SQUEEZE) * self.stride)

    def shrinkage(self, labels: Sequence[Label], width: float, height: float) -> float:
        """A panel may fill the picture, so a detector of panels is shown none larger than its longest box."""
        return min(1.0, self.longest_box / max(width, height)) if self.longest_box and "panel" in labels else 1.0
