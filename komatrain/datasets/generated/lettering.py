"""Blocks of made-up lettering, as ink masks: columns with furigana, rows in any script, and sound effects."""

import math
from dataclasses import dataclass, replace
from random import Random

import cv2
import numpy as np

from komatrain.datasets.generated.glyphs import CELL, EM, GOTHIC, Font, master, scaled, stamp, transformed, trimmed
from komatrain.datasets.generated.scripts import HIRAGANA, KANJI, SCRIPTS
from komatrain.datasets.generated.strokes import log_uniform, warped
from komatrain.geometry import Array

_TURNED = "ー…〜―"
_RAISED = "、。，"
_SCRIPT_WEIGHTS = {
    "manga": {"japanese": 68, "chinese": 8, "latin": 16, "accented": 3, "cyrillic": 2, "korean": 3},
    "western": {
        "latin": 46,
        "accented": 14,
        "cyrillic": 8,
        "arabic": 6,
        "devanagari": 1,
        "japanese": 9,
        "chinese": 7,
        "korean": 9,
    },
    "webtoon": {"latin": 48, "accented": 5, "korean": 27, "japanese": 7, "chinese": 8, "cyrillic": 3, "arabic": 2},
}
_TYPE_SIZES = {"manga": (0.011, 0.022), "western": (0.0075, 0.023), "webtoon": (0.016, 0.04)}
"""Of horizontal lettering, as shares of a page's height."""


@dataclass(frozen=True)
class Block:
    mask: Array
    size: float
    """The type size, in pixels."""


