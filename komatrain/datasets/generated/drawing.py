"""One whole generated page: its panels, art and lettering, and the labels of all of them."""

from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

from komatrain.datasets.generated import balloons
from komatrain.datasets.generated.art import BLACK, WHITE, Colour, Painter, Palette, fill, flat, stroke
from komatrain.datasets.generated.layouts import Spacing, bounds, make_layout, painting_order, random_kind
from komatrain.datasets.generated.lettering import Hand
from komatrain.datasets.images import single_channel_if_grey
from komatrain.geometry import Array, area, as_box, as_boxes, overlap
from komatrain.pages import LABELS, Direction, Page, Region, clipped

STYLES = ("manga", "western", "webtoon")
DRAWING_VERSION = 4
"""Part of the cache key of generated pages: raise it when they change."""


@dataclass(frozen=True)
class Look:
    """What all the pages of one book share."""

    style: str
    direction: Direction
    aspect: float
    spacing: Spacing
    palette: Palette
    hand: Hand
    paper: Colour
    border: float
    borderless: float
    captions: float
    caption_paper: Colour
    slack: float
    label_margin: float
    """How loosely text is boxed, in type sizes. People differ, and a starter model's padding must allow for it."""

    @classmethod
    def random(cls, rng: Random, style: str) -> "Look":
        manga = style == "manga"
        direction: Direction = "rtl" if manga else "ltr"
        palette = Palette(rng, colour=rng.random() < (0.08 if manga else 0.88))
        aged = rng.random() < (0.55 if style == "western" else 0.12)
        yellowed = (rng.randint(230, 255), rng.randint(215, 240), rng.randint(165, 225))
        return cls(
            style=style,
            direction=direction,
            aspect=rng.uniform(1.38, 1.46) if manga else rng.uniform(1.3, 1.56),
            spacing=Spacing.random(rng, direction),
            palette=palette,
            hand=Hand.random(rng, japanese=rng.random() < {"manga": 0.88, "western": 0, "webtoon": 0.15}[style]),
            paper=yellowed if aged else WHITE,
            border=rng.uniform(0.8, 3.6 if manga else 2.8),
            borderless=rng.choice([0, 0.03, 0.1, 0.6 if style == "webtoon" else 0.1]),
            captions=rng.choice([0.03, 0.12] if manga else [0.1, 0.25, 0.55]),
            caption_paper=rng.choice([WHITE, (250, 225, 90), (235, 170, 45), palette.tint(rng, 0.4, 0.95)])
            if palette.colour
            else WHITE,
            slack=rng.uniform(0.4, 1.3) if manga else rng.uniform(0.1, 0.6),
            label_margin=rng.uniform(0.1, 0.55),
        )


