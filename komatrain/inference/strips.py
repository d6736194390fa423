"""Models on a strip of slices. It is looked at in overlapping sections, so its length costs no memory."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from komatrain.datasets.io.images import address_of, load_image
from komatrain.datasets.io.limits import check_size
from komatrain.datasets.io.slices import Strip, as_slice, runs
from komatrain.datasets.io.unreadable import OnUnreadable
from komatrain.datasets.slicing import in_pieces, joined, sliced
from komatrain.errors import UserError
from komatrain.evaluation.operating_point import Scored
from komatrain.geometry import Array, greedy_pairs, intersection, iou
from komatrain.inference.pipeline import Pipeline
from komatrain.inference.views import Found
from komatrain.pages import Page
from komatrain.parallel import threaded_map

SECTION, OVERLAP = 24, 2
"""The most widths of the strip in a section, and how many two sections share."""
Damaged = dict[int, UserError]
"""Why some slices can't be used, by their numbers."""


class Memory(Protocol):
    """Keeps what was found in sections, across an interruption."""

    def recall(self, section: Strip) -> Found | None: ...

    def remember(self, section: Strip, found: Found) -> None: ...


def sections_of(strip: Strip) -> list[Strip]:
    shared = OVERLAP * strip.width
    count = max(1, math.ceil((strip.height - shared) / (SECTION * strip.width - shared)))
    starts = [(strip.height - shared) * number // count for number in range(count + 1)]
    return [strip.part(starts[number], starts[number + 1] + shared) for number in range(count)]


def _rows(found: Scored) -> Array:
    return np.column_stack([found.boxes, found.scores])


def _across_seam(above: Array, below: Array, band: Array) -> tuple[Array, Array]:
    """The boxes that are settled, and those that go on. Both sections saw the `band`. Rows are a box and its score.

    Each section has the say on its own side of a line in the band, which is drawn where it crosses fewest boxes.
    """
    both = np.vstack([above, below])
    lines = band[1] + (band[3] - band[1]) * np.linspace(0.25, 0.75, 65)
    line = lines[((both[:, 1] < lines[:, None]) & (lines[:, None] < both[:, 3])).sum(axis=1).argmin()]
    above, below = above[above[:, 1] < line], below[below[:, 3] > line]
    agreement = iou(intersection(above[:, :4], band)[:, None], intersection(below[:, :4], band))
    pairs = greedy_pairs(np.where(agreement > 0.3, agreement, 0))
    for upper, lower in pairs:
        below[lower, :2] = np.minimum(above[upper, :2], below[lower, :2])
        below[lower, 2:] = np.maximum(above[upper, 2:], below[lower, 2:])
    return np.delete(above, [upper for upper, _ in pairs], axis=0), below


def _merged(sections: Sequence[Strip], found: Sequence[Scored]) -> Scored:
    settled, going_on = [], _rows(found[0])
    for before, section, own in zip(sections, sections[1:], found[1:], strict=False):
        done, going_on = _across_seam(
            going_on, _rows(own), intersection(np.array(before.bounds), np.array(section.bounds))
        )
        settled.append(done)
    rows = np.vstack([*settled, going_on])
    return Scored(rows[:, :4], rows[:, 4])


def _damaged(section: Strip) -> Damaged:
    damaged = {}
    for page in section.slices:
        try:
            check_size(address_of(page), *page.size)
            load_image(address_of(page), 1 / 8)
        except UserError as error:
            damaged[page.page] = error
    return damaged


def _finished(strip: Strip, sections: Sequence[Strip], found: Sequence[Found], pipeline: Pipeline) -> Strip:
    whole = {label: _merged(sections, [own[label] for own in found]) for label in pipeline.labels}
    done = pipeline.ordered(pipeline.with_found(strip, whole))
    slices = tuple(pipeline.marked(page, page) for page in strip.slices)
    return replace(strip, regions=done.regions, slices=slices)


def _predicted(slices: Iterable[Page], pipeline: Pipeline, memory: Memory | None) -> Iterator[Strip | UserError]:
    def look(section: Strip) -> tuple[Found, Damaged, UserError | None]:
        try:
            known = memory.recall(section) if memory else None
            return pipeline.found_on(section) if known is None else known, {}, None
        except UserError as error:
            return {}, _damaged(section), error

    strips = [joined(run) for run in runs(slices)]
    plans = [sections_of(strip) for strip in strips]
    with closing(threaded_map(look, chain.from_iterable(plans))) as looks:  # type: ignore[type-var]
        for strip, sections in zip(strips, plans, strict=True):
            found, errors, damaged = [], [], Damaged()
            for section, (own, own_damaged, error) in zip(sections, islice(looks, len(sections)), strict=True):
                found.append(own)
                damaged |= own_damaged
                if error:
                    errors.append(error)
                elif memory:
                    memory.remember(section, own)
            if damaged:
                yield from damaged.values()
                yield from _predicted([page for page in strip.slices if page.page not in damaged], pipeline, memory)
                continue
            try:
                yield errors[0] if errors else _finished(strip, sections, found, pipeline)
            except UserError as error:
                yield error


def _after(strip: Strip, before: Counter[str]) -> Strip:
    regions = [
        replace(
            region,
            order=None if region.order is None else region.order + before[region.label],
            panel=None if region.panel is None else region.panel + before["panel"],
        )
        for region in strip.regions
    ]
    return replace(strip, regions=tuple(regions))


def predicted_strips(
    slices: Iterable[Page], pipeline: Pipeline, memory: Memory | None = None
) -> Iterator[Strip | UserError]:
    """Each strip with its regions, and the error of each slice that can't be read.

    Such a slice parts its strip in two, and the reading order runs on from one to the other.
    """
    counts: dict[str, Counter[str]] = {}
    for strip in _predicted(slices, pipeline, memory):
        if isinstance(strip, Strip) and pipeline.orders:
            before = counts.setdefault(strip.book, Counter())
            yield _after(strip, before)
            before.update(region.label for region in strip.regions)
        else:
            yield strip


def slices_with_pieces(pages: Iterable[Page], pipeline: Pipeline, unreadable: OnUnreadable) -> list[Page]:
    """A page for each slice, for a labelling tool: a region is found whole, and has a piece on each of its slices."""
    result = []
    for strip in predicted_strips(map(as_slice, pages), pipeline):
        if isinstance(strip, UserError):
            unreadable(strip)
        else:
            result += in_pieces(sliced(strip))
    return result
