"""Letting the picture choose its scale. A page's shape sets the first look, and what that finds decides the others.

A detector knows lettering up to `LARGEST_TYPE`, and has learnt to say little about larger. So coarse looks, each a
third of the last, cover the rest. And where all that is found is tiny, as with several pages in one image, the page
is looked at again, enlarged.
"""

import numpy as np

from komatrain.datasets.page_scale import USUAL_SIZE
from komatrain.evaluation.operating_point import Scored
from komatrain.geometry import Array, BoxIndex, area, namespace, overlap, short_side
from komatrain.labels import Label

STEP = 3
SURE = 0.5
ENOUGH_SURE = 3
"""A picture with this many sure boxes is no poster or cut-out, and needs no second coarse look."""
COARSE_TRUST = 0.8
"""Where two looks agree, the finer draws the better box."""
SMALLEST_COARSE_BOX = 12
"""In the coarse look's own pixels. Anything thinner was small enough for the look before it."""
LONGEST_FINE_BOX = 230
"""In the network's pixels. Few longer lines fit a training window, so such a box may stop short."""
USUAL_BOX = {"text": 62, "sfx": 62, "panel": 110}
"""The root of a box's area on an ordinary page, at the usual `model.size`."""
LEAST_ZOOMS = {8: 2.2, 16: 1.75}
"""By the fewest sure boxes: how far below the usual size they must be. One wordy page has small boxes too."""
MOST_ZOOM = 4
LEAST_GAIN = 1.25
"""A look that would be enlarged no more than this isn't worth its time."""
SMALLEST_PICTURE = 32
"""A picture with a shorter side gets no coarser look."""


def enlargement(found: Scored, label: Label, size: int) -> float:
    """How much larger a page must be shown for its boxes to have their usual size. 1 for an ordinary page."""
    sure = found.above(SURE).boxes
    if len(sure) < min(LEAST_ZOOMS):
        return 1
    wanted = USUAL_BOX[label] * size / USUAL_SIZE[label] / float(np.median(np.sqrt(area(sure))))
    if not any(len(sure) >= count and wanted >= zoom for count, zoom in LEAST_ZOOMS.items()):
        return 1
    return min(round(wanted * 2) / 2, MOST_ZOOM)


def wants_another_look(found: Scored) -> bool:
    return len(found.above(SURE).scores) < ENOUGH_SURE


def _length(boxes: Array) -> Array:
    return namespace(boxes).maximum(boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1])


def contest(coarse: Scored, fine: Scored) -> tuple[Array, Array]:
    """For pairs of boxes: whether one lies mostly within the other, and whether the fine one would then stay.

    The surer stays. If both are sure, the fine one does, since a coarse look runs joined balloons together, unless it
    is very long and the coarse one is longer still.
    """
    a, b, xp = coarse.boxes, fine.boxes, namespace(fine.boxes)
    rivals = overlap(a, b) > 0.5 * xp.minimum(area(a), area(b))
    stops_short = (_length(b) > LONGEST_FINE_BOX) & (_length(a) > 1.05 * _length(b)) & (coarse.scores >= SURE)
    return rivals, (fine.scores >= xp.minimum(coarse.scores, SURE)) & ~stops_short


def with_coarse(fine: Scored, coarse: Scored, factor: int) -> Scored:
    """Both looks' boxes in the fine look's pixels, less those that lose a `contest`."""
    large = short_side(coarse.boxes) >= SMALLEST_COARSE_BOX
    coarse = Scored(coarse.boxes[large] * factor, coarse.scores[large] * COARSE_TRUST)
    index = BoxIndex(fine.boxes, np.zeros(len(fine.scores), dtype=np.intp))
    fine_stays = np.ones(len(fine.scores), dtype=bool)
    coarse_stays = np.ones(len(coarse.scores), dtype=bool)
    for c, f in index.meeting(coarse.boxes, np.zeros(len(coarse.scores), dtype=np.intp)):
        rivals, fine_wins = contest(Scored(coarse.boxes[c], coarse.scores[c]), Scored(fine.boxes[f], fine.scores[f]))
        coarse_stays[c[rivals & fine_wins]] = False
        fine_stays[f[rivals & coarse_stays[c]]] = False
    scores = np.concatenate([fine.scores[fine_stays], coarse.scores[coarse_stays]])
    surest_first = np.argsort(-scores, kind="stable")
    return Scored(np.vstack([fine.boxes[fine_stays], coarse.boxes[coarse_stays]])[surest_first], scores[surest_first])