class _Sheet:
    def __init__(self, rng: Random, look: Look, width: int, height: int, page_height: float) -> None:
        self.rng, self.look, self.page_height = rng, look, page_height
        self.pen = page_height / 1000
        self.dark = rng.random() < 0.05
        self.canvas = flat(height, width, (12, 12, 12) if self.dark else WHITE)
        self.limits = np.array([0, 0, width, height])
        self.taken: list[Array] = []
        self.texts: list[tuple[Array, int]] = []
        self.sounds: list[Array] = []
        self.prints: list[tuple[Array, int, int, Colour, Colour | None, int]] = []

    def panel(self, corners: Array, inset: bool) -> None:
        rng, look = self.rng, self.look
        x0, y0 = np.maximum(corners.min(axis=0), 0).astype(int)
        x1, y1 = np.minimum(corners.max(axis=0) + 1, self.limits[2:]).astype(int)
        if x1 - x0 < 4 or y1 - y0 < 4:
            return
        borderless = not inset and rng.random() < look.borderless * (look.spacing.column_gutter > 0.006)
        if inset and rng.random() < 0.75:
            gutter = 2 * look.spacing.column_gutter * self.limits[2] + self.pen * look.border
            stroke(self.canvas, corners, WHITE, gutter, closed=True)
        painter = Painter(rng, look.palette, x1 - x0, y1 - y0, self.pen)
        on_bare_paper = borderless and look.style != "webtoon" and rng.random() < 0.5
        if on_bare_paper:
            painter.canvas[:], painter.ink = 255, BLACK
        mask = np.zeros((y1 - y0, x1 - x0), dtype=np.uint8)
        fill(mask, corners - (x0, y0), (255,))
        cv2.copyTo(painter.paint(plain=on_bare_paper), mask, self.canvas[y0:y1, x0:x1])
        if not borderless:
            ink = WHITE if self.dark and rng.random() < 0.4 else (rng.randint(0, 30),) * 3
            stroke(self.canvas, corners, ink, self.pen * look.border, closed=True)

    def break_out(self, box: Array) -> None:
        """A figure that stands over the panel's border."""
        painter = Painter(self.rng, self.look.palette, 1, 1, self.pen)
        painter.canvas, painter.ink = self.canvas, BLACK
        radius = min(box[3] - box[1], 0.3 * self.page_height) * self.rng.uniform(0.08, 0.13)
        painter.figure(
            self.rng.uniform(box[0], box[2]), self.rng.choice([box[1] + radius * 0.5, box[3] - radius * 8]), radius
        )

    def _free(self, box: Array, margin: float) -> bool:
        roomy = box + np.array([-1, -1, 1, 1]) * margin
        on_page = (box[:2] >= 2).all() and (box[2:] <= self.limits[2:] - 2).all()
        return bool(on_page and not (self.taken and overlap(np.array(self.taken), roomy).any()))

    def _place(self, mask: Array, panel: Array, edge: float, margin: float) -> Array | None:
        """Somewhere in the panel, more often against a side or the top."""
        size = np.array(mask.shape[::-1])
        room = panel[2:] - panel[:2] - size - 2 * edge
        for _ in range(6 * bool((room > -edge).all())):
            where = [self.rng.choice([0, 1, self.rng.random()]), self.rng.choice([0, 0, 1, *(self.rng.random(),) * 2])]
            corner = (panel[:2] + edge + room * where).round()
            if self._free(box := np.concatenate([corner, corner + size]), margin):
                return box
        return None

    def _beside(self, first: Array, mask: Array, gap: float) -> Array:
        """Where the second half of a joined balloon goes."""
        height, width = mask.shape
        if self.look.hand.japanese:
            corner = np.array([first[0] - width - gap, first[1] + (first[3] - first[1]) * self.rng.uniform(0.1, 0.9)])
        else:
            corner = np.array([first[0] + (first[2] - first[0]) * self.rng.uniform(-0.4, 0.7), first[3] + gap])
        return np.concatenate([corner.round(), corner.round() + (width, height)])

    def speech(self, panel: Array, index: int) -> None:
        rng, look = self.rng, self.look
        shape = "caption" if rng.random() < look.captions else rng.choices(balloons.SHAPES, balloons.SHAPE_WEIGHTS)[0]
        on_art = rng.random() < (0.13 if look.style == "manga" else 0.04)
        mask, size = look.hand.block(rng, self.page_height, shape == "caption")
        slack = size * look.slack * rng.uniform(0.7, 1.4)
        box = self._place(mask, panel, slack * rng.choice([-0.5, 1, 1, 2, 3]) + size * 0.6, slack + size * 0.5)
        if box is None:
            return
        blocks = [(mask, box)]
        if rng.random() < 0.25:
            second, _ = look.hand.block(rng, self.page_height, shape == "caption")
            beside = self._beside(box, second, size * rng.uniform(1.0, 2.4))
            if self._free(beside, slack + size * 0.5) and overlap(beside, panel) > 0.7 * area(beside):
                blocks.append((second, beside))
        outlines = [balloons.outline(rng, shape, own, slack) for _, own in blocks]
        around = np.array([bounds(line) for line in outlines])
        if (overlap(around, panel) < rng.choice([0.7, 0.9, 0.9]) * area(around)).any():  # it would hide the gutter
            return
        reversed_out = rng.random() < (0.35 if on_art else 0.04)
        paper, ink = ((15, 15, 15), WHITE) if reversed_out else (WHITE, (rng.randint(0, 40),) * 3)
        if not on_art:
            fill_colour = look.caption_paper if shape == "caption" and not reversed_out else paper
            tails = [balloons.tail(rng, outlines[0], size * 1.6)] if shape != "caption" and rng.random() < 0.65 else []
            edge = ink if rng.random() < 0.95 else None
            balloons.draw_balloon(self.canvas, outlines + tails, fill_colour, edge, self.pen * rng.uniform(0.9, 2.4))
        self.taken += [(bounds(line) + own) / 2 for line, (_, own) in zip(outlines, blocks, strict=True)]
        for letters, own in blocks:
            reach = max(1, round(size * rng.uniform(0.08, 0.22)))
            self.prints.append((letters, int(own[0]), int(own[1]), ink, paper if on_art else None, reach))
            margins = [look.label_margin + rng.expovariate(8 if len(blocks) > 1 else 3.5) for _ in range(4)]
            self.texts.append((own + np.array([-1, -1, 1, 1]) * size * margins, index))

    def sound(self, panel: Array) -> None:
        mask = self.look.hand.sound_effect(self.rng, self.page_height)
        if (box := self._place(mask, panel, 0, 0)) is not None:
            bright = self.look.palette.tint(self.rng, 0.9, 1)
            ink, halo = self.rng.choice([(BLACK, WHITE), (BLACK, WHITE), (bright, BLACK)])
            balloons.print_ink(self.canvas, mask, int(box[0]), int(box[1]), ink, halo, max(1, round(self.pen * 2.5)))
            self.taken.append(box)
            self.sounds.append(box)

    def printed(self) -> Array:
        """Lettering goes on last, so that no later balloon hides it. Then the paper and the scan have their say."""
        rng, canvas = self.rng, self.canvas
        for arguments in self.prints:
            balloons.print_ink(canvas, *arguments)
        if rng.random() < 0.3:
            number = self.look.hand.page_number(rng, self.page_height)
            x = int(self.limits[2] * rng.choice([0.06, 0.5, 0.92]))
            balloons.print_ink(canvas, number, x, int(self.limits[3] - self.page_height * 0.022), BLACK)
        if self.look.paper != WHITE:
            black = rng.randint(0, 45)
            ramp = np.linspace((black,) * 3, self.look.paper, 256).astype(np.uint8)[:, None]
            canvas = cv2.LUT(cv2.GaussianBlur(canvas, (3, 3), rng.uniform(0.3, 0.7)), ramp)
        return single_channel_if_grey(canvas)


