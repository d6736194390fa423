"""PDF pages as pictures."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import pypdfium2
from PIL import Image

from komatrain.errors import UserError

DRAWN_DPI = 200
_one_at_a_time = threading.RLock()  # PDFium isn't thread-safe, even across documents


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    try:
        with _one_at_a_time, closing(pypdfium2.PdfDocument(path)) as document:
            yield document
    except pypdfium2.PdfiumError as error:
        raise UserError(f"{path} isn't a readable PDF: {error}") from None


def _scale(page: Any) -> float:
    """Pixels per point: a scanned page keeps the resolution of its scan."""
    objects = list(page.get_objects(max_depth=1))
    if len(objects) == 1 and isinstance(objects[0], pypdfium2.PdfImage):
        left, bottom, right, top = objects[0].get_bounds()
        if (right - left) * (top - bottom) > 0.5 * math.prod(page.get_size()):
            return float(max(objects[0].get_px_size()) / max(right - left, top - bottom))
    return DRAWN_DPI / 72


def page_count(path: str) -> int:
    with _opened(path) as document:
        return len(document)


def page_size(path: str, index: int) -> tuple[int, int]:
    with _opened(path) as document, closing(document[index]) as page:
        width, height = (max(1, round(side * _scale(page))) for side in page.get_size())
        return width, height


def render(path: str, index: int) -> Image.Image:
    width, height = page_size(path, index)
    with _opened(path) as document, closing(document[index]) as page:
        # PDFium rounds sizes up, so stay a hair under the whole number.
        scale = min((width - 1e-6) / page.get_width(), (height - 1e-6) / page.get_height())
        with closing(page.render(scale=scale)) as bitmap:
            picture: Image.Image = bitmap.to_pil().convert("RGB")
    return picture if picture.size == (width, height) else picture.resize((width, height))
