"""Finding room on a page for balloons, captions and sound effects, and keeping the boxes of their ink."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from random import Random

import cv2
import numpy as np

from komatrain.datasets.generated import balloons
from komatrain.datasets.generated.glyphs import transformed, trimmed
from komatrain.datasets.generated.layouts import bounds, rectangle, rounded
from komatrain.datasets.generated.lettering import Block
from komatrain.datasets.generated.look import Look
from komatrain.datasets.generated.strokes import BLACK, WHITE, Colour, stencil, stroke
from komatrain.geometry import Array, area, overlap

_OUTWARDS = np.array([-1, -1, 1, 1])


@dataclass(frozen=True)
class Placed:
    block: Block
    box: Array
    panel: int
    ink: Colour = BLACK
    halo: Colour | None = None
    reach: int = 0
    """Of the halo."""

    def print_on(self, pixels: Array) -> None:
        x, y = self.box[:2].astype(int)
        balloons.print_ink(pixels, self.block.mask, x, y, self.ink, self.halo, self.reach)


def _holds(outline: Array, box: Array, margin: float) -> bool:
    shape = outline.astype(np.float32)
    return all(cv2.pointPolygonTest(shape, (float(x), float(y)), True) > margin for x, y in rectangle(*box))


def _box_at(corner: Array, mask: Array) -> Array:
    return np.concatenate([corner.round(), corner.round() + mask.shape[::-1]])


class Letterer:
    def __init__(self, rng: Random, look: Look, pixels: Array, page_height: float) -> None:
        self.rng = rng
        self.look = look
        self.pixels = pixels
        self.page_height = page_height
        self.pen = page_height / 1000
        self.texts: list[Placed] = []
        self.sounds: list[Placed] = []
        self._taken: list[Array] = []

    def _free(self, box: Array, margin: float) -> bool:
        on_page = (box[:2] >= 2).all() and (box[2:] + 2 <= self.pixels.shape[1::-1]).all()
        return bool(on_page and not (self._taken and overlap(np.array(self._taken), box + _OUTWARDS * margin).any()))

    def _place(self, mask: Array, within: Array, edge: float, margin: float) -> Array | None:
        """More often against a side or the top."""
        rng = self.rng
        room = within[2:] - within[:2] - mask.shape[::-1] - 2 * edge
        if (room <= -abs(edge)).any():
            return None
        for _ in range(6):
            where = [rng.choice([0, 1, rng.random()]), rng.choice([0, 0, 1, rng.random(), rng.random()])]
            if self._free(box := _box_at(within[:2] + edge + room * where, mask), margin):
                return box
        return None

    def _beside(self, first: Array, mask: Array, gap: float) -> Array:
        """Where the next lobe of a joined balloon goes: mostly across the lines, and sometimes along them."""
        rng = self.rng
        size = np.array(mask.shape[::-1])
        across_lines = rng.random() < 0.85
        if self.look.hand.vertical == across_lines:
            x = first[0] - size[0] - gap if self.look.hand.vertical else first[2] + 1.6 * gap
            return _box_at(np.array([x, first[1] + (first[3] - first[1]) * rng.uniform(0.05, 0.9)]), mask)
        shift = (first[2] - first[0] + size[0]) / 2 * rng.choice([rng.uniform(-0.8, 0.8), rng.uniform(-0.4, 0.4)])
        return _box_at(np.array([(first[0] + first[2] - size[0]) / 2 + shift, first[3] + gap]), mask)

    def _lobes(self, first: Placed, within: Array, caption: bool, slack: float) -> list[Placed]:
        rng, hand = self.rng, self.look.hand
        lobes = [first]
        size = first.block.size

        def has_room(box: Array) -> bool:
            crowds_a_lobe = any(overlap(one.box, box + _OUTWARDS * size * 0.6) for one in lobes)
            in_panel = bool(overlap(box, within) > 0.7 * area(box))
            return in_panel and not crowds_a_lobe and self._free(box, slack + size * 0.5)

        while len(lobes) < 4 and rng.random() < 0.45:
            # Mostly nothing but the balloon's waist tells one lobe's lines from the next one's.
            block = hand.block(rng, self.page_height, caption, 1 if rng.random() < 0.6 else None)
            gap = max(size, block.size) * rng.triangular(0.65, 2.4, 0.8)
            tried = (self._beside(lobes[-1].box, block.mask, gap) for _ in range(4))
            box = next((box for box in tried if has_room(box)), None)
            if box is None:
                break
            lobes.append(Placed(block, box, first.panel))
        return lobes

    def _colours(self, caption: bool) -> tuple[Colour, Colour]:
        """Paper and ink."""
        rng, palette = self.rng, self.look.palette
        ink: Colour = (rng.randint(0, 45),) * 3
        if rng.random() >= self.look.coloured_balloons:
            return (self.look.caption_paper if caption else WHITE), ink
        light = palette.tint(rng, rng.uniform(0.1, 0.5), rng.uniform(0.7, 1))
        dark = palette.tint(rng, rng.random(), rng.uniform(0.05, 0.5))
        return rng.choice([((15, 15, 15), WHITE), ((15, 15, 15), WHITE), (dark, light), (light, ink), (WHITE, dark)])

    def balloon(self, within: Array, panel: int, frame: Array | None) -> None:
        """A balloon or caption. With a `frame`, it is drawn only inside that outline."""
        rng, look = self.rng, self.look
        caption = rng.random() < look.captions
        shape = "caption" if caption else rng.choices(balloons.SHAPES, balloons.SHAPE_WEIGHTS)[0]
        shouted = shape in ("burst", "flash") and rng.random() < 0.6
        block = look.hand.block(rng, self.page_height, caption, rng.uniform(1.16, 2.2) if shouted else None)
        size = block.size
        slack = size * (look.slack * rng.uniform(0.6, 1.4) + 0.25 * caption)
        if not caption and rng.random() < 0.22:  # a translation that hardly fits
            slack = size * rng.uniform(-0.15, 0.15)
        edge = slack * rng.choice([-0.5, 1, 1, 2, 3]) + size * rng.choice([0.1, 0.6, 0.6, 1.2])
        if rng.random() < 0.07:  # across the gutter
            edge, frame = -0.45 * min(block.mask.shape), None
        if (box := self._place(block.mask, within, edge, slack * rng.random() + size * 0.6)) is None:
            return
        lobes = self._lobes(Placed(block, box, panel), within, caption, slack)
        if len(lobes) > 1 and not caption and rng.random() < 0.4:
            shape, slack = "ellipse", min(slack, size * 0.2)
        outlines = [balloons.outline(rng, shape, lobe.box, slack) for lobe in lobes]
        around = np.array([bounds(line) for line in outlines])
        if frame is not None and not all(_holds(frame, lobe.box, self.pen * look.border + 1) for lobe in lobes):
            frame = None
        hidden = (area(around) - overlap(around, within)).sum()
        if frame is None and look.style != "webtoon" and hidden > 0.16 * area(within):
            return  # it would hide the gutter
        paper, ink = self._colours(caption)
        line = ink if rng.random() < look.outlined_balloons else None
        with self._kept_inside(frame, bounds(np.vstack(outlines)) + _OUTWARDS * size * 5):
            self._draw(outlines, caption, size, paper, line)
        self._taken += [(outer + lobe.box) / 2 for outer, lobe in zip(around, lobes, strict=True)]
        self.texts += [replace(lobe, ink=ink) for lobe in lobes]

    def _draw(self, outlines: list[Array], caption: bool, size: float, paper: Colour, line: Colour | None) -> None:
        rng = self.rng
        pen = self.pen * rng.triangular(0.5, 2.6, 1) * max(1, size / self.pen / 22)
        tails = [balloons.tail(rng, outlines[0], size * rng.uniform(1, 3))] if rng.random() < 0.65 else []
        if caption or rng.random() < 0.25:  # each has its own whole outline
            for outline in outlines:
                balloons.draw_balloon(self.pixels, [outline], paper, line, pen)
        else:
            balloons.draw_balloon(self.pixels, outlines + balloons.necks(outlines, size) + tails, paper, line, pen)

    @contextmanager
    def _kept_inside(self, frame: Array | None, touched: Array) -> Iterator[None]:
        if frame is None:
            yield
            return
        x0, y0, x1, y1 = touched.clip(0).astype(int)
        part = self.pixels[y0:y1, x0:x1]
        before = part.copy()
        yield
        inside = stencil(part.shape[0], part.shape[1], frame - (x0, y0))
        stroke(inside, frame - (x0, y0), BLACK, self.pen * self.look.border + 1, closed=True)
        cv2.copyTo(before, cv2.compare(inside, 255, cv2.CMP_NE), part)  # type: ignore[call-overload]

    def bare(self, within: Array, panel: int, loudness: float | None = None) -> None:
        """Lettering with no balloon: on the art with a halo, or on a plain ground. Some of it is set at an angle."""
        rng, palette = self.rng, self.look.palette
        block = self.look.hand.block(rng, self.page_height, rng.random() < 0.4, loudness)
        if rng.random() < (0.6 if loudness else 0.25):
            block = Block(trimmed(transformed(block.mask, rng.uniform(-32, 32))), block.size)
        if (box := self._place(block.mask, within, min(block.size, 20 * self.pen), block.size)) is None:
            return
        x0, y0, x1, y1 = box.astype(int)
        behind = self.pixels[y0:y1:3, x0:x1:3].mean(axis=2)
        light = rng.choice([WHITE, WHITE, palette.tint(rng, 0.5, 1)])
        dark = rng.choice([BLACK, BLACK, palette.tint(rng, 0.9, rng.uniform(0.3, 0.7))])
        plain = behind.std() < 22 and rng.random() < 0.8
        on_dark = behind.mean() < 115 if plain else rng.random() < 0.35
        ink, halo = (light, dark) if on_dark else (dark, light)
        reach = max(1, round(min(block.size, 40 * self.pen) * rng.uniform(0.08, 0.22)))
        self._taken.append(box + _OUTWARDS * block.size * 0.5)
        self.texts.append(Placed(block, box, panel, ink, None if plain else halo, reach))

    def banner(self, box: Array, panel: int) -> None:
        """A caption along the whole top or foot of a panel."""
        rng, look = self.rng, self.look
        size = look.hand.size * self.page_height
        if box[2] - box[0] < 8 * size:
            return
        mask = look.hand.paragraph(rng, size, box[2] - box[0] - 1.4 * size, rng.choice([1, 1, 2, 2, 3, 4]))
        height = len(mask) + size
        top = box[1] if rng.random() < 0.8 else box[3] - height
        ink_box = _box_at(np.array([box[0] + 0.7 * size, top + size / 2]), mask)
        if height < 0.4 * (box[3] - box[1]) and self._free(ink_box, size / 2):
            strip = np.array([box[0], top, box[2], top + height])
            balloons.draw_balloon(self.pixels, [rectangle(*strip)], look.caption_paper, BLACK, self.pen * 0.8)
            self._taken.append(strip)
            self.texts.append(Placed(Block(mask, size), ink_box, panel))

    def messages(self, box: Array, panel: int) -> None:
        """A phone's screen, with short messages close above one another."""
        rng, palette = self.rng, self.look.palette
        hand = replace(self.look.hand, vertical=False)
        size = hand.size * self.page_height
        width = min(0.9 * (box[2] - box[0]), size * rng.uniform(14, 24))
        x0 = rng.uniform(box[0], box[2] - width)
        screen = np.array([x0, box[1] + size, x0 + width, box[3] - size])
        if width < 9 * size or screen[3] - screen[1] < 6 * size or not self._free(screen, 0):
            return
        glass = palette.tint(rng, rng.uniform(0, 0.3), rng.uniform(0.6, 0.95))
        balloons.draw_balloon(self.pixels, [rounded(rectangle(*screen), size)], glass, BLACK, size * 0.3)
        papers = [WHITE, rng.choice([WHITE, palette.tint(rng, 0.4, 0.95)])]
        line = rng.choice([None, BLACK])
        gap = size * rng.uniform(1.3, 2.8)
        top = screen[1] + size * 1.5
        while True:
            mask = hand.paragraph(rng, size, (width - 3 * size) * rng.uniform(0.4, 0.9), rng.choice([1, 1, 2, 2, 3]))
            if top + len(mask) > screen[3] - size * 1.5:
                break
            side = rng.randrange(2)
            left = screen[2] - 1.5 * size - mask.shape[1] if side else screen[0] + 1.5 * size
            ink_box = _box_at(np.array([left, top]), mask)
            bubble = rounded(rectangle(*(ink_box + _OUTWARDS * size * 0.5)), size * 0.6)
            balloons.draw_balloon(self.pixels, [bubble], papers[side], line, self.pen * 0.5)
            self.texts.append(Placed(Block(mask, size), ink_box, panel))
            top = ink_box[3] + gap
        self._taken.append(screen)

    def prose(self, box: Array, panel: int) -> None:
        """Columns of paragraphs, as on a letters page."""
        rng = self.rng
        size = self.page_height * rng.uniform(0.008, 0.013)
        x0, y0, x1, y1 = box - _OUTWARDS * size * rng.uniform(1.5, 3)
        columns = max(1, round((x1 - x0) / size / rng.uniform(20, 36)))
        gap = size * rng.uniform(1.1, 2)
        pitch = (x1 - x0 + gap) / columns
        hand = replace(self.look.hand.in_another_font(rng), weight=0, capitals=False, leading=rng.uniform(1.1, 1.35))
        for column in range(columns if pitch > 8 * size else 0):
            top = y0
            while top + len(mask := hand.paragraph(rng, size, pitch - gap, rng.choice([2, 3, 4, 6, 8, 13, 17]))) < y1:
                ink_box = _box_at(np.array([x0 + column * pitch, top]), mask)
                if self._free(ink_box, 0):
                    self.texts.append(Placed(Block(mask, size), ink_box, panel))
                top = ink_box[3] + gap
        self._taken.append(box)

    def sound(self, within: Array, panel: int) -> None:
        """A large one may run over its panel's border."""
        rng = self.rng
        block = self.look.hand.sound_effect(rng, self.page_height)
        if (box := self._place(block.mask, within, -block.size * rng.choice([0, 0, 0.5]), 0)) is None:
            return
        bright = self.look.palette.tint(rng, 0.9, 1)
        ink, halo = rng.choice([(BLACK, WHITE), (BLACK, WHITE), (WHITE, BLACK), (bright, BLACK), (bright, WHITE)])
        self.sounds.append(Placed(block, box, panel, ink, halo, max(1, round(self.pen * rng.uniform(1, 5)))))
        self.sounds[-1].print_on(self.pixels)
        self._taken.append(box)
