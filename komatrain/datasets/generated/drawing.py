"""One whole generated page, and the labels of all that is on it."""

from dataclasses import dataclass
from random import Random

import numpy as np

from komatrain.datasets.generated.canvas import PageCanvas
from komatrain.datasets.generated.flourishes import with_flourishes
from komatrain.datasets.generated.layouts import Layout, make_layout, painting_order, random_kind
from komatrain.datasets.generated.look import STYLES, Look
from komatrain.datasets.generated.speech import Letterer, Placed
from komatrain.datasets.generated.strokes import log_uniform
from komatrain.geometry import Array, area, as_box, overlap
from komatrain.labels import BUILT_IN
from komatrain.pages import Page, Region

DRAWING_VERSION = 10
"""Part of the cache key of generated pages: raise it when they change."""


@dataclass(frozen=True)
class DrawnPage:
    page: Page
    """It has no book or image yet."""
    pixels: Array
    type_sizes: Array
    """Of each region, in pixels. A panel's is 0."""


def _prose_panels(rng: Random, layout: Layout) -> set[int]:
    """Now and then a plain panel, most often a large one, has paragraphs in place of a picture."""
    shares = area(layout.boxes) / (layout.width * layout.height)
    apart = (overlap(layout.boxes[:, None], layout.boxes) > 0).sum(axis=1) == 1
    plain = [n for n, panel in enumerate(layout.panels) if len(panel) == 4 and apart[n]]
    return {n for n in plain if rng.random() < 0.006 + 0.06 * shares[n]}


def _unframed_panels(rng: Random, look: Look, layout: Layout, held: Array) -> set[int]:
    """In a book of framed panels, one without a frame lies between others that have one, or it would have no edge."""
    if look.borderless >= 0.5:
        return {n for n in range(len(held)) if rng.random() < look.borderless}
    unframed: set[int] = set()
    for n, box in enumerate(layout.boxes):
        near = np.flatnonzero(overlap(layout.boxes, box + 0.05 * layout.width * np.array([-1, -1, 1, 1])))
        may_go_bare = held[n].sum() == 1 and n not in layout.on_top and unframed.isdisjoint(near.tolist())
        if may_go_bare and rng.random() < look.borderless:
            unframed.add(n)
    return unframed


def _letter_panel(letterer: Letterer, layout: Layout, index: int, has_insets: bool) -> None:
    rng, look, box = letterer.rng, letterer.look, layout.boxes[index]
    manga = look.style == "manga"
    upright = len(layout.panels[index]) == 4 and len(np.unique(layout.panels[index].round(), axis=None)) <= 4
    if upright and not has_insets:
        if rng.random() < 0.02:
            letterer.messages(box, index)
        elif look.style == "western" and rng.random() < look.captions * 0.6:
            letterer.banner(box, index)
    for _ in range(2):
        if rng.random() < (0.25 if manga else 0.14):
            letterer.sound(box, index)
    roominess = min(2.0, float(area(box)) / letterer.page_height**2 * 10) ** 0.5
    for _ in range(round(rng.choice([0, 1, 2, 2, 3, 3, 4]) * max(0.7, roominess) * look.talkativeness)):
        if rng.random() < (0.13 if manga else 0.1):
            letterer.bare(box, index, loudness=log_uniform(rng, 1.2, 2.5) if rng.random() < 0.25 else None)
        elif look.style == "webtoon":
            letterer.balloon(box + rng.choice([0, 0.12]) * letterer.page_height * np.array([0, -1, 0, 1]), index, None)
        else:
            framed = not has_insets and rng.random() < look.framed_balloons
            letterer.balloon(box, index, layout.panels[index] if framed else None)


