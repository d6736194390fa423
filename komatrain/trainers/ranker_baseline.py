"""Recursive cuts, the baseline with no model: the method of Kovanen and Aizawa (ICIP 2015), with the tolerance and the
first cut of a spread that manga109/panel-order-estimator gives it."""

import numpy as np

from komatrain.geometry import Array
from komatrain.models.ranker.tables import as_left_to_right, is_spread

TOLERANCE = 0.25
"""How much of a panel a cut may take off."""


def _beyond_first_cut(low: Array, high: Array, lines: Array) -> Array | None:
    """Which boxes lie past the first of the lines that parts them."""
    give = TOLERANCE * (high - low)
    beyond, before = lines[:, None] <= low + give, lines[:, None] >= high - give
    parts = (beyond | before).all(axis=1) & beyond.any(axis=1) & ~beyond.all(axis=1)
    return beyond[parts.argmax()] if parts.any() else None


def cut_places(boxes: Array, size: Array, rtl: Array) -> Array:
    """Cut along a panel's edge: across if possible, else down. What no cut parts goes from the starting corner out."""
    x0, y0, x1, y1 = (side[0] for side in as_left_to_right(np, boxes[None], size[None], rtl[None]))
    facing = is_spread(np, size[None]).item()
    groups, order = [np.arange(len(boxes))], list[int]()
    while groups:
        group = groups.pop()
        edges = [(low[group], high[group]) for low, high in ((y0, y1), (x0, x1))]
        cuts = [(low, high, np.sort(np.append(low, high))) for low, high in edges]
        if facing and len(group) == len(boxes):
            cuts.insert(0, (x0, x1, size[:1] / 2))
        beyond = next((found for cut in cuts if (found := _beyond_first_cut(*cut)) is not None), None)
        if beyond is None:
            order += group[np.lexsort((y0[group], (x0 + y0)[group]))].tolist()
        else:
            groups += [group[beyond], group[~beyond]]
    return np.argsort(order)
