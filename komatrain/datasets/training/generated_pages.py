"""Generated pages for training: each is drawn once, and then read from the cache."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from komatrain.configs.schema import ModelConfig
from komatrain.datasets.generated.drawing import DRAWING_VERSION, draw_any_page
from komatrain.datasets.io.images import resized
from komatrain.datasets.page_scale import LARGEST_TYPE, USUAL_SIZE, working_scale
from komatrain.datasets.training.cache import PageCache
from komatrain.datasets.training.placement import ScaledPage
from komatrain.geometry import Array, area, boxes_of, on_picture
from komatrain.labels import BUILT_IN, Label

_LABELS = tuple(BUILT_IN)
SMALLEST_TYPE = 3.2
"""In the network's pixels. Teaching smudges as lettering would put false boxes on art."""


class GeneratedPages:
    """A user's own labels are unknown here: the drawn figures have faces, and no boxes for them."""

    def __init__(
        self, cache: PageCache, model: ModelConfig, labels: Sequence[Label], looseness: tuple[float, float]
    ) -> None:
        self.cache = cache
        self.size = model.size
        self.smallest_type = SMALLEST_TYPE * min(1, model.size / USUAL_SIZE["text"])
        looks_coarsely = model.any_size and labels[0] in LARGEST_TYPE
        # A larger `model.size` enlarges ordinary lettering, which must stay with the first look.
        largest = [LARGEST_TYPE.get(label, np.inf) if looks_coarsely else np.inf for label in _LABELS]
        self.largest_types = np.array(largest) * max(1, model.size / USUAL_SIZE["text"])
        self.looseness = looseness
        self.classes = np.array([labels.index(label) if label in labels else -1 for label in _LABELS])
        self.unknown_classes = tuple(number for number, label in enumerate(labels) if label not in _LABELS)

    def _drawn(self, number: int) -> tuple[Array, Array]:
        """The pixels, and a row of `x0, y0, x1, y1, label, type size` for each region."""
        drawn = draw_any_page(number, max(768, round(self.size * 1.15)))
        page = drawn.page
        scale = working_scale(*page.size, self.size)
        pixels = resized(drawn.pixels, *(round(side * scale) for side in page.size))
        boxes = on_picture(boxes_of(page.regions), page, pixels.shape[1::-1])
        labels = [_LABELS.index(region.label) for region in page.regions]
        return pixels, np.column_stack([boxes, labels, drawn.type_sizes * scale])

    def __getitem__(self, number: int) -> ScaledPage:
        drawn = cache(lambda: self._drawn(number))
        key = f"generated {DRAWING_VERSION} {number} {self.size}"
        rows = self.cache.fetch(f"{key} boxes", lambda: drawn()[1])
        pixels = self.cache.fetch(key, lambda: drawn()[0])
        rows = rows[self.classes[rows[:, 4].astype(int)] >= 0]
        boxes, label, type_size = rows[:, :4], rows[:, 4].astype(int), rows[:, 5]
        x, y = self.looseness
        slack = np.where(label == _LABELS.index("text"), np.sqrt(area(boxes)), 0)
        boxes = (boxes + np.outer(slack, (-x, -y, x, y))).clip(0, pixels.shape[1::-1] * 2)
        types = np.column_stack([np.where(type_size, self.smallest_type, 0), self.largest_types[label]])
        zooms = types / np.maximum(type_size, 1e-6)[:, None]
        return ScaledPage(pixels, np.column_stack([boxes, self.classes[label]]), self.unknown_classes, zooms)
