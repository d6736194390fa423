"""A corpus lists slices. What trains and is scored is their strip, in sections short enough to hold in memory."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise

import numpy as np
import xxhash
from msgspec.structs import replace

from komatrain.datasets.io.slices import Strip, runs
from komatrain.datasets.slicing import THINNEST_PIECE, joined
from komatrain.datasets.spreads import renumbered
from komatrain.geometry import Array, boxes_of, centre
from komatrain.pages import Content, Page, clipped_region

USUAL, LONGEST, SHORTEST = 12, 36, 3
"""In widths of the strip. A section ends at the first cut past the usual length that no label crosses."""


def _limits(strip: Strip, boxes: Array, first: int, stop: int) -> list[int]:
    """The slices, from `first` up to `stop`, at which sections start and end."""
    limits = [first]
    for index in range(first + 1, stop):
        cut = strip.cuts[index]
        length = (cut - strip.cuts[limits[-1]]) / strip.width
        if length >= USUAL and strip.cuts[stop] - cut >= SHORTEST * strip.width:
            is_crossed = ((boxes[:, 1] < cut) & (cut < boxes[:, 3])).any()
            if length >= LONGEST or not is_crossed:
                limits.append(index)
    return [*limits, stop]


def _content(slices: Sequence[Page]) -> Content | None:
    contents = [page.content for page in slices if page.content]
    if len(contents) < len(slices):
        return None
    digest = xxhash.xxh3_64_hexdigest(" ".join(content.digest for content in contents).encode())
    return Content(
        contents[0].file_size, digest, next((content.sketch for content in contents if content.sketch), None)
    )


def _section(strip: Strip, boxes: Array, first: int, stop: int) -> Strip:
    top, bottom = strip.cuts[first], strip.cuts[stop]
    section, page = strip.part(top, bottom), strip.slices[first]
    reaches = (boxes[:, 3] > top + THINNEST_PIECE) & (boxes[:, 1] < bottom - THINNEST_PIECE)
    return replace(
        section,
        regions=renumbered([clipped_region(strip.regions[n], section.bounds) for n in np.flatnonzero(reaches)]),
        annotated=page.annotated,
        machine_made=page.machine_made,
        style=page.style,
        content=_content(section.slices),
    )


def as_sections(pages: Sequence[Page], splits: Sequence[str | None]) -> Iterator[tuple[Page, str | None]]:
    """Each with its split. The slices of a section share that, and what is known of them. Other pages stay."""
    remaining = iter(splits)
    for run in runs(pages):
        kinds = [(next(remaining), set(page.annotated), page.machine_made, page.style) for page in run]
        if not run[0].is_slice:
            yield run[0], kinds[0][0]
            continue
        strip = joined(run)
        boxes = boxes_of(strip.regions)
        for (split, *_), group in groupby(range(len(run)), kinds.__getitem__):
            indices = list(group)
            for first, stop in pairwise(_limits(strip, boxes, indices[0], indices[-1] + 1)):
                yield _section(strip, boxes, first, stop), split


def on_sections(lines: Mapping[str, Page], pages: Sequence[Page], sections: Sequence[Page]) -> dict[str, Page]:
    """Predictions for a corpus's `pages`, by name, moved to its `sections`: each to the one that holds its centre."""
    by_name = {section.name: section for section in sections if isinstance(section, Strip)}
    result = {page.name: lines[page.name] for page in pages if page.name in lines and not page.is_slice}
    for run in (run for run in runs(pages) if run[0].is_slice):
        regions = joined([lines.get(page.name) or replace(page, regions=()) for page in run]).regions
        rows = centre(boxes_of(regions))[:, 1]
        for section in (by_name[page.name] for page in run if page.name in by_name):
            if own := [lines[page.name] for page in section.slices if page.name in lines]:
                held = np.flatnonzero((section.bounds[1] <= rows) & (rows < section.bounds[3]))
                inside = renumbered([clipped_region(regions[n], section.bounds) for n in held])
                result[section.name] = replace(section, regions=inside, annotated=own[0].annotated)
    return result
