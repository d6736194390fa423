"""Several models on one page: detect, split a spread, order."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from komatrain.datasets.io.images import load_page_at
from komatrain.datasets.io.limits import check_size
from komatrain.datasets.page_scale import working_scale
from komatrain.datasets.spreads import has_gutter, split_spread
from komatrain.errors import UserError
from komatrain.files import PathLike
from komatrain.geometry import Array
from komatrain.inference.detection import as_regions, detect_pixels
from komatrain.inference.ordering import with_order
from komatrain.inference.overrides import Overrides
from komatrain.models.info import Network
from komatrain.models.loading import load_model
from komatrain.models.ranker.onnx_file import Ranker
from komatrain.pages import ORDER, Direction, Page, clipped


class Pipeline:
    def __init__(
        self, models: Sequence[PathLike], class_map: Mapping[str, str] | None = None, overrides: Overrides | None = None
    ) -> None:
        loaded = [load_model(model, class_map) for model in models]
        self.detectors = [model for model in loaded if not isinstance(model, Ranker)]
        rankers = [model for model in loaded if isinstance(model, Ranker)]
        infos = [detector.info for detector in self.detectors]
        self.labels = [label for info in infos for label in info.labels]
        if len(rankers) > 1 or len(set(self.labels)) < len(self.labels):
            raise UserError("Two of the models do the same job. Give at most one for each label, and one for order.")
        self.ranker = rankers[0] if rankers else None
        self.specs = [info.spec(label) for info in infos for label in info.labels]
        self.usual_direction: Direction | None = next((info.direction for info in infos if info.direction), None)
        overrides = overrides or Overrides.parse()
        overrides.require_among(self.labels)
        self.points = {label: overrides.applied(label, info.point(label)) for info in infos for label in info.labels}

    def scaled(self, page: Page) -> list[tuple[Network, Array]]:
        """Each detector, with the page's pixels at its working scale."""
        if self.detectors:
            check_size(f"Page {page.name}" if page.window or not page.image else page.image, *page.size)
        scales = [working_scale(*page.size, network.info.size) for network in self.detectors]
        return list(zip(self.detectors, load_page_at(page, scales), strict=True))

    def _detected(self, page: Page, network: Network, pixels: Array) -> Page:
        points = {label: self.points[label] for label in network.info.labels}
        floor = min(point.confidence for point in points.values()) - 1e-4  # scores are rounded to four places
        (found,) = detect_pixels(network, [(page, pixels)], floor)
        others = [region for region in page.regions if region.label not in points]
        if "panel" in points:  # the panel numbers that other regions had were those of the old panels
            others = [replace(region, panel=None) for region in others]
            page = replace(page, order_confidence=None)
        own = [region for label, point in points.items() for region in as_regions(label, found[label], point, page)]
        return replace(page, regions=(*others, *own), annotated=tuple(sorted({*page.annotated, *points})))

    def __call__(self, page: Page, may_split: bool) -> list[Page]:
        """The page with its regions; or two, with one number, if it is a spread and `may_split`."""
        machine_made = page.machine_labels | set(self.labels)
        scaled = self.scaled(page)
        for network, pixels in scaled:
            page = self._detected(page, network, pixels)
        pages = [page]
        if may_split and all(has_gutter(pixels) for _, pixels in scaled):
            shares = {spec.name: spec.gutter_share for spec in self.specs}
            direction = page.direction or self.usual_direction or "ltr"
            pages = [clipped(half) for half in split_spread(page, direction, shares)]
        if self.ranker:
            machine_made.add(ORDER)
            pages = [with_order(one, self.ranker) for one in pages]
        return [one.marked_machine_made(machine_made) for one in pages]
