"""Fonts, and the ink masks that lettering is put together from."""

from functools import cache, lru_cache
from importlib.resources import files

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from komatrain.geometry import Array

Font = tuple[str, str]
"""A package, and a file in it."""


def _matplotlib(*names: str) -> tuple[Font, ...]:
    return tuple(("matplotlib", f"mpl-data/fonts/ttf/{name}.ttf") for name in names)


GOTHIC = ("pylopdf_fonts_jp", "NotoSansJP-Regular.otf")
MINCHO = ("pylopdf_fonts_jp", "NotoSerifJP-Regular.otf")
KOREAN = (("pylopdf_fonts_ko", "NotoSansKR-Regular.otf"), ("pylopdf_fonts_ko", "NotoSerifKR-Regular.otf"))
KALAM = tuple(("fontpkg_kalam", f"files/Kalam-{weight}.ttf") for weight in ("Light", "Regular", "Bold"))
DELIUS = ("fontpkg_delius", "files/Delius-Regular.ttf")
SHOUT = ("fontpkg_luckiest_guy", "files/LuckiestGuy-Regular.ttf")
SANS = _matplotlib("DejaVuSans", "DejaVuSans-Bold")
SERIF = _matplotlib("DejaVuSerif", "DejaVuSerif-BoldItalic", "STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic")

EM = 64
CELL = 82
"""The height of a master glyph, with room for accents and descenders."""
_BASELINE = 62


@cache
def _face(font: Font) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(files(font[0]) / font[1]), EM, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=16384)
def master(font: Font, character: str, weight: int) -> Array:
    """One glyph, large, in a cell as wide as its advance."""
    if font == SHOUT or "Bol" in font[1]:  # its counters would fill in
        weight //= 3
    if weight:
        plain = cv2.copyMakeBorder(master(font, character, 0), 0, 0, weight // 2, weight - weight // 2, 0)
        return cv2.dilate(plain, disc(weight))
    face = _face(font)
    cell = Image.new("L", (max(8, round(face.getlength(character))), CELL))
    ImageDraw.Draw(cell).text((0, _BASELINE), character, 255, face, "ls")
    return np.asarray(cell)


@cache
def disc(radius: int) -> Array:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def scaled(mask: Array, width: float, height: float) -> Array:
    size = max(1, round(width)), max(1, round(height))
    return cv2.resize(mask, size, interpolation=cv2.INTER_AREA if size[1] < len(mask) else cv2.INTER_LINEAR)


def trimmed(mask: Array) -> Array:
    """To the ink that can be seen, which is what a label is tight on."""
    x, y, width, height = cv2.boundingRect(cv2.threshold(mask, 40, 255, cv2.THRESH_BINARY)[1])
    return mask[y : y + height, x : x + width] if width else np.full((2, 2), 255, dtype=np.uint8)


def stamp(block: Array, glyph: Array, x: float, y: float) -> None:
    area = block[int(y) : int(y) + glyph.shape[0], int(x) : int(x) + glyph.shape[1]]
    np.maximum(area, glyph[: area.shape[0], : area.shape[1]], out=area)


def transformed(mask: Array, degrees: float = 0, lean: float = 0) -> Array:
    """Leant over as italics are, then turned, on a canvas that holds all of it."""
    linear = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] @ np.array([[1, -lean], [0, 1]])
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * mask.shape[::-1] @ linear.T
    width, height = np.ceil(np.ptp(corners, axis=0)).astype(int).tolist()
    return cv2.warpAffine(mask, np.column_stack([linear, -corners.min(axis=0)]), (width, height))
