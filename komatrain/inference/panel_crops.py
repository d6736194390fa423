"""A panel's crop grows to hold the lettering that breaks its border."""

import numpy as np
from msgspec.structs import replace

from komatrain.geometry import Array, area, as_box, as_boxes, boxes_of, grow, namespace, overlap, room_in, short_side
from komatrain.labels import PANEL, TEXT
from komatrain.pages import Page

OWN_SHARE = 0.5
"""Lettering with more of its area in a panel than this, and more than in any other, is that panel's."""
MOST_FOREIGN = PANEL.foreign / 2
"""A crop doesn't grow to hold more of another panel. The margin is for the error in both boxes."""
MARGIN = 0.1
"""Around the lettering, as a share of its short side."""
PANELS_AT_ONCE = 200


def _grown_over(wanted: Array, owns: Array, crops: Array, panels: Array) -> Array:
    """Each crop, with the `wanted` boxes that it `owns`, unless it would then hold too much of another panel."""
    xp = namespace(crops)
    held = xp.concat([xp.where(owns[..., None], wanted, crops[:, None, :]), crops[:, None, :]], axis=1)
    grown = xp.concat([xp.min(held[..., :2], axis=1), xp.max(held[..., 2:], axis=1)], axis=1)
    foreign = (overlap(grown[:, None, :], panels) - overlap(panels[:, None, :], panels)) / area(panels)
    return xp.where((xp.max(foreign, axis=1) <= MOST_FOREIGN)[:, None], grown, crops)


def holding_lettering(panels: Array, crops: Array, texts: Array, window: Array) -> Array:
    """The crops of one or more panels, grown. It has no loop or branch, so that it can be part of a bundle's graph."""
    share = overlap(panels[:, None, :], texts) / area(texts)
    owns = (share > OWN_SHARE) & (share >= namespace(share).max(share, axis=0)) & (share < 1)
    with_margin = grow(texts, room_in(texts, window), MARGIN * short_side(texts))
    # Where there is no room for the margin, there may still be for the lettering.
    return _grown_over(with_margin, owns, _grown_over(texts, owns, crops, panels), panels)


def with_lettering_in_panel_crops(page: Page) -> Page:
    """Only predicted panels have crops. A long strip is done in parts, each with just the regions beside it."""
    regions = list(page.regions)
    own = sorted(
        (n for n, r in enumerate(regions) if r.label == PANEL.name and r.crop), key=lambda n: regions[n].box[1]
    )
    lettering = page.labelled(TEXT.name)
    panels, crops = boxes_of(regions[n] for n in own), as_boxes(regions[n].crop or regions[n].box for n in own)
    texts = boxes_of(lettering)
    for start in range(0, len(own) if lettering else 0, PANELS_AT_ONCE):
        part = slice(start, start + PANELS_AT_ONCE)
        top, bottom = crops[part, 1].min() - page.width, crops[part, 3].max() + page.width
        near, beside = ((boxes[:, 3] > top) & (boxes[:, 1] < bottom) for boxes in (panels, texts))
        grown = crops.copy()
        grown[near] = holding_lettering(panels[near], crops[near], texts[beside], np.array(page.bounds))
        for n, crop in zip(own[part], grown[part], strict=True):
            regions[n] = replace(regions[n], crop=as_box(crop, 6))
    return replace(page, regions=tuple(regions))
