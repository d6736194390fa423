"""Several models on one page: detect, split a spread, order."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from komatrain.datasets.io.images import load_page_at
from komatrain.datasets.io.limits import MAX_PIXELS, check_size
from komatrain.datasets.io.slices import slices_of
from komatrain.datasets.page_scale import STRIP_ASPECT, working_scale
from komatrain.datasets.spreads import has_gutter, split_spread
from komatrain.errors import UserError
from komatrain.evaluation.operating_point import Scored
from komatrain.files import PathLike
from komatrain.geometry import Array
from komatrain.inference.detection import as_regions, detect_pixels
from komatrain.inference.ordering import with_order
from komatrain.inference.overrides import Overrides
from komatrain.inference.panel_crops import with_lettering_in_panel_crops
from komatrain.inference.views import Found
from komatrain.labels import Label
from komatrain.models.info import Network
from komatrain.models.loading import load_model
from komatrain.models.ranker.onnx_file import Ranker
from komatrain.pages import ORDER, Direction, Page, clipped

SCALES = 0.01, 16
MOST_PIXELS_AT_ONCE = 4096 * 4096
"""Of the picture that `scale` may make of a page, or of a page's worth of a strip."""


def _finds_lettering(network: Network) -> bool:
    return network.info.labels[0] != "panel"


def _require_scale(scale: float, detectors: Sequence[Network]) -> None:
    if not SCALES[0] <= scale <= SCALES[1]:
        raise UserError(f"--scale can't be {scale:g}. Give a number from {SCALES[0]} to {SCALES[1]}, such as 0.5.")
    if not any(map(_finds_lettering, detectors)):
        raise UserError("--scale is for detectors of lettering, and none of the models is one.")


class Pipeline:
    def __init__(
        self,
        models: Sequence[PathLike],
        class_map: Mapping[str, str] | None = None,
        overrides: Overrides | None = None,
        scale: float | None = None,
    ) -> None:
        """`scale` is the network's pixels to one of the image's, for detectors of lettering."""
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
        if scale is not None:
            _require_scale(scale, self.detectors)
        self.scale = scale
        overrides = overrides or Overrides.parse()
        overrides.require_among(self.labels)
        self.points = {label: overrides.applied(label, info.point(label)) for info in infos for label in info.labels}

    def _scale_for(self, page: Page, network: Network) -> float:
        if self.scale is None or not _finds_lettering(network):
            return working_scale(*page.size, network.info.size)
        short, long = sorted(side * self.scale for side in page.size)
        if short * min(long, STRIP_ASPECT * short) > MOST_PIXELS_AT_ONCE or short * long > MAX_PIXELS:
            raise UserError(
                f"--scale {self.scale:g} would make {page.name} {page.size[0] * self.scale:,.0f} px wide, "
                "which is more than a detector can look at. Give a smaller scale."
            )
        return self.scale

    def scaled(self, page: Page) -> list[tuple[Network, Array]]:
        """Each detector, with the page's pixels at its working scale."""
        for one in slices_of(page) if self.detectors else ():
            check_size(f"Page {one.name}" if one.window or not one.image else one.image, *one.size)
        scales = [self._scale_for(page, network) for network in self.detectors]
        return list(zip(self.detectors, load_page_at(page, scales), strict=True))

    def found_on(self, page: Page, scaled: Sequence[tuple[Network, Array]] | None = None) -> Found:
        """Every label's boxes that reach its confidence."""
        kept: dict[Label, Scored] = {}
        for network, pixels in scaled or self.scaled(page):
            confidences = {label: self.points[label].confidence for label in network.info.labels}
            floor = min(confidences.values()) - 1e-4  # scores are rounded to four places
            chosen = self.scale is not None and _finds_lettering(network)
            (found,) = detect_pixels(network, [(page, pixels)], floor, keep_scale=chosen)
            kept |= {label: found[label].above(confidence) for label, confidence in confidences.items()}
        return kept

    def with_found(self, page: Page, found: Found) -> Page:
        """The page with these boxes and their crops, in place of its own regions of those labels."""
        others = [region for region in page.regions if region.label not in found]
        if "panel" in found:  # the panel numbers that other regions had were those of the old panels
            others = [replace(region, panel=None) for region in others]
            page = replace(page, order_confidence=None)
        own = [region for label in found for region in as_regions(label, found[label], self.points[label], page)]
        page = replace(page, regions=(*others, *own))
        return with_lettering_in_panel_crops(page) if found else page

    def ordered(self, page: Page) -> Page:
        return with_order(page, self.ranker) if self.ranker else page

    def marked(self, page: Page, before: Page) -> Page:
        """The page with the models' labels complete and machine-made, beside those that were so `before`."""
        if self.labels:
            page = replace(page, annotated=tuple(sorted({*page.annotated, *self.labels})))
        return page.marked_machine_made({*before.machine_labels, *self.labels, *([ORDER] if self.ranker else [])})

    def __call__(self, page: Page, may_split: bool) -> list[Page]:
        """The page with its regions; or two, with one number, if it is a spread and `may_split`."""
        scaled = self.scaled(page)
        pages = [self.with_found(page, self.found_on(page, scaled))]
        if may_split and all(has_gutter(pixels) for _, pixels in scaled):
            shares = {spec.name: spec.gutter_share for spec in self.specs}
            direction = page.direction or self.usual_direction or "ltr"
            pages = [clipped(half) for half in split_spread(pages[0], direction, shares)]
        return [self.marked(self.ordered(one), page) for one in pages]
