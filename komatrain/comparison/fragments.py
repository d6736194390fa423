"""Grouping an OCR engine's letters, words or lines into whole text regions."""

import numpy as np

from komatrain.evaluation.operating_point import Scored
from komatrain.geometry import Array, gaps, hull, short_side

REACH = 0.9
"""Fragments join across a gap of up to this many times the smaller one's type size, which is its short side."""


def fragment_groups(boxes: Array) -> list[Array]:
    from scipy.sparse.csgraph import connected_components

    size = short_side(boxes)
    count, group = connected_components(
        gaps(boxes[:, None], boxes).max(axis=2, initial=-np.inf) <= REACH * np.minimum(size[:, None], size)
    )
    return [np.flatnonzero(group == number) for number in range(count)]


def merged_fragments(found: Scored) -> Scored:
    groups = fragment_groups(found.boxes) if len(found.boxes) else []
    return Scored(
        np.array([hull(found.boxes[own]) for own in groups]).reshape(-1, 4),
        np.array([found.scores[own].mean() for own in groups]),
    )
