"""A page being drawn: its panels go on one by one, and at the end it is printed and scanned."""

from random import Random

import cv2
import numpy as np

from komatrain.datasets.generated import balloons
from komatrain.datasets.generated.art import Painter
from komatrain.datasets.generated.layouts import rounded
from komatrain.datasets.generated.look import Look
from komatrain.datasets.generated.strokes import BLACK, WHITE, flat, stencil, stroke, warped
from komatrain.datasets.io.images import single_channel_if_grey
from komatrain.geometry import Array


def _shade_an_edge(rng: Random, canvas: Array) -> None:
    """The binding's shadow, or the scanner's lid beside the paper."""
    side = np.rot90(canvas, rng.choice([0, 0, 2, 2, 1, 3]))
    edge = side[:, : max(2, round(min(canvas.shape[:2]) * rng.uniform(0.005, 0.04)))]
    edge[:] = edge * np.linspace(rng.uniform(0.1, 0.8), rng.choice([0.7, 1]), edge.shape[1])[:, None]


class PageCanvas:
    def __init__(self, rng: Random, look: Look, width: int, height: int, page_height: float) -> None:
        self.rng = rng
        self.look = look
        self.width = width
        self.height = height
        self.page_height = page_height
        self.pen = page_height / 1000
        self.pixels = flat(height, width, look.ground)

    def panel(self, corners: Array, inset: bool, blank: bool, unframed: bool) -> None:
        rng, look = self.rng, self.look
        x0, y0 = np.maximum(corners.min(axis=0), 0).astype(int)
        x1, y1 = np.minimum(corners.max(axis=0) + 1, (self.width, self.height)).astype(int)
        if x1 - x0 < 4 or y1 - y0 < 4:
            return
        if look.rounding and len(corners) == 4:
            corners = rounded(corners, look.rounding * self.pen)
        if inset and (unframed or rng.random() < 0.7):
            gutter = rng.uniform(1, 2) * look.spacing.column_gutter * self.page_height / look.aspect
            stroke(self.pixels, corners, look.ground, gutter + self.pen * look.border, closed=True)
        painter = Painter(rng, look.palette, x1 - x0, y1 - y0, self.pen)
        on_bare_paper = unframed and look.borderless < 0.5 and look.ground == WHITE and rng.random() < 0.45
        on_bare_paper &= (x1 - x0) * (y1 - y0) < 0.15 * self.page_height**2  # or its extent would be anyone's guess
        if on_bare_paper:
            painter.canvas[:] = 255
            painter.ink = BLACK
        picture = flat(y1 - y0, x1 - x0, WHITE) if blank else painter.paint(plain=on_bare_paper)
        part = self.pixels[y0:y1, x0:x1]
        shape = stencil(y1 - y0, x1 - x0, corners - (x0, y0))
        if unframed and not blank and rng.random() < (0.35 if look.style == "webtoon" else 0.05):
            cover = self._fading(shape)
            part[:] = cv2.blendLinear(picture, np.ascontiguousarray(part), cover, 1 - cover)
        else:
            cv2.copyTo(picture, shape, part)
        if not unframed:
            ink = WHITE if sum(look.ground) < 100 and rng.random() < 0.4 else (rng.randint(0, 30),) * 3
            stroke(self.pixels, corners, ink, self.pen * look.border, closed=True)

    def _fading(self, shape: Array) -> Array:
        """How much of a picture shows, when it fades out at its top and foot."""
        rows = np.arange(len(shape), dtype=np.float32)
        top, foot = (1 + len(shape) * self.rng.choice([0, 0.05, 0.2]) for _ in range(2))
        ramp = np.minimum((rows + 1) / top, (len(shape) - rows) / foot).clip(0, 1) ** 0.6
        return np.asarray(shape * (ramp[:, None] / 255), dtype=np.float32)

    def break_out(self, box: Array) -> None:
        """A figure that stands over the panel's border."""
        rng = self.rng
        painter = Painter(rng, self.look.palette, self.width, self.height, self.pen)
        painter.canvas = self.pixels
        painter.ink = BLACK
        radius = min(box[3] - box[1], box[2] - box[0], 0.35 * self.page_height) * rng.uniform(0.08, 0.17)
        x = rng.choice([rng.uniform(box[0], box[2]), rng.uniform(box[0], box[2]), box[0] + radius, box[2] - radius])
        painter.figure(x, rng.choice([box[1] + radius * rng.uniform(-0.3, 0.7), box[3] - radius * 7.5]), radius)

    def printed(self) -> Array:
        """The paper, the press and the scanner have their say."""
        rng, look, canvas = self.rng, self.look, self.pixels
        if look.style != "webtoon" and rng.random() < 0.3:
            number = look.hand.page_number(rng, self.page_height)
            x = int(self.width * rng.choice([0.06, 0.5, 0.92]))
            balloons.print_ink(canvas, number, x, int(self.height - self.page_height * 0.022), BLACK)
        if rng.random() < (0.5 if look.paper != WHITE else 0.04):
            _shade_an_edge(rng, canvas)
        if look.paper != WHITE:
            canvas = warped(rng, canvas, self.pen * rng.choice([3, 60]), self.pen * 0.6)
            ramp = np.linspace((rng.randint(0, 55),) * 3, look.paper, 256).astype(np.uint8)[:, None]
            canvas = cv2.LUT(canvas, ramp)
        canvas = single_channel_if_grey(canvas)
        if rng.random() < 0.25:
            _, jpeg = cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, rng.randint(25, 70)])
            canvas = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED))
        return canvas
