"""Running a bundle: one ONNX file that goes from a page's pixels to its ordered crops."""

from pathlib import Path

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from komatrain.datasets.io.images import as_rgb
from komatrain.errors import UserError
from komatrain.files import PathLike, parse_versioned
from komatrain.geometry import Array, as_box
from komatrain.inference.ordering import with_order
from komatrain.labels import Label
from komatrain.models.info import DetectorInfo
from komatrain.models.locating import model_file, require_model_file
from komatrain.models.ranker.onnx_file import RankerInfo, in_layout
from komatrain.models.runtimes.onnx import BUNDLE_KEY, metadata_in, metadata_of, open_session
from komatrain.pages import Direction, Page, Region, clipped

FORMAT_VERSION = 1
OUTPUTS = ("boxes", "crops", "scores", "labels", "order")


class BundleInfo(Struct, frozen=True):
    format_version: int
    detectors: tuple[DetectorInfo, ...]
    ranker: RankerInfo | None = None

    @property
    def labels(self) -> tuple[Label, ...]:
        return tuple(label for info in self.detectors for label in info.labels)


def is_bundle(model: PathLike) -> bool:
    path = model_file(model)
    return path is not None and path.suffix.lower() == ".onnx" and BUNDLE_KEY in metadata_in(path)


class Bundle:
    """It may be called from several threads."""

    def __init__(self, model: PathLike) -> None:
        path: Path = require_model_file(model)
        self._session = open_session(path)
        metadata = metadata_of(self._session)
        if BUNDLE_KEY not in metadata:
            raise UserError(f"{path} is no bundle. `komatrain export MODEL... --to bundle` writes one.")
        self.info = parse_versioned(metadata[BUNDLE_KEY], BundleInfo, FORMAT_VERSION, path)
        infos = self.info.detectors
        self.labels = list(self.info.labels)
        self.specs = [info.spec(label) for info in infos for label in info.labels]
        self.points = {label: info.point(label) for info in infos for label in info.labels}
        self.usual_direction: Direction | None = next((info.direction for info in infos if info.direction), None)
        self.orders = self.info.ranker is not None

    def regions(self, page: Page, pixels: Array) -> list[Region]:
        """Just what the graph gives, in the image's pixels. `pixels` are the page's window, as from `load_page`."""
        rtl = np.array([(page.direction or self.usual_direction) == "rtl"], dtype=np.float32)
        feed = {"page": np.ascontiguousarray(as_rgb(pixels)), "rtl": rtl}
        boxes, crops, scores, labels, order = self._session.run(OUTPUTS, feed)
        factors = np.tile(np.divide(page.size, pixels.shape[1::-1]), 2)
        boxes, crops = (own * factors + page.bounds[:2] * 2 for own in (boxes, crops))
        return [
            Region(self.labels[label], as_box(box), place if self.orders else None, round(score, 4), as_box(crop))
            for box, crop, score, label, place in zip(
                boxes, crops, scores.tolist(), labels.tolist(), order.tolist(), strict=True
            )
        ]

    def __call__(self, page: Page, pixels: Array) -> Page:
        """The page with the bundle's regions in place of its own of those labels.

        A spread stays one page, whose order runs through its first half and then its second.
        """
        others = [region for region in page.regions if region.label not in self.labels]
        if "panel" in self.labels:
            others = [replace(region, panel=None) for region in others]
            page = replace(page, order_confidence=None)
        return clipped(replace(page, regions=(*others, *self.regions(page, pixels))))

    def ordered(self, page: Page) -> Page:
        """A page from a call, or a half of one, with what the graph has no input or output for.

        That is its book's layout, each text's panel, and the order of the regions that it came with.
        """
        if not self.orders:
            return page
        panels = page.labelled("panel")
        if any(panel.order is None for panel in panels):
            raise UserError(
                f"Page {page.name} has panels with no order, and the bundle can order only those that it finds. "
                "Export it with a detector of panels."
            )
        places = np.array([panel.order for panel in panels], dtype=int).argsort().argsort()
        done = with_order(page, lambda own, boxes: (in_layout(own, boxes, places), 1.0), whole=True)
        return replace(done, order_confidence=None)
