"""Layouts without pictures, for the ranker."""

from collections.abc import Iterator, Sequence
from random import Random

from komatrain.datasets.generated.layouts import KINDS, Spacing, make_layout
from komatrain.geometry import as_box
from komatrain.pages import DIRECTIONS, Page, Region

_WEIGHTS = {"tiers": 42, "grid": 20, "dense": 10, "splash": 4, "sidebar": 8, "columns": 4, "spread": 10, "strip": 2}


def layout_pages(count: int, seed: int, kinds: Sequence[str] = KINDS) -> Iterator[Page]:
    for number in range(count):
        rng = Random(f"layout {seed} {number}")
        kind = rng.choices(kinds, [_WEIGHTS[kind] for kind in kinds])[0]
        direction = "rtl" if kind == "columns" else rng.choice(DIRECTIONS)
        width = 1660 if kind == "spread" else 830
        height = 6000 if kind == "strip" else round(830 * rng.uniform(1.3, 1.56))
        boxes = make_layout(rng, kind, width, height, direction, Spacing.random(rng, direction)).boxes
        regions = tuple(Region("panel", as_box(box), order) for order, box in enumerate(boxes))
        yield Page(
            book=kind,
            page=number,
            image=None,
            width=width,
            height=height,
            direction=direction,
            annotated=("panel",),
            regions=regions,
        )