def draw_page(
    rng: Random, look: Look, page_height: int, kind: str | None = None, length: float = 5
) -> tuple[Page, Array]:
    """A page without a book or an image yet, and its pixels. A strip is `length` times as tall as it is wide."""
    kind = kind or ("strip" if look.style == "webtoon" else random_kind(rng, look.direction))
    width = round(page_height / look.aspect) * (2 if kind == "spread" else 1)
    height = round(width * length) if kind == "strip" else page_height
    layout = make_layout(rng, kind, width, height, look.direction, look.spacing)
    boxes, sheet = layout.boxes, _Sheet(rng, look, width, height, page_height)
    held = overlap(boxes[:, None], boxes) > 0.9 * area(boxes)[:, None]
    for index in painting_order(layout):
        sheet.panel(layout.panels[index], inset=held[index].sum() > 1 or index in layout.on_top)
    for index, box in enumerate(boxes):
        if rng.random() < 0.025:
            sheet.break_out(box)
        if rng.random() < (0.3 if look.style == "manga" else 0.08):
            sheet.sound(box)
        roominess = min(2.0, float(area(box)) / page_height**2 * 10) ** 0.5
        for _ in range(round(rng.choice([0, 2, 2, 3, 3, 4]) * max(0.7, roominess))):
            spill = page_height * 0.12 * (kind == "strip" and rng.random() < 0.5)
            sheet.speech(box + (0, -spill, 0, spill), index)
    texts, start = as_boxes(as_box(box) for box, _ in sheet.texts), -1 if look.direction == "rtl" else 1
    down_and_along = texts[:, 1] + start * texts[:, 1 - start]
    text_order = np.lexsort((down_and_along, [panel for _, panel in sheet.texts]))
    regions = [
        *(Region("panel", as_box(box), order) for order, box in enumerate(boxes)),
        *(Region("text", as_box(texts[i]), order, panel=sheet.texts[i][1]) for order, i in enumerate(text_order)),
        *(Region("sfx", as_box(box)) for box in sheet.sounds),
    ]
    page = Page(
        book="",
        page=0,
        image=None,
        width=width,
        height=height,
        direction=look.direction,
        annotated=LABELS,
        regions=tuple(regions),
    )
    return clipped(page), sheet.printed()


def draw_any_page(seed: int, page_height: int) -> tuple[Page, Array]:
    """A page of a book of its own, for variety in training."""
    rng = Random(f"any page {seed}")
    return draw_page(rng, Look.random(rng, rng.choices(STYLES, (52, 40, 8))[0]), page_height, length=3)
