"""Boxes that were drawn slice by slice, joined where a cut has parted them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Note
from komatrain.datasets.io.images import address_of, load_image
from komatrain.datasets.io.slice_signs import cut_between, edges_of
from komatrain.datasets.io.slices import Strip, bare_strip, runs
from komatrain.datasets.slicing import regions_by_slice, sliced
from komatrain.geometry import as_box, boxes_of, greedy_pairs, hull
from komatrain.labels import SFX, TEXT
from komatrain.pages import Page, Region
from komatrain.parallel import threaded_map

JOINED = "joined across a cut"
LETTERING_REACH, OTHER_REACH = 0.02, 0.006
"""How near a cut a piece ends, as a share of the strip's width. Lettering may be cut between two lines."""


def _links(upper: Sequence[Region], lower: Sequence[Region], cut: int, width: int) -> list[tuple[int, int]]:
    """Pairs with one label that both reach the cut, one over the other."""
    a, b = boxes_of(upper)[:, None], boxes_of(lower)
    is_lettering = np.array([region.label in (TEXT.name, SFX.name) for region in lower], dtype=bool)
    reach = width * np.where(is_lettering, LETTERING_REACH, OTHER_REACH)
    shared = np.minimum(a[..., 2], b[:, 2]) - np.maximum(a[..., 0], b[:, 0])
    widths = a[..., 2] - a[..., 0], b[:, 2] - b[:, 0]
    agreement = shared / np.where(is_lettering, np.minimum(*widths), np.maximum(*widths))
    same_label = np.array([one.label == other.label for one in upper for other in lower], dtype=bool)
    meet = same_label.reshape(shared.shape) & (a[..., 3] >= cut - reach) & (b[:, 1] <= cut + reach)
    return greedy_pairs(np.where(meet & (agreement > 0.5), agreement, 0))


def _picture_breaks(upper: Page, lower: Page) -> bool:
    """As when each slice is one whole panel, or the slice between these two wasn't given."""
    if not (upper.image and lower.image):
        return False
    return cut_between(*(edges_of(load_image(address_of(page), 1 / 4)) for page in (upper, lower))) == "breaks"


def _whole(pieces: Sequence[Region]) -> Region:
    if len(pieces) == 1:
        return pieces[0]
    words = " ".join(dict.fromkeys(piece.words for piece in pieces if piece.words))
    return replace(pieces[0], box=as_box(hull(boxes_of(pieces)), 6), polygon=None, words=words or None)


def _renumbered(groups: Sequence[Sequence[Region]]) -> tuple[Region, ...]:
    """Each group as one region, in the place of its first piece."""
    places: dict[str, dict[int | None, int]] = defaultdict(dict)
    counts: dict[str, int] = defaultdict(int)
    for group in sorted(groups, key=lambda group: group[0].order or 0):
        if group[0].order is not None:
            label = group[0].label
            places[label] |= {piece.order: counts[label] for piece in group if piece.order is not None}
            counts[label] += 1
    wholes = map(_whole, groups)
    return tuple(replace(r, order=places[r.label].get(r.order), panel=places["panel"].get(r.panel)) for r in wholes)


def _with_whole_boxes(slices: Sequence[Page]) -> tuple[Strip, list[Note]]:
    strip = bare_strip(slices)
    own = list(regions_by_slice(strip))
    links = [_links(*pair, cut, strip.width) for pair, cut in zip(pairwise(own), strip.cuts[1:], strict=False)]
    breaks = threaded_map(lambda n: bool(links[n]) and _picture_breaks(slices[n], slices[n + 1]), range(len(links)))
    above = [[region] for region in own[0]]
    groups = list(above)
    notes = []
    for page, regions, pairs, is_break in zip(slices[1:], own[1:], links, breaks, strict=True):
        continued = {} if is_break else {lower: above[upper] for upper, lower in pairs}
        above = [continued.get(number, []) for number in range(len(regions))]
        groups += [group for group in above if not group]
        notes += [Note(JOINED, page.name, regions[number].label) for number in continued]
        for group, region in zip(above, regions, strict=True):
            group.append(region)
    return replace(strip, regions=_renumbered(groups)), notes


def with_parted_boxes_joined(pages: Sequence[Page]) -> tuple[list[Page], list[Note]]:
    """Pages that are no slices stay as they are."""
    result, notes = [], []
    for run in runs(pages):
        if len(run) == 1:
            result += run
        else:
            strip, own = _with_whole_boxes(run)
            result += sliced(strip)
            notes += own
    return result, notes
