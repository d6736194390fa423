"""Two facing pages in one image: telling them from a wide page, and splitting them at the gutter."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from komatrain.datasets.io.images import as_grey, resized
from komatrain.datasets.page_scale import LANDSCAPE, STRIP_ASPECT
from komatrain.geometry import Array, namespace
from komatrain.labels import PANEL, Label
from komatrain.pages import Direction, Page, Region, Window, clipped_region

HALF_SIZE = 220, 226


def could_be_spread(width: Any, height: Any) -> Any:
    return (LANDSCAPE * height < width) & (width <= STRIP_ASPECT * height)


def halves_break_off(left: Array, right: Array) -> Array:
    """For grey halves of `HALF_SIZE`: whether their lines don't run across, or a wide margin lies between them."""
    xp = namespace(left)
    middle = xp.concat([left[:, -14:], right[:, :14]], axis=1)
    steps = middle[4:-3, :] - middle[3:-4, :]  # less the scan's own top and bottom edges
    edges = xp.sum(xp.astype(abs(steps) > 24, xp.float32), axis=0)
    # A gutter between two panels is bare too, but narrower than two pages' margins.
    is_bare, is_wide = xp.sum(edges[13:15]) < 2, xp.sum(xp.astype(edges < 2, xp.float32)) >= 15
    ends, starts = steps[:, 13], steps[:, 14]
    unlike = xp.sum(ends * starts) < 0.3 * xp.maximum(xp.sum(ends * ends), xp.sum(starts * starts))
    return (is_bare & is_wide) | (~is_bare & unlike)


def has_gutter(pixels: Array) -> bool:
    """Whether the picture breaks off at its middle."""
    if not could_be_spread(*pixels.shape[1::-1]):
        return False
    grey = as_grey(pixels)
    half = max(1, (grey.shape[1] - 1) // 2)  # the very middle may blend the two pages
    left, right = (resized(side, *HALF_SIZE).astype(np.float32) for side in (grey[:, :half], grey[:, -half:]))
    return bool(halves_break_off(left, right))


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
