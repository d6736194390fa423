"""Cutting a page with very many regions, such as a long strip, into parts that are ordered one after another."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from komatrain.geometry import Array
from komatrain.pages import Page

MOST_AT_ONCE = 1000
"""The tables of pairs grow with the square of this."""
PART = 60
"""A part has from this many regions to three times as many. The last may have fewer."""
SIDEWAYS = 8
"""An image with this much width to its height is cut from side to side."""


@dataclass(frozen=True)
class Part:
    page: Page
    """With a window on this part."""
    own: Array
    """The indices of its regions."""
    reaching: Array
    """Those, and any of earlier parts that reach into it."""

    @classmethod
    def whole(cls, page: Page) -> "Part":
        return cls(page, np.arange(len(page.regions)), np.arange(len(page.regions)))


def parts_of(page: Page, boxes: Array) -> Iterator[Part]:
    """In reading order. Each cut is at the widest gap within reach, or else where regions overlap least."""
    if len(boxes) <= MOST_AT_ONCE:
        yield Part.whole(page)
        return
    axis = 0 if page.size[0] > SIDEWAYS * page.size[1] else 1
    low, high = boxes[:, axis], boxes[:, axis + 2]
    starts, ends = (-high, -low) if axis == 0 and page.direction == "rtl" else (low, high)
    order = np.lexsort((*boxes.T, starts))
    gap_after = starts[order[1:]] - np.maximum.accumulate(ends[order])[:-1]
    first, reaching = 0, order[:0]
    while first < len(order):
        stop = len(order)
        if stop - first > 3 * PART:
            stop = first + PART + int(gap_after[first + PART - 1 : first + 3 * PART].argmax())
        own = order[first:stop]
        reaching = np.append(reaching[ends[reaching] > starts[own[0]]][-PART:], own)
        window = list(page.bounds)
        window[axis] = math.floor(low[own].min())
        window[axis + 2] = max(math.ceil(high[own].max()), window[axis] + 1)
        yield Part(replace(page, window=(window[0], window[1], window[2], window[3])), own, reaching)
        first = stop
