"""Several models on one page: detect, split a spread, order."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from komatrain.datasets.io.images import load_page_at
from komatrain.datasets.page_scale import working_scale
from komatrain.datasets.spreads import OVER_THE_GUTTER, has_gutter, split_spread
from komatrain.errors import UserError
from komatrain.files import PathLike
from komatrain.geometry import Array
from komatrain.inference.detection import as_regions, detect_pixels
from komatrain.inference.ordering import with_order
from komatrain.labels import Label
from komatrain.models.info import Network
from komatrain.models.loading import load_model
from komatrain.models.ranker.onnx_file import Ranker
from komatrain.pages import Direction, Page, clipped

KEEP_WHOLE_FOR: Mapping[Label, float] = {"panel": OVER_THE_GUTTER, "text": 0.02, "sfx": OVER_THE_GUTTER}
"""A label can lose a sliver at the gutter. A crop of text can't."""


class Pipeline:
    def __init__(self, models: Sequence[PathLike], class_map: Mapping[str, str] | None = None) -> None:
        loaded = [load_model(model, class_map) for model in models]
        self.detectors = [model for model in loaded if not isinstance(model, Ranker)]
        rankers = [model for model in loaded if isinstance(model, Ranker)]
        self.labels = [label for detector in self.detectors for label in detector.info.labels]
        if len(rankers) > 1 or len(set(self.labels)) < len(self.labels):
            raise UserError("Two of the models do the same job. Give at most one each for text, panels and order.")
        self.ranker = rankers[0] if rankers else None
        self.usual_direction: Direction | None = next(
            (d.info.direction for d in self.detectors if d.info.direction), None
        )

    def sheets(self, page: Page) -> list[tuple[Network, Array]]:
        """Each detector, with the page's pixels at its working scale."""
        scales = [working_scale(*page.size, network.info.size) for network in self.detectors]
        return list(zip(self.detectors, load_page_at(page, scales), strict=True))

    def __call__(self, page: Page, may_split: bool) -> list[Page]:
        """The page with its regions; or two, with one number, if it is a spread and `may_split`."""
        is_spread = may_split
        for network, pixels in self.sheets(page):
            info = network.info
            points = {label: info.point(label) for label in info.labels}
            is_spread = is_spread and has_gutter(pixels)
            (found,) = detect_pixels(network, [(page, pixels)])
            others = [region for region in page.regions if region.label not in points]
            own = [region for label, point in points.items() for region in as_regions(label, found[label], point, page)]
            page = replace(page, regions=(*others, *own), annotated=tuple(sorted({*page.annotated, *points})))
        if "panel" in self.labels:  # any numbers of panels that text had were of the old ones
            page = replace(
                page, regions=tuple(replace(region, panel=None) for region in page.regions), order_confidence=None
            )
        pages = [page]
        if is_spread:
            pages = [
                clipped(half)
                for half in split_spread(page, page.direction or self.usual_direction or "ltr", KEEP_WHOLE_FOR)
            ]
        return [with_order(one, self.ranker) for one in pages] if self.ranker else pages
