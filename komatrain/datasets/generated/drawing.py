"""One whole generated page, and the labels of all that is on it."""

from random import Random

import numpy as np

from komatrain.datasets.generated.canvas import PageCanvas
from komatrain.datasets.generated.layouts import Layout, make_layout, painting_order, random_kind, with_bulges
from komatrain.datasets.generated.look import STYLES, Look
from komatrain.geometry import Array, area, as_box, as_boxes, overlap
from komatrain.labels import BUILT_IN
from komatrain.pages import Page, Region, clipped

DRAWING_VERSION = 5
"""Part of the cache key of generated pages: raise it when they change."""


def _prose_panels(rng: Random, layout: Layout, held: Array) -> set[int]:
    """Now and then a plain panel, most often a large one, has paragraphs in place of a picture."""
    shares = area(layout.boxes) / (layout.width * layout.height)
    plain = [n for n, panel in enumerate(layout.panels) if len(panel) == 4 and held[:, n].sum() == held[n].sum() == 1]
    return {n for n in plain if rng.random() < 0.012 + 0.1 * shares[n]}


def draw_page(
    rng: Random, look: Look, page_height: int, kind: str | None = None, length: float = 5
) -> tuple[Page, Array]:
    """A page without a book or an image yet, and its pixels. A strip is `length` times as tall as it is wide."""
    kind = kind or ("strip" if look.style == "webtoon" else random_kind(rng, look.direction))
    width = round(page_height / look.aspect) * (2 if kind == "spread" else 1)
    height = round(width * length) if kind == "strip" else page_height
    layout = make_layout(rng, kind, width, height, look.direction, look.spacing)
    layout = with_bulges(rng, layout, look.spacing.fancy * 0.7 * (kind != "strip"))
    boxes, canvas = layout.boxes, PageCanvas(rng, look, width, height, page_height)
    held = overlap(boxes[:, None], boxes) > 0.9 * area(boxes)[:, None]
    prose = set() if kind == "strip" or look.hand.japanese else _prose_panels(rng, layout, held)
    for index in painting_order(layout):
        canvas.panel(layout.panels[index], held[index].sum() > 1 or index in layout.on_top, blank=index in prose)
    for index, box in enumerate(boxes):
        if index in prose:
            canvas.prose(box, index)
            continue
        if rng.random() < 0.04:
            canvas.break_out(box)
        for _ in range(2):
            if rng.random() < (0.17 if look.style == "manga" else 0.04):
                canvas.sound(box)
        roominess = min(2.0, float(area(box)) / page_height**2 * 10) ** 0.5
        for _ in range(round(rng.choice([0, 2, 2, 3, 3, 4]) * max(0.7, roominess))):
            spill = page_height * 0.12 * (kind == "strip" and rng.random() < 0.5)
            frame = layout.panels[index] if held[:, index].sum() == 1 and rng.random() < look.framed_balloons else None
            canvas.speech(box + (0, -spill, 0, spill), index, frame)
    texts, start = as_boxes(as_box(box) for box, _ in canvas.texts), -1 if look.direction == "rtl" else 1
    down_and_along = texts[:, 1] + start * texts[:, 1 - start]
    text_order = np.lexsort((down_and_along, [panel for _, panel in canvas.texts]))
    regions = [
        *(Region("panel", as_box(box), order) for order, box in enumerate(boxes)),
        *(Region("text", as_box(texts[i]), order, panel=canvas.texts[i][1]) for order, i in enumerate(text_order)),
        *(Region("sfx", as_box(box)) for box in canvas.sounds),
    ]
    page = Page(
        book="",
        page=0,
        image=None,
        width=width,
        height=height,
        direction=look.direction,
        annotated=tuple(BUILT_IN),
        regions=tuple(regions),
    )
    return clipped(page), canvas.printed()


def draw_any_page(seed: int, page_height: int) -> tuple[Page, Array]:
    """A page of a book of its own, for variety in training."""
    rng = Random(f"any page {seed}")
    return draw_page(rng, Look.random(rng, rng.choices(STYLES, (52, 40, 8))[0]), page_height, length=3)
