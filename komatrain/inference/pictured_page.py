"""A predicted page that can give its own pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace
from PIL import Image

from komatrain.datasets.io.images import HeldPage, as_rgb, encode, load_page
from komatrain.datasets.page_scale import working_pixels
from komatrain.errors import require_choice
from komatrain.geometry import Array
from komatrain.inference.overlay import cut_crops, draw_regions
from komatrain.labels import Label, LabelSpec, in_usual_order
from komatrain.pages import Page, Region, page_fields

SHOWN_SIZE = 800


@dataclass(frozen=True)
class Backdrop:
    """What a page's pictures need, and its line in a pages file doesn't hold."""

    source: Page
    """It leads to the pixels, which may be in memory."""
    specs: Sequence[LabelSpec] = ()
    crossing: Mapping[Region, Page] = field(default_factory=dict)
    seen: Sequence[Region] | None = None
    """These two are a slice's. See `SliceJob`."""


class PicturedPage(Page, frozen=True, kw_only=True, gc=True, dict=True):
    """It has no field of its own, so it is written, compared and hashed as the plain page is."""

    @classmethod
    def of(cls, backdrop: Backdrop) -> "PicturedPage":
        page = cls(**page_fields(backdrop.source))
        vars(page)["backdrop"] = backdrop
        return page

    @property
    def _backdrop(self) -> Backdrop:
        """`replace` copies fields alone, and then the page's file is all there is."""
        return vars(self).get("backdrop") or Backdrop(self)

    def crops(self, label: Label | None = None) -> list[Image.Image]:
        """At full size and in RGB, in reading order if the page has one. Without a `label`, one label after another."""
        if label is not None:
            require_choice("The label", label, in_usual_order(self.labels))
        cut = cut_crops(self, load_page(self._backdrop.source), self._backdrop.crossing)
        return [Image.fromarray(as_rgb(crop)) for own, _, crop in cut if label in (None, own)]

    def _drawn_on(self, pixels: Array) -> Array:
        seen = self._backdrop.seen
        return draw_regions(self if seen is None else replace(self, regions=tuple(seen)), pixels, self._backdrop.specs)

    def drawn(self) -> Image.Image:
        """The page with its crops and their order drawn on it."""
        return Image.fromarray(self._drawn_on(load_page(self._backdrop.source)))

    def _repr_png_(self) -> bytes | None:
        source = self._backdrop.source
        if source.image is None and not isinstance(source, HeldPage):
            return None
        return encode(self._drawn_on(working_pixels(source, min(SHOWN_SIZE, max(self.size)))), ".png")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Page) and page_fields(self) == page_fields(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(Page(**page_fields(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        backdrop = vars(self).get("backdrop") or Backdrop(Page(**page_fields(self)))
        return PicturedPage.of, (backdrop,)