def _letter_gaps(letterer: Letterer, layout: Layout) -> None:
    """Between a strip's panels, or over a page's first ones: captions, balloons, and very large lettering."""
    rng, boxes = letterer.rng, layout.boxes
    is_strip = letterer.look.style == "webtoon"
    tops = [0, *boxes[:, 3]] if is_strip else [0]
    feet = [*boxes[:, 1], layout.height] if is_strip else [boxes[:, 1].min()]
    for index, (top, foot) in enumerate(zip(tops, feet, strict=True)):
        gap = np.array([0, top, layout.width, foot])
        panel = min(index, len(boxes) - 1)
        if not is_strip and rng.random() < 0.75:
            continue
        for _ in range(rng.choice([0, 1, 2])):
            letterer.bare(gap, panel, loudness=log_uniform(rng, 1.2, 4))
        for _ in range(rng.choice([0, 1, 2, 3])):
            if is_strip and rng.random() < 0.5:
                letterer.balloon(gap, panel, None)
            else:
                letterer.bare(gap, panel)


def _in_reading_order(texts: list[Placed], look: Look) -> list[Placed]:
    if look.style == "webtoon":
        return sorted(texts, key=lambda text: text.box[1])
    if look.direction == "rtl":
        return sorted(texts, key=lambda text: (text.panel, text.box[1] - text.box[2]))
    return sorted(texts, key=lambda text: (text.panel, text.box[1] + text.box[0]))


def _draw(rng: Random, look: Look, page_height: int, kind: str | None, length: float) -> DrawnPage:
    kind = kind or ("strip" if look.style == "webtoon" else random_kind(rng, look.direction))
    width = round(page_height / look.aspect) * (2 if kind == "spread" else 1)
    height = round(width * length) if kind == "strip" else page_height
    layout = make_layout(rng, kind, width, height, look.direction, look.spacing)
    if kind not in ("strip", "columns"):
        layout = with_flourishes(rng, layout, look.spacing)
    boxes = layout.boxes
    canvas = PageCanvas(rng, look, width, height, page_height)
    held = overlap(boxes[:, None], boxes) > 0.9 * area(boxes)[:, None]
    prose = set() if kind == "strip" or look.hand.vertical else _prose_panels(rng, layout)
    unframed = _unframed_panels(rng, look, layout, held)
    for index in painting_order(layout):
        inset = held[index].sum() > 1 or index in layout.on_top
        canvas.panel(layout.panels[index], inset, blank=index in prose, unframed=index in unframed)
    for index, box in enumerate(boxes):
        if not prose and rng.random() < (0.25 if index in unframed and look.borderless < 0.5 else 0.05):
            canvas.break_out(box)
    letterer = Letterer(rng, look, canvas.pixels, page_height)
    for index in prose:
        letterer.prose(boxes[index], index)
    for index in sorted(set(range(len(boxes))) - prose):
        _letter_panel(letterer, layout, index, has_insets=held[:, index].sum() > 1)
    if len(boxes):
        _letter_gaps(letterer, layout)
    # Lettering goes on last, so that no later balloon hides it.
    texts = _in_reading_order(letterer.texts, look)
    for text in texts:
        text.print_on(canvas.pixels)
    regions = [
        *(Region("panel", as_box(box), order) for order, box in enumerate(boxes)),
        *(Region("text", as_box(text.box), order, panel=text.panel) for order, text in enumerate(texts)),
        *(Region("sfx", as_box(sound.box)) for sound in letterer.sounds),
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
    type_sizes = [0.0] * len(boxes) + [placed.block.size for placed in (*texts, *letterer.sounds)]
    return DrawnPage(page, canvas.printed(), np.array(type_sizes))


def draw_page(
    rng: Random, look: Look, page_height: int, kind: str | None = None, length: float = 5
) -> tuple[Page, Array]:
    """A page without a book or an image yet, and its pixels. A strip is `length` times as tall as it is wide."""
    drawn = _draw(rng, look, page_height, kind, length)
    return drawn.page, drawn.pixels


def draw_any_page(seed: int, page_height: int) -> DrawnPage:
    """A page of a book of its own, for variety in training."""
    rng = Random(f"any page {seed}")
    return _draw(rng, Look.random(rng, rng.choices(STYLES, (44, 42, 14))[0]), page_height, None, length=3)
