"""PDF pages as pictures."""

import atexit
import math
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

import pypdfium2
from PIL import Image

from komatrain.datasets.io.limits import check_size
from komatrain.datasets.io.paged import Paged
from komatrain.errors import UserError

DRAWN_DPI = 200
_one_at_a_time = threading.RLock()  # PDFium isn't thread-safe, even across documents


def _scale(page: Any) -> float:
    """Pixels per point: a scanned page keeps the resolution of its scan."""
    objects = list(page.get_objects(max_depth=1))
    if len(objects) == 1 and isinstance(objects[0], pypdfium2.PdfImage):
        left, bottom, right, top = objects[0].get_bounds()
        if (right - left) * (top - bottom) > 0.5 * math.prod(page.get_size()):
            return float(max(objects[0].get_px_size()) / max(right - left, top - bottom))
    return DRAWN_DPI / 72


def _close(document: Any) -> None:
    with _one_at_a_time:
        document.close()


class Pdf(Paged):
    def __init__(self, source: IO[bytes], where: str) -> None:
        try:
            with _one_at_a_time:
                self._document = pypdfium2.PdfDocument(source, autoclose=True)
                count = len(self._document)
        except pypdfium2.PdfiumError as error:
            raise UserError(f"{where} isn't a readable PDF: {error} Replace it, or save it again.") from None
        super().__init__(where, range(count), os.fstat(source.fileno()).st_size)
        # pypdfium2 complains of documents that are open at exit, before a finalizer would run by itself.
        atexit.register(weakref.finalize(self, _close, self._document))

    @contextmanager
    def _page(self, index: int) -> Iterator[tuple[Any, tuple[int, int]]]:
        try:
            with _one_at_a_time, closing(self._document[index]) as page:
                scale = _scale(page)
                width, height = (max(1, round(side * scale)) for side in page.get_size())
                check_size(f"{self.where} ({index})", width, height)
                yield page, (width, height)
        except pypdfium2.PdfiumError as error:
            raise UserError(f"{self.where} ({index}) can't be read: {error}") from None

    def page_size(self, index: int) -> tuple[int, int]:
        with self._page(index) as (_, size):
            return size

    def picture(self, index: int) -> Image.Image:
        with self._page(index) as (page, (width, height)):
            # PDFium rounds sizes up, so stay a hair under the whole number.
            scale = min((width - 1e-6) / page.get_width(), (height - 1e-6) / page.get_height())
            with closing(page.render(scale=scale)) as bitmap:
                picture: Image.Image = bitmap.to_pil().convert("RGB")
        return picture if picture.size == (width, height) else picture.resize((width, height))
