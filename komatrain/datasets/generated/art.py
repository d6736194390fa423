"""What fills a panel: scenery, figures, screentone and speed lines.

None of it has to be good art. It has to have the edges, blacks and small repeated marks that a detector could
mistake for borders or lettering.
"""

import math
from random import Random

import cv2
import numpy as np

from komatrain.datasets.generated import painting
from komatrain.datasets.generated.layouts import rectangle
from komatrain.datasets.generated.patterns import pattern
from komatrain.datasets.generated.strokes import (
    BLACK,
    WHITE,
    Colour,
    Palette,
    fill,
    flat,
    log_uniform,
    ring,
    smooth_noise,
    stencil,
    stroke,
)
from komatrain.geometry import Array


class Painter:
    """Draws one panel's picture. `pen` is the width of an ordinary line, about a thousandth of a page's height."""

    def __init__(self, rng: Random, palette: Palette, width: int, height: int, pen: float) -> None:
        self.rng, self.palette, self.pen = rng, palette, pen
        self.noise = np.random.default_rng(rng.getrandbits(32))
        self.width, self.height = width, height
        self.outlined = not palette.painted or rng.random() < 0.5
        ground = palette.fill(rng)
        self.canvas = flat(height, width, ground)
        self.ink: Colour = (220, 220, 220) if sum(ground) < 120 and rng.random() < 0.6 else (rng.randint(0, 50),) * 3

    def paint(self, plain: bool = False) -> Array:
        """`plain` is figures alone."""
        rng = self.rng
        if not plain:
            self.scenery()
        self.figures(rng.choice([1, 1, 2] if plain else [0, 1, 1, 1, 2, 2, 3]))
        marks = [self.hatching, self.hatching, self.sparkles, self.brushwork]
        for draw in rng.choices(marks, k=rng.choice([0, 1, 1, 3])):
            draw()
        if plain:
            return self.canvas
        if rng.random() < 0.1 + 0.15 * self.palette.busyness:
            painting.spot_blacks(rng, self.noise, self.canvas, self.pen)
        if rng.random() < 0.3:
            self.tilt()
        if self.palette.painted:
            self.canvas = painting.painted(rng, self.noise, self.canvas, self.palette, self.pen, distant=False)
        elif rng.random() < 0.25:
            self.shade()
        if not (self.palette.colour or self.palette.painted) and rng.random() < 0.25:
            self.screentone()
        return self.canvas

    def scenery(self) -> None:
        rng, palette = self.rng, self.palette
        kinds = [self.gradient, self.clouds, self.buildings, self.room, self.speed_lines, self.foliage, self.clutter]
        kinds += [self.contours, self.patterned, self.patterned, self.poles, self.horizon, self.fixtures, self.fixtures]
        kinds += [self.dabs] * (6 if palette.painted else 1) + [self.engraving] * (1 if palette.colour else 3)
        for draw in rng.sample(kinds, rng.choice([0, 1, 1, 2, 2, 3, 4]) + palette.busyness):
            draw()
        if palette.painted:  # far things get the haze twice
            self.canvas = painting.painted(rng, self.noise, self.canvas, palette, self.pen, distant=True)

    def figures(self, portraits: int) -> None:
        rng = self.rng
        side = min(self.height, 1.5 * self.width)
        for _ in range(rng.randint(0, 1 + self.palette.busyness)):
            self.action_figure(*self.spot(0.1, 0.7), side * log_uniform(rng, 0.04, 0.3))
        for _ in range(portraits):
            self.figure(*self.spot(0.05, 0.75), side * log_uniform(rng, 0.06, 0.7))

    def dabs(self) -> None:
        painting.dabs(self.rng, self.noise, self.canvas, self.palette, self.pen)

    def engraving(self) -> None:
        painting.engrave(self.rng, self.noise, self.canvas, self.ink, self.pen)

    def fixtures(self) -> None:
        """Doors, windows, moons and spotlights. They look like panels, but for having no gutter."""
        rng = self.rng
        for _ in range(rng.randint(1, 3)):
            rx, ry = (side * rng.uniform(0.1, 0.45) for side in (self.width, self.height))
            x, y = self.spot()
            if rng.random() < 0.25:
                self.shape(ring(x, y, min(rx, ry) * 1.3, min(rx, ry) * 1.3))
                continue
            frame = rectangle(x - rx, y - ry, x + rx, y + ry) + self.noise.normal(0, min(rx, ry) * 0.06, (4, 2))
            self.shape(frame)
            self.shape((frame - (x, y)) * rng.uniform(0.75, 0.92) + (x, y))

    def limb(self, start: Array, angle: float, length: float, girth: float, colour: Colour) -> Array:
        """It bends once, and has folds and a shaded side. Returns its far end."""
        turns = np.array([angle, angle + self.rng.uniform(-1.3, 1.3)])
        joints = np.vstack([start, start + np.cumsum(np.stack([np.cos(turns), np.sin(turns)], 1) * length / 2, axis=0)])
        if self.outlined:
            stroke(self.canvas, joints + self.noise.normal(0, girth * 0.1, 2), self.ink, girth + self.pen * 3)
        stroke(self.canvas, joints, colour, girth)
        x, y = joints[1]
        stroke(self.canvas, self.curves(5, x, y, girth * 0.3, girth, angle + 1.5, 0.5), self.ink, self.pen)
        return np.asarray(joints[-1])

    def action_figure(self, x: float, y: float, r: float) -> None:
        """A whole body in any pose. `r` is the breadth of a limb."""
        rng = self.rng
        coat, trousers, skin = (self.palette.fill(rng) for _ in range(3))
        lean = math.pi / 2 + rng.gauss(0, 0.4)
        neck = np.array([x, y])
        hips = self.limb(neck, lean, r * 2.6, r * 1.9, coat)
        for side in (-1, 1):
            self.limb(hips, lean + side * rng.uniform(0, 0.9), r * 4.5, r, trousers)
            hand_x, hand_y = self.limb(neck + (side * r * 0.7, 0), rng.uniform(0, 7), r * 3.4, r * 0.7, coat)
            for finger in self.curves(4, hand_x, hand_y, r * 0.15, r * 0.7, rng.uniform(0, 7), 0.15):
                self.shape(np.vstack([finger, finger[::-1] + r * 0.12]), skin)
        self.shape(self.blob(x, y - r * 1.5, r * 0.8, r * 0.7))
        self.shape(self.blob(x, y - r * 1.1, r * 0.65, r * 0.8), skin)
        stroke(self.canvas, self.curves(9, x, y - r * 1.1, r * 0.25, r * 0.3, 0, 0.6), self.ink, self.pen * 1.5)

    def horizon(self) -> None:
        """Ground, sea or a wall: one straight edge right across the panel, which is no border."""
        x, y = self.spot(0.15, 0.85)
        self.shape(rectangle(*self.rng.choice([(-9, y), (-9, y), (x, -9)]), self.width + 9, self.height + 9))

    def spot(self, low: float = 0, high: float = 1) -> tuple[float, float]:
        return self.rng.uniform(low, 1 - low) * self.width, self.rng.uniform(low, high) * self.height

    def shape(self, points: Array, colour: Colour | None = None) -> None:
        fill(self.canvas, points, colour or self.palette.fill(self.rng))
        if self.outlined:
            stroke(self.canvas, points, self.ink, self.pen * self.rng.choice([1, 1, 1.5, 2.5]), closed=True)

    def blob(self, x: float, y: float, rx: float, ry: float) -> Array:
        radii = cv2.resize(
            self.noise.uniform(0.6, 1.25, (self.rng.randint(4, 10), 1)), (1, 36), interpolation=cv2.INTER_CUBIC
        )
        return ring(x, y, rx, ry, radii[:, 0])

    def curves(self, count: int, x: float, y: float, spread: float, length: float, angle: float, fan: float) -> Array:
        start = self.noise.normal((x, y), spread, (count, 1, 2))
        heading = self.noise.normal(angle, fan, (count, 1)) + self.noise.normal(0, 0.25, (count, 1)) * np.arange(
            6
        ) * min(1, fan * 3)
        steps = (
            np.stack([np.cos(heading), np.sin(heading)], axis=-1)
            * self.noise.uniform(0.05, 0.25, (count, 1, 1))
            * length
        )
        return np.asarray(start + steps.cumsum(axis=1))

    def gradient(self) -> None:
        ends = np.array([[self.palette.fill(self.rng)] for _ in range(3)], dtype=np.uint8)
        self.canvas[:] = cv2.resize(ends, (self.width, self.height))

    def clouds(self) -> None:
        field = smooth_noise(self.noise, self.height, self.width, self.pen * self.rng.uniform(40, 150))
        rough = smooth_noise(self.noise, self.height, self.width, self.pen * self.rng.uniform(3, 20))
        mask = (cv2.addWeighted(field, 0.75, rough, 0.25, 0) > self.rng.randint(110, 160)).view(np.uint8)
        cv2.copyTo(flat(self.height, self.width, self.palette.fill(self.rng)), mask, self.canvas)

    def buildings(self) -> None:
        rng = self.rng
        for _ in range(rng.randint(1, 5)):
            x, y = self.spot()
            across = np.array([1, rng.choice([0, rng.uniform(-0.5, 0.5)])]) * self.width * rng.uniform(0.15, 0.6)
            down = np.array([rng.choice([0, 0, rng.uniform(-0.2, 0.2)]), 1]) * self.height * rng.uniform(0.3, 1.1)
            origin = np.array([x, y]) - across / 2 - down / 3
            unit = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
            self.shape(origin + unit @ np.stack([across, down]))
            columns, rows, pane = rng.randint(1, 7), rng.randint(1, 7), self.palette.fill(rng)
            for cell in np.ndindex(columns, rows):
                self.shape(origin + ((unit * 0.7 + 0.15 + cell) / (columns, rows)) @ np.stack([across, down]), pane)

    def room(self) -> None:
        """Walls and floors: long straight lines that aren't panel borders."""
        rng, reach = self.rng, self.width + self.height
        corner = np.array(self.spot())
        angles = [rng.uniform(-0.6, 0.6), math.pi / 2 + rng.choice([0, math.pi]), math.pi + rng.uniform(-0.6, 0.6)]
        rays = [np.array([math.cos(angle), math.sin(angle)]) * reach for angle in angles]
        for a, b in zip(rays, [*rays[1:], rays[0]], strict=True):
            self.shape(np.array([corner, corner + a, corner + a + b, corner + b]))
            offsets = self.noise.uniform(0, 0.4, (rng.choice([0, 2, 8]), 1, 1)) * b
            stroke(self.canvas, offsets + np.array([corner, corner + a]), self.ink, self.pen)

    def speed_lines(self) -> None:
        count, reach = self.rng.randint(30, 160), float(self.width + self.height)
        far = self.rng.choice([0, 0, 5]) * reach
        focus = np.array(self.spot()) + far * np.array([math.cos(turn := self.rng.uniform(0, 7)), math.sin(turn)])
        angles = self.noise.uniform(-1, 1, count) * (0.1 if far else math.pi) + turn + math.pi
        heading = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        inner = self.noise.uniform(0.08, 0.25, (count, 1)) * reach + (far * 0.9)
        stroke(self.canvas, np.stack([focus + heading * inner, focus + heading * (far + reach)], 1), self.ink, self.pen)

    def foliage(self) -> None:
        for _ in range(self.rng.randint(1, 4)):
            x, y = self.spot()
            size = self.rng.uniform(0.1, 0.35) * max(self.width, self.height)
            fill(self.canvas, ring(x, y, size, size, self.noise.uniform(0.75, 1.1, 70)), self.palette.fill(self.rng))
            marks = self.curves(self.rng.randint(30, 200), x, y, size / 2, self.pen * self.rng.uniform(8, 35), 0, 3)
            stroke(self.canvas, marks, self.ink, self.pen * self.rng.choice([1, 1, 2]))

    def clutter(self) -> None:
        for _ in range(self.rng.randint(4, 45)):
            rx = self.pen * 6 / self.rng.uniform(0.04, 1)
            ry, (x, y) = rx * self.rng.uniform(0.4, 2), self.spot()
            round_one = self.rng.random() < 0.6
            self.shape(
                self.blob(x, y, rx, ry)
                if round_one
                else ring(x, y, rx, ry, self.noise.uniform(0.5, 1.3, self.rng.randint(3, 9)))
            )

    def contours(self) -> None:
        """Rock, smoke and folds of cloth: a field cut into bands, with their edges inked."""
        rng, cell = self.rng, self.pen * self.rng.uniform(30, 160)
        stretch = rng.choice([1, 1, 0.3, 3])
        field = smooth_noise(self.noise, max(2, round(self.height * stretch)), self.width, cell)
        field = cv2.resize(field, (self.width, self.height))
        rough = smooth_noise(self.noise, self.height, self.width, cell / rng.uniform(3, 12))
        count = rng.randint(2, 6)
        bands = cv2.addWeighted(field, 0.85 * count / 256, rough, 0.15 * count / 256, 0)
        colours = np.resize(np.array([self.palette.fill(rng) for _ in range(count + 1)], np.uint8), (256, 1, 3))
        self.canvas[:] = cv2.LUT(cv2.cvtColor(bands, cv2.COLOR_GRAY2RGB), colours)
        if rng.random() < 0.7:
            edges = cv2.morphologyEx(bands, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
            cv2.copyTo(flat(self.height, self.width, self.ink), edges, self.canvas)

    def patterned(self, outline: Array | None = None) -> None:
        if outline is None:
            rx, ry = (self.rng.choice([0.04, 0.12, 0.3, 1]) * side for side in (self.width, self.height))
            outline = ring(*self.spot(), rx, ry, count=8)[1::2] + self.noise.normal(0, min(rx, ry) / 6, (4, 2))
        (x0, y0), (x1, y1) = np.maximum(0, [outline.min(axis=0), outline.max(axis=0) + 1]).astype(int)
        if (patch := self.canvas[y0:y1, x0:x1]).size:
            height, width = patch.shape[:2]
            marks = pattern(self.rng, self.palette, width, height, self.pen)
            cv2.copyTo(marks, stencil(height, width, outline - (x0, y0)), patch)
        stroke(self.canvas, outline, self.ink, self.pen, closed=True)

    def poles(self) -> None:
        """Posts, blades and door frames. They look like gutters, so a white one never crosses the panel."""
        angle = self.rng.choice([0, math.pi / 2, math.pi / 2, self.rng.uniform(0, math.pi)])
        along = np.array([math.cos(angle), math.sin(angle)])
        for _ in range(self.rng.randint(1, 7)):
            middle, colour = np.array(self.spot()), self.palette.fill(self.rng)
            reach = along * (self.width, self.height) * (0.3 if colour == WHITE else self.rng.uniform(0.3, 1))
            half = along[::-1] * (1, -1) * self.pen * self.rng.uniform(2, 16)
            self.shape(
                np.array(
                    [
                        middle - reach - half,
                        middle - reach + half,
                        middle + reach + half * self.rng.random(),
                        middle + reach - half,
                    ]
                ),
                colour,
            )

    def brushwork(self) -> None:
        """Long tapered strokes: locks of hair, folds and streaks."""
        rng, side = self.rng, min(self.width, self.height)
        spines = self.curves(
            rng.randint(3, 25),
            *self.spot(),
            side * rng.uniform(0.05, 0.4),
            side * rng.uniform(0.3, 1.2),
            rng.uniform(0, 7),
            0.15,
        )
        colour, swell = rng.choice([self.ink, self.ink, WHITE]), np.array([0, 0.7, 1, 0.9, 0.5, 0])[:, None]
        for spine in spines:
            belly = swell * self.noise.normal(0, self.pen * 6, 2)
            fill(self.canvas, np.vstack([spine, (spine + belly)[::-1]]), colour)

    def sparkles(self) -> None:
        """Stars, petals and drops of sweat."""
        rng, colour = self.rng, self.palette.fill(self.rng)
        radii = np.tile([1, rng.uniform(0.25, 1)], rng.randint(4, 6))
        if rng.random() < 0.5:
            radii = 0.4 + 0.6 * abs(np.sin(np.linspace(0, math.pi * rng.randint(1, 6), 30, endpoint=False)))
        for _ in range(rng.randint(2, 14)):
            size = self.pen * log_uniform(rng, 3, 30)
            self.shape(ring(*self.spot(), size * rng.uniform(0.4, 1), size, radii), colour)

    def tilt(self) -> None:
        turn = cv2.getRotationMatrix2D(self.spot(0.3, 0.7), self.rng.uniform(-40, 40), self.rng.uniform(1, 1.5))
        self.canvas = cv2.warpAffine(self.canvas, turn, (self.width, self.height), borderMode=cv2.BORDER_REFLECT)

    def hatching(self) -> None:
        size = self.pen * self.rng.uniform(15, 70)
        lines = self.curves(self.rng.randint(10, 90), *self.spot(), size, size * 1.5, self.rng.uniform(0, 3.2), 0.04)
        stroke(self.canvas, lines, self.ink, self.pen)

    def figure(self, x: float, y: float, r: float) -> None:
        rng, palette = self.rng, self.palette
        skin = (
            (rng.randint(215, 255), rng.randint(165, 215), rng.randint(130, 185))
            if palette.colour
            else rng.choice([WHITE, WHITE, (215,) * 3])
        )
        hair, clothes = rng.choice([(15, 15, 15), palette.fill(rng)]), palette.fill(rng)
        long_hair = rng.random() < 0.45
        if long_hair:
            self.shape(self.blob(x, y + r, r * 1.2, r * 2), hair)
        for side in (-1, 1):
            self.shape(self.blob(x + side * r * 0.6, y + 6.5 * r, r * 0.6, r * 2.5))
        self.shape(body := self.blob(x, y + 3 * r, r * 1.6, r * 2.3), clothes)
        if rng.random() < 0.12:
            self.patterned(body)
        for side in (-1, 1):
            self.shape(
                self.blob(x + side * r * rng.uniform(1.2, 2), y + r * rng.uniform(2, 3.2), r * 0.5, r * 1.4), clothes
            )
        stroke(self.canvas, self.curves(rng.randint(5, 30), x, y + 2.5 * r, r * 0.8, r, 1.5, 0.7), self.ink, self.pen)
        self.shape(ring(x, y, r * rng.uniform(0.7, 0.95), r * 1.05, self.noise.uniform(0.92, 1.05, 14)), skin)
        for side in (-1, 1) if long_hair else ():
            for lock in self.curves(rng.randint(2, 9), x + side * r * 0.85, y - r * 0.9, r * 0.1, r * 2.5, 1.57, 0.08):
                self.shape(np.vstack([lock, lock[-2::-1] + (r * rng.uniform(0.04, 0.2), 0)]), hair)
        spikes = self.noise.uniform(0.9, 1.35, 2 * rng.randint(8, 22))
        spikes[::2] *= rng.uniform(0.55, 0.95)
        self.shape(ring(x, y - r * 0.7, r, r * 0.6, spikes), hair)
        strands = self.curves(rng.randint(5, 40), x, y - r * 0.9, r * 0.35, r * 0.8, 1.57, 0.6)
        stroke(self.canvas, strands, rng.choice([self.ink, WHITE]), self.pen)
        look, eye = rng.uniform(-0.25, 0.25) * r, r * rng.uniform(0.08, 0.3)
        openness, pupil = log_uniform(rng, 0.3, 1.4), rng.uniform(0.15, 0.7)
        iris = rng.choice([(20, 20, 20), palette.fill(rng)])
        for side in (-1, 1):
            ex, ey = x + look + side * r * 0.36, y + r * 0.15
            self.shape(ring(ex, ey, eye, eye * openness, count=12), WHITE)
            self.shape(ring(ex + look / 4, ey, eye * pupil, eye * min(openness, pupil * 1.4), count=12), iris)
            fill(self.canvas, ring(ex + look / 4, ey, eye * pupil / 2, eye * pupil * 0.6, count=8), BLACK)
            for lift in (0.8, 1.8):
                stroke(
                    self.canvas,
                    ring(ex, ey - eye * (lift - 0.6), eye * 1.2, eye * 0.7, count=12)[7:],
                    BLACK,
                    self.pen + eye * 0.1,
                )
        stroke(self.canvas, self.curves(3, x + look, y + r * 0.6, r * 0.1, r * 0.35, 0, 1), self.ink, self.pen)
        if rng.random() < 0.5:
            wide, tall = r * rng.uniform(0.12, 0.35), r * rng.uniform(0.06, 0.2)
            self.shape(ring(x + look, y + r * 0.65, wide, tall, count=10), rng.choice([WHITE, None]))
            teeth = [
                [(x + look + at * wide, y + r * 0.65 + end * tall * 0.7) for end in (-1, 1)] for at in (-0.5, 0, 0.5)
            ]
            stroke(self.canvas, np.array(teeth), self.ink, self.pen)

    def shade(self) -> None:
        field = smooth_noise(self.noise, self.height, self.width, self.pen * self.rng.choice([4, 50, 150, 300]))
        light = cv2.convertScaleAbs(field, alpha=(depth := self.rng.uniform(0.15, 0.7)), beta=290 - 255 * depth)
        cv2.multiply(self.canvas, cv2.cvtColor(light, cv2.COLOR_GRAY2RGB), self.canvas, 1 / 255)

    def screentone(self) -> None:
        # Near two pixels a dot, the grid beats against the pixels, as it does in a scan.
        pitch = 2 * math.pi / self.rng.choice([self.rng.uniform(1.8, 2.9), max(3.0, self.pen * self.rng.uniform(3, 9))])
        wave = [np.sin(np.arange(side, dtype=np.float32) * pitch) for side in (self.height, self.width)]
        dots = cv2.convertScaleAbs(np.outer(*wave), alpha=100, beta=128)
        grey = cv2.extractChannel(self.canvas, 0)
        depth = self.rng.uniform(0.2, 0.9)
        toned = cv2.addWeighted(grey, 1 - depth, cv2.compare(grey, dots, cv2.CMP_GT), depth, 0)
        self.canvas[:] = cv2.cvtColor(toned, cv2.COLOR_GRAY2RGB)
