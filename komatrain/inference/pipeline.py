"""Several models on one page: detect, split a spread, order."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from komatrain.datasets.io.images import load_page, load_page_at
from komatrain.datasets.io.limits import MAX_PIXELS, check_size
from komatrain.datasets.io.slices import slices_of
from komatrain.datasets.page_scale import STRIP_ASPECT, working_scale
from komatrain.datasets.spreads import has_gutter, split_spread
from komatrain.errors import UserError
from komatrain.files import PathLike
from komatrain.geometry import Array
from komatrain.inference.bundle import Bundle, is_bundle
from komatrain.inference.detection import as_regions, detect_pixels
from komatrain.inference.ordering import with_order
from komatrain.inference.overrides import Overrides
from komatrain.inference.panel_crops import with_lettering_in_panel_crops
from komatrain.inference.views import Found
from komatrain.models.info import Network, require_style
from komatrain.models.loading import load_model, require_cpu
from komatrain.models.locating import require_model_file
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
        style: str | None = None,
        device: str = "auto",
    ) -> None:
        """`scale` is the network's pixels to one of the image's, for detectors of lettering."""
        loaded = [load_model(model, class_map, device) for model in models]
        self.detectors = [model for model in loaded if not isinstance(model, Ranker)]
        rankers = [model for model in loaded if isinstance(model, Ranker)]
        require_style(style, (detector.info for detector in self.detectors))
        infos = [detector.info.for_style(style) for detector in self.detectors]
        self.batch = max((detector.batch for detector in self.detectors), default=1)
        """How many pages are best given together."""
        self.labels = [label for info in infos for label in info.labels]
        if len(rankers) > 1 or len(set(self.labels)) < len(self.labels):
            raise UserError("Two of the models do the same job. Give at most one for each label, and one for order.")
        self.ranker = rankers[0] if rankers else None
        self.orders = bool(rankers)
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

    def _found_together(self, pages: Sequence[Page], scaled: Sequence[Sequence[tuple[Network, Array]]]) -> list[Found]:
        kept: list[Found] = [{} for _ in pages]
        for number, network in enumerate(self.detectors):
            confidences = {label: self.points[label].confidence for label in network.info.labels}
            floor = min(confidences.values()) - 1e-4  # scores are rounded to four places
            chosen = self.scale is not None and _finds_lettering(network)
            pictures = [(page, own[number][1]) for page, own in zip(pages, scaled, strict=True)]
            for n, found in enumerate(detect_pixels(network, pictures, floor, keep_scale=chosen)):
                kept[n] = {**kept[n], **{label: found[label].above(least) for label, least in confidences.items()}}
        return kept

    def found_on(self, page: Page) -> Found:
        """Every label's boxes that reach its confidence."""
        return self._found_together([page], [self.scaled(page)])[0]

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
        return page.marked_machine_made({*before.machine_labels, *self.labels, *([ORDER] if self.orders else [])})

    def _detected(self, pages: Sequence[Page]) -> list[tuple[Page, Sequence[Array]]]:
        """Each page with its regions, and the pictures of it that were looked at."""
        scaled = [self.scaled(page) for page in pages]
        return [
            (self.with_found(page, found), [pixels for _, pixels in own])
            for page, found, own in zip(pages, self._found_together(pages, scaled), scaled, strict=True)
        ]

    def _halves(self, spread: Page) -> list[Page]:
        shares = {spec.name: spec.gutter_share for spec in self.specs}
        direction = spread.direction or self.usual_direction or "ltr"
        return [clipped(half) for half in split_spread(spread, direction, shares)]

    def together(self, pages: Sequence[Page], may_split: Sequence[bool]) -> list[list[Page]]:
        """What a call gives for each page. Tiles of one shape go through a GPU in batches."""
        results = []
        for before, splits, (page, pictures) in zip(pages, may_split, self._detected(pages), strict=True):
            parts = self._halves(page) if splits and all(map(has_gutter, pictures)) else [page]
            results.append([self.marked(self.ordered(part), before) for part in parts])
        return results

    def __call__(self, page: Page, may_split: bool) -> list[Page]:
        """The page with its regions; or two, with one number, if it is a spread and `may_split`."""
        return self.together([page], [may_split])[0]


class BundlePipeline(Pipeline):
    """A bundle in place of the models. Only the parting of a spread into two pages is left to do."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__([])
        self._bundle = bundle
        self.labels, self.specs, self.points = bundle.labels, bundle.specs, bundle.points
        self.orders, self.usual_direction = bundle.orders, bundle.usual_direction

    def _detected(self, pages: Sequence[Page]) -> list[tuple[Page, Sequence[Array]]]:
        pictures = map(load_page, pages)
        return [(self._bundle(page, pixels), [pixels]) for page, pixels in zip(pages, pictures, strict=True)]

    def ordered(self, page: Page) -> Page:
        return self._bundle.ordered(page)


def open_pipeline(
    models: Sequence[PathLike],
    class_map: Mapping[str, str] | None,
    overrides: Overrides,
    scale: float | None,
    style: str | None,
    device: str,
) -> Pipeline:
    """Of several models, or of one bundle."""
    if not models:
        raise UserError("No model was given. Give at least one, such as text, panel or order.")
    if len(models) > 1 or not is_bundle(models[0]):
        return Pipeline(models, class_map, overrides, scale, style, device)
    require_cpu(require_model_file(models[0]), device)
    given = {"--conf": overrides.confidences, "--pad": overrides.paddings, "--scale": scale is not None}
    if fixed := [option for option, value in (given | {"--style": style, "--map": class_map}).items() if value]:
        raise UserError(
            f"{models[0]} is a bundle, in which {fixed[0]} can't be changed. Give the models that went into it."
        )
    return BundlePipeline(Bundle(models[0]))
