"""Two facing pages in one image: telling them from a wide page, and splitting them at the gutter."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from komatrain.datasets.io.images import as_grey, resized
from komatrain.datasets.page_scale import LANDSCAPE, STRIP_ASPECT
from komatrain.geometry import Array
from komatrain.labels import PANEL, Label
from komatrain.pages import Direction, Page, Region, Window, clipped_region


def could_be_spread(width: int, height: int) -> bool:
    return LANDSCAPE * height < width <= STRIP_ASPECT * height


def has_gutter(pixels: Array) -> bool:
    """Whether the picture breaks off at its middle: its lines don't run across, or a wide margin lies there."""
    if not could_be_spread(*pixels.shape[1::-1]):
        return False
    grey = as_grey(pixels)
    half = max(1, (grey.shape[1] - 1) // 2)  # the very middle may blend the two pages
    left, right = (
        np.diff(resized(side, 220, 226).astype(np.float32), axis=0)[3:-3]  # less the scan's own top and bottom edges
        for side in (grey[:, :half], grey[:, -half:])
    )
    edges = (abs(np.hstack([left[:, -14:], right[:, :14]])) > 24).sum(axis=0)
    if edges[13:15].sum() < 2:
        # A gutter between two panels is bare too, but narrower than two pages' margins.
        return bool((edges < 2).sum() >= 15)
    ends, starts = left[:, -1], right[:, 0]
    return bool(ends @ starts < 0.3 * max(ends @ ends, starts @ starts))


def crosses(region: Region, gutter: float, share: float = 0.0) -> bool:
    x0, _, x1, _ = region.box
    return min(gutter - x0, x1 - gutter) > share * (x1 - x0)


def split_spread(page: Page, direction: Direction, keep_whole_for: Mapping[Label, float] | None = None) -> list[Page]:
    """The two pages in reading order, numbered alike; or the spread itself, if a region is well over the gutter.

    `keep_whole_for` gives each label's `gutter_share`. By default only a panel keeps a spread whole.
    """
    shares = keep_whole_for or {PANEL.name: PANEL.gutter_share}
    gutter = page.width // 2
    left, right = (0, 0, gutter, page.height), (gutter, 0, page.width, page.height)
    regions: dict[Window, list[Region]] = {left: [], right: []}
    for region in page.regions:
        x0, _, x1, _ = region.box
        window = right if x0 + x1 >= 2 * gutter else left
        if x0 < gutter < x1:
            if region.label in shares and crosses(region, gutter, shares[region.label]):
                return [page]
            region = clipped_region(region, window)
        regions[window].append(region)
    halves = [replace(page, window=window, regions=renumbered(own)) for window, own in regions.items()]
    return halves[::-1] if direction == "rtl" else halves


def renumbered(regions: Sequence[Region]) -> tuple[Region, ...]:
    """`order` counted from 0 again within each label, after some regions have gone."""
    used = sorted({(region.label, region.order) for region in regions if region.order is not None})
    if not used:
        return tuple(regions)
    rank = {key: sum(label == key[0] for label, _ in used[:index]) for index, key in enumerate(used)}
    return tuple(
        region
        if region.order is None
        else replace(
            region,
            order=rank[region.label, region.order],
            panel=None if region.panel is None else rank.get(("panel", region.panel)),
        )
        for region in regions
    )
