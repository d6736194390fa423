"""A page being drawn: panels, balloons and sound effects go on one by one, and it keeps their boxes."""

from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

import cv2
import numpy as np

from komatrain.datasets.generated import balloons
from komatrain.datasets.generated.art import Painter
from komatrain.datasets.generated.layouts import bounds, rectangle
from komatrain.datasets.generated.look import Look
from komatrain.datasets.generated.strokes import BLACK, WHITE, Colour, flat, stencil, stroke
from komatrain.datasets.io.images import single_channel_if_grey
from komatrain.geometry import Array, area, overlap

_OUTWARDS = np.array([-1, -1, 1, 1])


def _holds(outline: Array, box: Array, margin: float) -> bool:
    shape = outline.astype(np.float32)
    return all(cv2.pointPolygonTest(shape, (float(x), float(y)), True) > margin for x, y in rectangle(*box))


def _shade_an_edge(rng: Random, canvas: Array) -> None:
    """The binding's shadow, or the scanner's lid beside the paper."""
    side = np.rot90(canvas, rng.choice([0, 0, 2, 2, 1, 3]))
    edge = side[:, : max(2, round(min(canvas.shape[:2]) * rng.uniform(0.005, 0.04)))]
    edge[:] = edge * np.linspace(rng.uniform(0.1, 0.8), rng.choice([0.7, 1]), edge.shape[1])[:, None]


