"""Regions between a strip and its slices. On slices, a region over a cut is listed once, or else in pieces."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from komatrain.datasets.io.slices import Strip, bare_strip, runs
from komatrain.datasets.spreads import renumbered
from komatrain.pages import InStrip, Page, Point, Region, clip, clipped_region, moved

Move = Callable[[float, float], Point]
THINNEST_PIECE = 0.5
"""In pixels."""


def onto_strip(strip: Strip, index: int) -> Move:
    own, top, bottom = strip.slices[index], *strip.cuts[index : index + 2]
    across, down = strip.width / own.width, (bottom - top) / own.height
    return lambda x, y: (round(float(x * across), 6), round(float(top + y * down), 6))


def _onto_slice(strip: Strip, index: int) -> Move:
    own, top, bottom = strip.slices[index], *strip.cuts[index : index + 2]
    across, down = own.width / strip.width, own.height / (bottom - top)
    return lambda x, y: (round(float(x * across), 4), round(float((y - top) * down), 4))


def uncut(region: Region) -> Region:
    """With its whole box and crop, which may leave its slice."""
    if not (region.in_strip and region.in_strip.box):
        return region
    return replace(region, box=region.in_strip.box, crop=region.crop and (region.in_strip.crop or region.crop))


def rescaled(region: Region, across: float, down: float) -> Region:
    """The region on a copy of its image at another size, with its uncut box if it has one."""
    scaled, whole = (moved(one, lambda x, y: (x * across, y * down)) for one in (region, uncut(region)))
    if region.in_strip and region.in_strip.box:
        return replace(scaled, in_strip=replace(region.in_strip, box=whole.box, crop=whole.crop))
    return scaled


def _place(own: int | None, in_strip: int | None, before: int) -> int | None:
    if own is not None and in_strip is None:
        return before + own
    return in_strip


def regions_by_slice(strip: Strip) -> Iterator[list[Region]]:
    """Each slice's own regions, in the strip's pixels and order. A slice's own order follows on from those above."""
    before = Counter[str]()
    for index, page in enumerate(strip.slices):
        move, regions = onto_strip(strip, index), []
        for region in page.regions:
            stated = region.in_strip or InStrip()
            order = _place(region.order, stated.order, before[region.label])
            panel = _place(region.panel, stated.panel, before["panel"])
            regions.append(replace(moved(uncut(region), move), order=order, panel=panel, in_strip=None))
        before.update(region.label for region in page.regions)
        yield [clipped_region(region, strip.bounds) for region in regions]


def joined(slices: Sequence[Page]) -> Strip:
    strip = bare_strip(slices)
    return replace(strip, regions=tuple(region for own in regions_by_slice(strip) for region in own))


def _slices_under(strip: Strip, region: Region) -> range:
    return strip.indices_between(region.box[1] + THINNEST_PIECE, region.box[3] - THINNEST_PIECE)


def _homes(strip: Strip) -> list[int]:
    """Each region's slice: that of its middle, unless another of its slices lets page, then `order`, give its place."""
    regions = strip.regions
    middles = [(region.box[1] + region.box[3]) / 2 for region in regions]
    homes = [strip.indices_between(middle, middle).start for middle in middles]
    ordered = sorted((r.label, r.order, n) for n, r in enumerate(regions) if r.order is not None)
    for towards, walk in ((min, ordered[::-1]), (max, ordered)):
        for (before_label, _, before), (label, _, n) in zip(walk, walk[1:], strict=False):  # noqa: RUF007
            if label == before_label:
                under = _slices_under(strip, regions[n])
                homes[n] = min(max(towards(homes[n], homes[before]), under[0]), under[-1])
    return homes


def _on_slice(page: Page, regions: Iterable[Region]) -> Page:
    """`regions` are uncut, and in the strip's order."""
    listed = []
    for region in regions:
        outer = region.crop or region.box
        whole = {"box": region.box, "crop": region.crop} if clip(outer, page.bounds) != outer else {}
        stated = InStrip(region.order, region.panel, **whole)
        listed.append(replace(clipped_region(region, page.bounds), in_strip=None if stated == InStrip() else stated))
    return replace(page, regions=renumbered(listed))


def sliced(strip: Strip) -> list[Page]:
    """The slices, with each of the strip's regions on one of them."""
    own: list[list[Region]] = [[] for _ in strip.slices]
    for region, home in zip(strip.regions, _homes(strip), strict=True):
        own[home].append(moved(region, _onto_slice(strip, home)))
    return [_on_slice(page, regions) for page, regions in zip(strip.slices, own, strict=True)]


def seen_on_slices(strip: Strip) -> list[list[Region]]:
    """For each slice, all the regions that reach it: uncut, in its pixels, and in the strip's order."""
    seen: list[list[Region]] = [[] for _ in strip.slices]
    for region in strip.regions:
        for number, index in enumerate(_slices_under(strip, region)):
            seen[index].append(moved(replace(region, words=None) if number else region, _onto_slice(strip, index)))
    return seen


def in_pieces(pages: Iterable[Page]) -> list[Page]:
    """For tools that know nothing of strips: a region over a cut has a piece on each slice. Other pages stay."""
    result = []
    for run in runs(pages):
        if not any(region.in_strip for page in run for region in page.regions):
            result += run
            continue
        for page, seen in zip(run, seen_on_slices(joined(run)), strict=True):
            result.append(replace(page, regions=renumbered([clipped_region(one, page.bounds) for one in seen])))
    return result
