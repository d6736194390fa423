"""Parting a strip's over-long panels. Boxes are chained from tile to tile, which can join several scenes into one."""

import cv2
import numpy as np

from komatrain.datasets.io.images import as_rgb, resized
from komatrain.datasets.page_scale import is_strip
from komatrain.evaluation.operating_point import Scored
from komatrain.geometry import Array, namespace

WIDTH = 96
"""The strip is looked at this wide, and the lengths below are rows at that size."""
SCREEN = 2 * WIDTH
"""About what a phone shows at once. A shorter panel is never parted."""
SHORTEST_PANEL = WIDTH // 5
SHORTEST_GAP = 2
REACH = WIDTH // 2
"""Scenes are told apart by the colours of this many rows, above and below."""
WITH_BORDERS = (-2, 0, 2, 0)
SIDES_IN_A_WIDTH = 8
DENSE_ART = 0.5
DENSE_ROW = 0.6
NEARLY_BARE = 1 / 3
"""Shares of ink: of a panel whose art reaches its sides, of a row that is no gap, and of the fullest scene's."""
SAME_COLOUR = 14
SHARP_CHANGE = 0.45
GRADUAL_CHANGE = 0.85
"""The share of their colours in which two scenes differ, if they meet at an edge and if one fades into the other."""
Span = tuple[int, int]


def _runs(rows: Array) -> list[Span]:
    return [(start, stop) for start, stop in np.flatnonzero(np.diff(rows, prepend=0, append=0)).reshape(-1, 2).tolist()]


def _paper(small: Array) -> Array:
    """The colour of the gaps: the commonest among the rows that have only one."""
    plain = small[np.ptp(small, axis=1).max(axis=1) <= SAME_COLOUR, 0]
    colours, counts = np.unique(plain, axis=0, return_counts=True)
    return colours[counts.argmax()] if len(plain) else np.full(3, 255)


def _between_gaps(ink: Array) -> list[Span]:
    """A balloon may lie over a gap, so a gap need only be bare at both sides, if the art beside it reaches them."""
    side = max(2, ink.shape[1] // SIDES_IN_A_WIDTH)
    inked = (ink[:, :side].any(axis=1) | ink[:, -side:].any(axis=1)) if ink.mean() > DENSE_ART else ink.any(axis=1)
    inked |= ink.mean(axis=1) > DENSE_ROW
    for start, stop in _runs(~inked):
        inked[start:stop] = stop - start < SHORTEST_GAP
    return _runs(inked)


def change_strengths(change: Array, edge: Array) -> Array:
    """By row, from how far the colours differ and how much of the row is an edge. 0 where no scene starts."""
    is_change = (change > GRADUAL_CHANGE) | ((edge > 0.7) & (change > SHARP_CHANGE))
    return namespace(change).where(is_change, change + edge, 0.0)


def _scene_change(art: Array) -> int | None:
    """The row at which the colours above and below differ most, if they differ enough."""
    colour = (art >> 6) @ (16, 4, 1)
    by_row = np.bincount((colour + 64 * np.arange(len(art))[:, None]).ravel(), minlength=64 * len(art))
    so_far = np.vstack([np.zeros(64), by_row.reshape(-1, 64).cumsum(axis=0)]) / (REACH * art.shape[1])
    rows = np.arange(REACH, len(art) - REACH)
    change = abs(2 * so_far[rows] - so_far[rows - REACH] - so_far[rows + REACH]).sum(axis=1) / 2
    edge = (cv2.absdiff(art[rows - 1], art[rows + 1]).max(axis=2) > 2 * SAME_COLOUR).mean(axis=1)
    strengths = change_strengths(change, edge)
    return int(rows[strengths.argmax()]) if strengths.any() else None


def _scenes(art: Array, start: int, stop: int) -> list[Span]:
    scenes, left = [], [(start, stop)]
    while left:
        start, stop = left.pop()
        if stop - start > SCREEN and (row := _scene_change(art[start:stop])):
            left += [(start + row, stop), (start, start + row)]
        else:
            scenes.append((start, stop))
    return scenes


def _parts(box: Array, small: Array, paper: Array) -> Array:
    """All in the pixels of `small`."""
    left, top, right, bottom = (box + WITH_BORDERS).round().astype(int).clip(0)
    art = small[top:bottom, left:right]
    ink = abs(art.astype(np.int16) - paper).max(axis=2) > SAME_COLOUR
    spans = [scene for span in _between_gaps(ink) for scene in _scenes(art, *span)]
    # What is short and nearly bare, beside the others, is a caption or a balloon in a gap.
    bare = max((ink[start:stop].mean() for start, stop in spans), default=0) * NEARLY_BARE
    parts = []
    for start, stop in spans:
        if stop - start >= (SHORTEST_PANEL if ink[start:stop].mean() > bare else WIDTH):
            columns = left + np.flatnonzero(ink[start:stop].any(axis=0))
            x0, x1 = (max(box[0], columns[0]), min(box[2], columns[-1] + 1)) if len(columns) else box[::2]
            if x1 > x0:
                parts.append((x0, max(box[1], top + start), x1, min(box[3], top + stop)))
    return np.array(parts if len(parts) > 1 else [box])


def parted_at_scenes(panels: Scored, pixels: Array) -> Scored:
    """Each panel that is longer than a screen, cut at its gaps and changes of scene. One long picture stays whole."""
    height, width = pixels.shape[:2]
    is_long = (panels.boxes[:, 3] - panels.boxes[:, 1]) * WIDTH > SCREEN * width
    if not (is_strip(width, height) and is_long.any()):
        return panels
    small = as_rgb(resized(pixels, WIDTH, round(height * WIDTH / width)))
    factors = np.tile((WIDTH / width, len(small) / height), 2)
    paper = _paper(small)
    parts = [_parts(box * factors, small, paper) / factors for box in panels.boxes[is_long]]
    scores = np.repeat(panels.scores[is_long], [len(own) for own in parts])
    return Scored(np.vstack([panels.boxes[~is_long], *parts]), np.concatenate([panels.scores[~is_long], scores]))