@dataclass(frozen=True)
class Hand:
    """A book's lettering."""

    script: str
    vertical: bool
    size: float
    """The type size, as a share of a page's height."""
    font: Font
    weight: int
    leading: float
    furigana: float
    capitals: bool
    wordiness: float
    breadth: float
    """How far letters are widened."""
    tremor: float
    """How far strokes stray from the font's, in type sizes. It makes a few fonts into many hands."""

    @classmethod
    def random(cls, rng: Random, style: str) -> "Hand":
        weights = _SCRIPT_WEIGHTS[style]
        name = rng.choices(list(weights), list(weights.values()))[0]
        script = SCRIPTS[name]
        vertical = name in ("japanese", "chinese") and rng.random() < (0.95 if style == "manga" else 0.2)
        capitals = not script.square and rng.random() < 0.55
        size = rng.uniform(0.0125, 0.026) if vertical else log_uniform(rng, *_TYPE_SIZES[style])
        if script.square:
            leading = rng.uniform(1.1, 1.65)
        else:
            leading = rng.uniform(0.85, 1.4) if capitals else rng.uniform(1, 1.9 if name == "arabic" else 1.55)
        return cls(
            script=name,
            vertical=vertical,
            size=max(size, 0.011) if script.square else size,
            font=rng.choice(script.fonts),
            weight=rng.choice([0, 0, 1, 1, 2] if script.square else [0, 0, 0, 1, 1]),
            leading=leading,
            furigana=rng.choice([0, 0, 0.15, 0.9]) if name == "japanese" else 0,
            capitals=capitals,
            wordiness=rng.uniform(0.6, 1.4) * min(1, 0.016 / size) ** (0 if vertical else 0.5),
            breadth=rng.uniform(0.8, 1.1) if script.square else rng.uniform(0.65, 1.3),
            tremor=rng.choice([0, 0, rng.uniform(0.04, 0.17)]) * (0.3 if vertical else 1),
        )

    @property
    def _letter_width(self) -> float:
        """Roughly, in type sizes."""
        return self.breadth * (1 if SCRIPTS[self.script].square else 0.6 if self.capitals else 0.5)

    def in_another_font(self, rng: Random) -> "Hand":
        return replace(self, font=rng.choice(SCRIPTS[self.script].fonts), weight=rng.choice([0, 1, 2]))

    def _row(self, rng: Random, length: float, size: float, end: str = "", start: str = "") -> Array:
        """About `length` type sizes of it."""
        line = start + SCRIPTS[self.script].line(rng, max(1, round(length / self._letter_width))) + end
        if rng.random() < 0.08:
            pause = rng.randrange(len(line))
            line = line[:pause] + rng.choice(["... ", " ... ", ",  "]) + line[pause:]
        line = line.upper() if self.capitals else line[0].upper() + line[1:] if rng.random() < 0.4 else line
        stressed = rng.randrange(len(line)) if rng.random() < 0.12 else len(line)
        row = np.hstack(
            [master(self.font, letter, self.weight + 2 * (0 <= n - stressed < 6)) for n, letter in enumerate(line)]
        )
        return scaled(row, row.shape[1] * size / EM * self.breadth, CELL * size / EM)

    def paragraph(self, rng: Random, size: float, width: float, count: int) -> Array:
        """Justified, but for its last line."""
        block = np.zeros((int(size * (self.leading * count + 1.4)), int(width)), dtype=np.uint8)
        for index in range(count):
            length = width * (rng.uniform(0.2, 1) if index == count - 1 else 1)
            row = self._row(rng, length / size * 0.9, size)
            stamp(block, scaled(row, min(length, 1.3 * row.shape[1]), len(row)), 0, index * size * self.leading)
        return trimmed(block)

    def block(self, rng: Random, page_height: float, caption: bool, loudness: float | None = None) -> Block:
        if loudness is None:
            levels = [1, rng.uniform(0.6, 0.9), rng.uniform(1.15, 1.6), rng.uniform(1.6, 2.8)]
            loudness = rng.choices(levels, (72, 9, 13, 6))[0]
        size = max(4.0, self.size * page_height * loudness)
        hand = self.in_another_font(rng) if rng.random() < (0.6 if loudness > 1.15 else 0.08) else self
        if self.vertical and rng.random() < 0.96:
            mask = hand._columns(rng, size, loudness)
        else:
            mask = hand._rows(rng, size, loudness, caption, widest=0.62 * page_height / size)
        if self.tremor:
            mask = warped(rng, np.pad(mask, math.ceil(size * self.tremor)), size * 0.4, size * self.tremor)
        return Block(trimmed(mask), size)

    def _columns(self, rng: Random, size: float, loudness: float) -> Array:
        count = rng.choices([1, 2, 3, 4, 5, 6], (24, 32, 26, 12, 4, 2) if loudness < 1.5 else (55, 35, 10, 0, 0, 0))[0]
        longest = max(1, round(rng.triangular(1 if count == 1 else 3.5, 11, 6) * self.wordiness / loudness**0.3))
        script = SCRIPTS[self.script]
        lines = [script.line(rng, max(1, round(longest * rng.uniform(0.4, 1.1)))) for _ in range(count)]
        lines[-1] += rng.choice(["", "", "", "", "…", "……", "！", "？", "‼", "⁉", "…？", "ー", "〜", "――"])
        if rng.random() < 0.06:
            lines = [rng.choice(["…", "……", "………", "！", "？", "⁉", "…！", "‼"])]
        elif rng.random() < 0.08:
            lines[0] = "…" + lines[0]
        pitch = size * max(self.leading, 1.5 * (self.furigana > 0.5))
        indent = rng.choice([0] * 9 + [1])
        height = size * (max(map(len, lines)) + len(lines) + 1)
        block = np.zeros((int(height), int(pitch * len(lines) + size)), np.uint8)
        for column, line in enumerate(lines):
            x = pitch * (len(lines) - 1 - column)
            top = size * column * indent
            for row, character in enumerate(line):
                glyph = master(GOTHIC if character in KANJI else self.font, character, self.weight)[4:74]
                if character in _TURNED or character in _RAISED:
                    glyph = np.ascontiguousarray(np.rot90(glyph, 1 if character in _TURNED else 2))
                stamp(block, scaled(glyph, size, size * 1.08), x, top + row * size)
                if character in KANJI and rng.random() < self.furigana:
                    for half in (0, 0.5):
                        ruby = scaled(master(self.font, rng.choice(HIRAGANA), 1), size * 0.46, size * 0.58)
                        stamp(block, ruby, x + size, top + (row + half) * size)
        return block

    def _rows(self, rng: Random, size: float, loudness: float, caption: bool, widest: float) -> Array:
        """`widest` is in type sizes."""
        count = max(1, round(rng.choice([1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 7]) * self.wordiness / loudness**0.3))
        longest = (
            rng.uniform(4, 26) if caption else rng.choice([2, 7, 12]) * rng.random() + count * rng.uniform(0.7, 2.6)
        )
        longest = min(longest / max(1, loudness) ** 0.5, widest * 0.8)
        if caption and loudness <= 1 and rng.random() < 0.1:
            return self.paragraph(rng, size, size * min(widest, rng.uniform(12, 28)), rng.randint(3, 11))
        ending = rng.choice(
            ["", ".", ".", "!", "?", "...", "...", "!!", "!!!", " !", " ?!", "...?", " ...", " ?", "  !"]
        )
        lone_marks = count == 1 and rng.random() < (0.22 if loudness > 1.15 else 0.08)
        if lone_marks:
            marks = rng.choice(["?", "!", "?!", "!!", "...", "?!!", "...!", "?..."])
            row = np.hstack([master(self.font, mark, self.weight + 1) for mark in marks])
            row = transformed(row, lean=rng.choice([0, 0.25]))
            return scaled(row, row.shape[1] * size / EM * 1.3, CELL * size / EM * rng.uniform(1.2, 2))
        odd_line = rng.randrange(count) if count > 1 and rng.random() < 0.14 else None
        raggedness = rng.choice([0.1, 0.25, 0.5, 0.8])
        rows = []
        for index in range(count):
            bulge = 1 if caption else 1 - 0.5 * abs(2 * (index + 0.5) / count - 1) ** 2
            is_last = index == count - 1
            length = longest * bulge * rng.uniform(0.3 if is_last and index else 1 - raggedness, 1)
            if index == 0 < count - 1 and rng.random() < 0.15:
                length *= 0.2
            start = rng.choice(["...", "...", "... ", '"', "-"]) if rng.random() < (0.04 if index else 0.16) else ""
            emphasis = rng.choice([0.75, 1.3, 1.5, 1.9]) if index == odd_line else 1
            hand = self.in_another_font(rng) if index == odd_line else self
            rows.append(hand._row(rng, length / emphasis, size * emphasis, ending * is_last, start))
        lean = rng.choice([0, 0.25] if loudness > 1.15 else [0, 0, 0, 0, 0.2])
        rows = [transformed(row, lean=lean) for row in rows] if lean else rows
        pitches = [len(row) * EM / CELL * self.leading for row in rows]
        width = max(row.shape[1] for row in rows)
        block = np.zeros((int(sum(pitches) + max(map(len, rows))), width), dtype=np.uint8)
        alignment = rng.choices([0.5, 0, 1], (3, 6, 1) if caption else (20, 2, 0.5))[0]
        for row, top in zip(rows, np.cumsum([0, *pitches]), strict=False):
            stamp(block, row, (width - row.shape[1]) * alignment, top)
        return block

    def sound_effect(self, rng: Random, page_height: float) -> Block:
        """A few large, crooked, hand-drawn-looking letters."""
        script = SCRIPTS[self.script]
        size = page_height * log_uniform(rng, 0.018, 0.26)
        count = rng.randint(2, 6) if size < 0.1 * page_height else rng.randint(1, 3)
        downwards = self.vertical and rng.random() < 0.6
        step = np.array([rng.uniform(0, 0.6), 0.85] if downwards else [rng.uniform(0.65, 0.9), rng.uniform(0, 0.4)])
        places = step * np.arange(count)[:, None] * EM
        if rng.random() < 0.5:
            across = 0 if downwards else 1
            places[:, across] = places[::-1, across]
        block = np.zeros((int(places[-1:].max() + places[0].max()) + 2 * CELL,) * 2, dtype=np.uint8)
        font = rng.choice(script.loud_fonts)
        weight = rng.choice([0, 1, 2, 3, 5])
        lean = rng.uniform(-0.4, 0.4)
        for place in places:
            glyph = transformed(master(font, rng.choice(script.loud), weight), rng.uniform(-20, 20), lean)
            stamp(block, scaled(glyph, *np.multiply(glyph.shape[::-1], rng.uniform(0.7, 1.1))), *place)
        block = trimmed(warped(rng, np.pad(trimmed(block), 8), rng.choice([5, 14, 30]), rng.uniform(0, 7)))
        stretch = rng.uniform(0.8, 1.4)
        mask = scaled(block, block.shape[1] * size / EM / stretch, len(block) * size / EM * stretch)
        if size > EM:  # enlarging has blurred its edges
            mask = cv2.addWeighted(mask, size / EM, mask, 0, 128 * (1 - size / EM))
        return Block(trimmed(mask), size)

    def page_number(self, rng: Random, page_height: float) -> Array:
        digits = np.hstack([master(GOTHIC, digit, 0) for digit in str(rng.randint(1, 199))])
        return trimmed(scaled(digits, *(np.array(digits.shape[::-1]) * page_height * 0.012 / EM)))
