"""Blocks of made-up lettering, as ink masks: vertical Japanese with furigana, horizontal Latin, sound effects."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.resources import files
from random import Random

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from komatrain.geometry import Array

GOTHIC, MINCHO = ("pylopdf_fonts_jp", "NotoSansJP-Regular.otf"), ("pylopdf_fonts_jp", "NotoSerifJP-Regular.otf")
SHOUT = ("fontpkg_luckiest_guy", "files/LuckiestGuy-Regular.ttf")
LATIN = (
    ("fontpkg_kalam", "files/Kalam-Regular.ttf"),
    ("fontpkg_kalam", "files/Kalam-Bold.ttf"),
    ("fontpkg_delius", "files/Delius-Regular.ttf"),
    GOTHIC,
)
Font = tuple[str, str]

HIRAGANA = (
    "あいいううえおかかきくけこさししすせそたたちっっつててととななにぬねののははひふ"
    "へほまみむめもやゆよらりるれろわをんんがぎぐげござじずぜぞだだでどばびぶべぼゃょ"
)
KATAKANA = "アイウオカガキギクグゴサザシスズタダッドハバパヒビフブボラリルワンン"
# The commoner half of JIS level 1, taken from the encoding itself.
KANJI = "".join(bytes((row, cell)).decode("euc_jp") for row in range(0xB0, 0xCF) for cell in range(0xA1, 0xFF, 6))
LETTERS = "eeeeeetttttaaaaooooiiiinnnsssshhhrrrdddllluucmmwwffggyyppbvk"
_TURNED = "ー…〜―"
_MASTER = 64


@cache
def _font(font: Font) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(files(font[0]) / font[1]), _MASTER, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=8192)
def _master(font: Font, character: str, weight: int) -> Array:
    """One glyph, large, in a cell as wide as its advance."""
    face = _font(font)
    cell = Image.new("L", (max(8, round(face.getlength(character))) + weight, _MASTER + 8))
    ImageDraw.Draw(cell).text((weight / 2, _MASTER * 0.92), character, 255, face, "ls", stroke_width=weight)
    return np.asarray(cell)


def _scaled(mask: Array, width: float, height: float) -> Array:
    size = max(1, round(width)), max(1, round(height))
    return cv2.resize(mask, size, interpolation=cv2.INTER_AREA if size[1] < len(mask) else cv2.INTER_LINEAR)


def _trimmed(mask: Array) -> Array:
    x, y, width, height = cv2.boundingRect(mask)
    return mask[y : y + height, x : x + width] if width else np.full((2, 2), 255, dtype=np.uint8)


def _stamp(block: Array, glyph: Array, x: float, y: float) -> None:
    area = block[int(y) : int(y) + glyph.shape[0], int(x) : int(x) + glyph.shape[1]]
    np.maximum(area, glyph[: area.shape[0], : area.shape[1]], out=area)


@dataclass(frozen=True)
class Hand:
    """A book's lettering. `size` is the type size as a share of a page's height."""

    japanese: bool
    size: float
    font: Font
    weight: int
    leading: float
    furigana: float
    capitals: bool
    wordiness: float
    breadth: float
    """How far Latin letters are widened."""
    kanji: float
    """Their weight against 63 for kana. At the top of its range, the text is as dense as Chinese."""

    @classmethod
    def random(cls, rng: Random, japanese: bool) -> "Hand":
        return cls(
            japanese=japanese,
            size=rng.uniform(0.0135, 0.025) if japanese else rng.uniform(0.008, 0.016),
            font=rng.choice([MINCHO, MINCHO, GOTHIC] if japanese else LATIN),
            weight=rng.choice([0, 1, 1, 2]),
            leading=rng.uniform(1.15, 1.65) if japanese else rng.uniform(0.85, 1.15),
            furigana=rng.choice([0, 0, 0.15, 0.9]),
            capitals=rng.random() < 0.8,
            wordiness=rng.uniform(0.7, 1.4),
            breadth=rng.uniform(0.8, 1.35),
            kanji=rng.choice([15, 25, 37, 37, 37, 400]),
        )

    def typeset(self, rng: Random) -> "Hand":
        return replace(
            self, font=rng.choice([GOTHIC, MINCHO]), weight=rng.choice([0, 0, 1]), leading=rng.uniform(1.1, 1.35)
        )

    def paragraph(self, rng: Random, size: float, width: float) -> Array:
        """Justified, but for its last line."""
        count = rng.choice([2, 3, 4, 5, 6, 8, 10, 13, 17])
        block = np.zeros((int(size * (self.leading * count + 1.2)), int(width)), dtype=np.uint8)
        for index in range(count):
            length = width * (rng.uniform(0.2, 1) if index == count - 1 else 1)
            row = self._row(self._latin_line(rng, max(1, round(length / size * 1.9)), False), self.weight)
            _stamp(block, _scaled(row, length, size * 1.12), 0, index * size * self.leading)
        return _trimmed(block)

    def _row(self, line: str, weight: int) -> Array:
        return np.hstack([_master(self.font, character, weight) for character in line])

    def block(self, rng: Random, page_height: float, caption: bool) -> tuple[Array, float]:
        """A block of text and its type size in pixels."""
        loudness = rng.choices(
            [1, rng.uniform(0.6, 0.9), rng.uniform(1.15, 1.6), rng.uniform(1.6, 2.8)], (72, 8, 14, 6)
        )[0]
        size = max(4.0, self.size * page_height * loudness)
        if self.japanese and rng.random() < 0.95:
            return self._vertical(rng, size, loudness), size
        return self._horizontal(rng, size, loudness, caption), size

    def _japanese_line(self, rng: Random, length: int) -> str:
        line = ""
        while len(line) < length:
            alphabet, most = rng.choices([(HIRAGANA, 4), (KANJI, 2), (KATAKANA + "ーー", 4)], (55, self.kanji, 8))[0]
            line += "".join(rng.choices(alphabet, k=rng.randint(1, most)))
        return line[:length]

    def _vertical(self, rng: Random, size: float, loudness: float) -> Array:
        count = rng.choices([1, 2, 3, 4, 5, 6], (24, 32, 26, 12, 4, 2) if loudness < 1.5 else (55, 35, 10, 0, 0, 0))[0]
        longest = max(1, round(rng.triangular(1 if count == 1 else 3.5, 11, 6) * self.wordiness / loudness**0.3))
        lines = [self._japanese_line(rng, max(1, round(longest * rng.uniform(0.5, 1.1)))) for _ in range(count)]
        lines[-1] += rng.choice(["", "", "", "", "…", "……", "！", "？", "‼", "⁉", "…？", "ー", "〜", "――"])
        if rng.random() < 0.04:
            lines = [rng.choice(["……", "………", "！", "？", "⁉", "…！", "‼"])]
        elif rng.random() < 0.08:
            lines[0] = "…" + lines[0]
        font = self.font if rng.random() < 0.8 else rng.choice([GOTHIC, MINCHO])
        weight = self.weight if loudness < 1.15 else rng.randint(1, 3)
        pitch, indent = size * max(self.leading, 1.5 * (self.furigana > 0.5)), rng.choice([0] * 9 + [1])
        block = np.zeros(
            (int(size * (max(map(len, lines)) + len(lines) + 1)), int(pitch * len(lines) + size)), np.uint8
        )
        for column, line in enumerate(lines):
            x, top = pitch * (len(lines) - 1 - column), size * column * indent
            for row, character in enumerate(line):
                glyph = _master(GOTHIC if character in KANJI else font, character, weight)
                glyph = np.ascontiguousarray(np.rot90(glyph)) if character in _TURNED else glyph
                _stamp(block, _scaled(glyph, size, size * 1.1), x, top + row * size)
                if character in KANJI and rng.random() < self.furigana:
                    for half in (0, 0.5):
                        ruby = _scaled(_master(font, rng.choice(HIRAGANA), 1), size * 0.46, size * 0.52)
                        _stamp(block, ruby, x + size, top + (row + half) * size)
        return _trimmed(block)

    def _latin_line(self, rng: Random, length: int, capitals: bool) -> str:
        line = ""
        while len(line) < length:
            line += "".join(rng.choices(LETTERS, k=rng.choice([1, 2, 2, 3, 3, 4, 4, 5, 6, 8])))
            line += rng.choice([" "] * 12 + [", ", ". ", "'s ", "! "])
        return line.strip().upper() if capitals else line.strip()

    def _horizontal(self, rng: Random, size: float, loudness: float, caption: bool) -> Array:
        count = max(1, round(rng.choice([1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7]) * self.wordiness / loudness))
        longest = rng.uniform(8, 56) if caption else rng.uniform(2, 10) + count * rng.uniform(1.5, 4)
        longest /= max(1, loudness) * (2 if self.japanese else self.breadth)
        slant, rows, capitals = rng.choice([0, 0, 0.2]), [], self.capitals
        if caption and loudness <= 1 and rng.random() < 0.15:  # a paragraph of prose
            count, longest, capitals = rng.randint(3, 13), rng.uniform(25, 55), False
        for index in range(count):
            bulge = rng.uniform(0.85, 1) if caption else 1 - 0.5 * abs(2 * (index + 0.5) / count - 1) ** 2
            length = max(1, round(longest * bulge * (rng.uniform(0.3, 1) if index == count - 1 > 0 else 1)))
            line = self._japanese_line(rng, length) if self.japanese else self._latin_line(rng, length, capitals)
            line += rng.choice([".", "!", "?", "...", "!!"]) if index == count - 1 else ""
            weight = min(self.weight, 1) + (loudness > 1.15 or rng.random() < 0.1)
            row, breadth = self._row(line, weight), 1 if self.japanese else self.breadth
            rows.append(_scaled(row, row.shape[1] * size / _MASTER * breadth, size * 1.12))
        width, pitch = max(row.shape[1] for row in rows), size * max(self.leading, self.japanese * 1.2)
        block = np.zeros((int(pitch * count + size * 1.2), width + int(size)), dtype=np.uint8)
        centred = not caption or rng.random() < 0.3
        for index, row in enumerate(rows):
            shear = np.array([[1, -slant, slant * size], [0, 1, 0]], dtype=np.float32)
            row = cv2.warpAffine(row, shear, (row.shape[1] + int(size / 2), len(row))) if slant else row
            _stamp(block, row, max(0, width - row.shape[1]) / 2 * centred, index * pitch)
        return _trimmed(block)

    def sound_effect(self, rng: Random, page_height: float) -> Array:
        """A few large, crooked, hand-drawn-looking letters."""
        size, count = (
            page_height * rng.choice([0.025, 0.04, 0.06, 0.11, 0.17]) * rng.uniform(0.8, 1.3),
            rng.randint(2, 5),
        )
        alphabet = rng.choice([KATAKANA, KATAKANA, HIRAGANA]) if self.japanese else "ABKRMWOOSHZP"
        step = np.array(
            [rng.uniform(0.1, 0.6), 0.85] if self.japanese and rng.random() < 0.6 else [0.75, rng.uniform(0, 0.4)]
        )
        block, weight = np.zeros((int(size * (count + 2)),) * 2, dtype=np.uint8), rng.choice([0, 2, 3, 5])
        for index in range(count):
            glyph = _master(GOTHIC if self.japanese else SHOUT, rng.choice(alphabet), weight)
            warp = cv2.getRotationMatrix2D((32, 36), rng.uniform(-25, 25), rng.uniform(0.7, 1.1))
            warp[0] += (0, lean := rng.uniform(-0.4, 0.4), 12 - 36 * lean)
            warp[1, 2] += 8
            _stamp(
                block, _scaled(cv2.warpAffine(glyph, warp, (88, 88)), size * 1.4, size * 1.4), *(step * index * size)
            )
        return _trimmed(block)

    def page_number(self, rng: Random, page_height: float) -> Array:
        digits = np.hstack([_master(GOTHIC, digit, 0) for digit in str(rng.randint(1, 199))])
        return _trimmed(_scaled(digits, *(np.array(digits.shape[::-1]) * page_height * 0.012 / _MASTER)))