class PageCanvas:
    def __init__(self, rng: Random, look: Look, width: int, height: int, page_height: float) -> None:
        self.rng, self.look, self.page_height = rng, look, page_height
        self.pen = page_height / 1000
        self.dark = rng.random() < 0.05
        self.pixels = flat(height, width, (12, 12, 12) if self.dark else WHITE)
        self.limits = np.array([0, 0, width, height])
        self.taken: list[Array] = []
        self.texts: list[tuple[Array, int]] = []
        self.sounds: list[Array] = []
        self.prints: list[tuple[Array, int, int, Colour, Colour | None, int]] = []

    def panel(self, corners: Array, inset: bool, blank: bool) -> None:
        rng, look = self.rng, self.look
        x0, y0 = np.maximum(corners.min(axis=0), 0).astype(int)
        x1, y1 = np.minimum(corners.max(axis=0) + 1, self.limits[2:]).astype(int)
        if x1 - x0 < 4 or y1 - y0 < 4:
            return
        borderless = not inset and rng.random() < look.borderless * (look.spacing.column_gutter > 0.006)
        if inset and rng.random() < 0.75:
            gutter = 2 * look.spacing.column_gutter * self.limits[2] + self.pen * look.border
            stroke(self.pixels, corners, WHITE, gutter, closed=True)
        painter = Painter(rng, look.palette, x1 - x0, y1 - y0, self.pen)
        on_bare_paper = borderless and look.style != "webtoon" and rng.random() < 0.5
        if on_bare_paper:
            painter.canvas[:], painter.ink = 255, BLACK
        picture = flat(y1 - y0, x1 - x0, WHITE) if blank else painter.paint(plain=on_bare_paper)
        cv2.copyTo(picture, stencil(y1 - y0, x1 - x0, corners - (x0, y0)), self.pixels[y0:y1, x0:x1])
        if not borderless:
            ink = WHITE if self.dark and rng.random() < 0.4 else (rng.randint(0, 30),) * 3
            stroke(self.pixels, corners, ink, self.pen * look.border, closed=True)

    def break_out(self, box: Array) -> None:
        """A figure that stands over the panel's border."""
        painter = Painter(self.rng, self.look.palette, self.limits[2], self.limits[3], self.pen)
        painter.canvas, painter.ink = self.pixels, BLACK
        radius = min(box[3] - box[1], 0.3 * self.page_height) * self.rng.uniform(0.08, 0.13)
        painter.figure(
            self.rng.uniform(box[0], box[2]), self.rng.choice([box[1] + radius * 0.5, box[3] - radius * 8]), radius
        )

    def _free(self, box: Array, margin: float) -> bool:
        roomy = box + _OUTWARDS * margin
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

    def speech(self, panel: Array, index: int, frame: Array | None) -> None:
        """A balloon or caption. With a `frame`, it is drawn only inside that outline."""
        rng, look = self.rng, self.look
        shape = "caption" if rng.random() < look.captions else rng.choices(balloons.SHAPES, balloons.SHAPE_WEIGHTS)[0]
        on_art = rng.random() < (0.13 if look.style == "manga" else 0.04)
        mask, size = look.hand.block(rng, self.page_height, shape == "caption")
        slack = size * look.slack * rng.uniform(0.7, 1.4)
        box = self._place(mask, panel, slack * rng.choice([-0.5, 1, 1, 2, 3]) + size * 0.6, slack + size * 0.5)
        if box is None:
            return
        blocks = [(mask, box)]
        if rng.random() < 0.3:
            second, _ = look.hand.block(rng, self.page_height, shape == "caption")
            beside = self._beside(box, second, size * rng.uniform(0.8, 2.4))
            if self._free(beside, slack + size * 0.5) and overlap(beside, panel) > 0.7 * area(beside):
                blocks.append((second, beside))
        outlines = [balloons.outline(rng, shape, own, slack) for _, own in blocks]
        around = np.array([bounds(line) for line in outlines])
        if frame is not None and not all(_holds(frame, own, self.pen * look.border + 1) for _, own in blocks):
            frame = None
        if frame is None and (overlap(around, panel) < rng.choice([0.7, 0.9, 0.9]) * area(around)).any():
            return  # it would hide the gutter
        reversed_out = rng.random() < (0.35 if on_art else 0.04)
        paper, ink = ((15, 15, 15), WHITE) if reversed_out else (WHITE, (rng.randint(0, 40),) * 3)
        if not on_art:
            fill_colour = look.caption_paper if shape == "caption" and not reversed_out else paper
            tails = [balloons.tail(rng, outlines[0], size * 1.6)] if shape != "caption" and rng.random() < 0.65 else []
            edge = ink if rng.random() < 0.95 else None
            with self._kept_inside(frame):
                balloons.draw_balloon(
                    self.pixels, outlines + tails, fill_colour, edge, self.pen * rng.triangular(0.5, 2.6, 1)
                )
        self.taken += [(bounds(line) + own) / 2 for line, (_, own) in zip(outlines, blocks, strict=True)]
        for letters, own in blocks:
            reach = max(1, round(size * rng.uniform(0.08, 0.22)))
            self.prints.append((letters, int(own[0]), int(own[1]), ink, paper if on_art else None, reach))
            margins = [look.label_margin + rng.expovariate(8 if len(blocks) > 1 else 3.5) for _ in range(4)]
            self.texts.append((own + _OUTWARDS * size * margins, index))

    @contextmanager
    def _kept_inside(self, frame: Array | None) -> Iterator[None]:
        if frame is None:
            yield
            return
        before = self.pixels.copy()
        yield
        inside = stencil(self.limits[3], self.limits[2], frame)
        stroke(inside, frame, BLACK, self.pen * self.look.border + 1, closed=True)
        self.pixels = cv2.copyTo(self.pixels, cv2.compare(inside, 255, cv2.CMP_EQ), before)  # type: ignore[call-overload]

    def prose(self, panel: Array, index: int) -> None:
        """Columns of paragraphs, as on a letters page."""
        rng, hand = self.rng, self.look.hand
        size = self.page_height * rng.uniform(0.008, 0.013)
        x0, y0, x1, y1 = panel - _OUTWARDS * size * rng.uniform(1.5, 3)
        columns, gap = max(1, round((x1 - x0) / size / rng.uniform(20, 36))), size * rng.uniform(0.9, 2)
        pitch, typeset = (x1 - x0 + gap) / columns, hand.typeset(rng)
        for column in range(columns * (pitch > 8 * size)):
            top = y0
            while top + len(mask := typeset.paragraph(rng, size, pitch - gap)) < y1:
                corner = np.round([x0 + column * pitch, top])
                box = np.concatenate([corner, corner + mask.shape[::-1]])
                if self._free(box, 0):
                    self.prints.append((mask, int(box[0]), int(box[1]), BLACK, None, 0))
                    self.texts.append((box + _OUTWARDS * size * self.look.label_margin / 2, index))
                top = box[3] + gap
        self.taken.append(panel)

    def sound(self, panel: Array) -> None:
        mask = self.look.hand.sound_effect(self.rng, self.page_height)
        if (box := self._place(mask, panel, 0, 0)) is not None:
            bright = self.look.palette.tint(self.rng, 0.9, 1)
            ink, halo = self.rng.choice([(BLACK, WHITE), (BLACK, WHITE), (bright, BLACK)])
            reach = max(1, round(self.pen * self.rng.uniform(1.5, 5)))
            balloons.print_ink(self.pixels, mask, int(box[0]), int(box[1]), ink, halo, reach)
            self.taken.append(box)
            self.sounds.append(box)

    def printed(self) -> Array:
        """Lettering goes on last, so that no later balloon hides it. Then the paper and the scan have their say."""
        rng, canvas = self.rng, self.pixels
        for arguments in self.prints:
            balloons.print_ink(canvas, *arguments)
        if rng.random() < 0.3:
            number = self.look.hand.page_number(rng, self.page_height)
            x = int(self.limits[2] * rng.choice([0.06, 0.5, 0.92]))
            balloons.print_ink(canvas, number, x, int(self.limits[3] - self.page_height * 0.022), BLACK)
        if rng.random() < (0.5 if self.look.paper != WHITE else 0.04):
            _shade_an_edge(rng, canvas)
        if self.look.paper != WHITE:
            black = rng.randint(0, 45)
            ramp = np.linspace((black,) * 3, self.look.paper, 256).astype(np.uint8)[:, None]
            canvas = cv2.LUT(cv2.GaussianBlur(canvas, (3, 3), rng.uniform(0.3, 0.7)), ramp)
        return single_channel_if_grey(canvas)
