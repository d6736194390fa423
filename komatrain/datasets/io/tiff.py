"""The pages of a TIFF. The file stays open, because Pillow finds a page by passing all those before it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import IO

from PIL import ExifTags, Image, TiffImagePlugin

from komatrain.datasets.io.decoders import decoding_errors
from komatrain.datasets.io.limits import check_size
from komatrain.datasets.io.paged import Paged
from komatrain.errors import UserError

_THUMBNAIL_OR_MASK = 0b101


class Tiff(Paged):
    def __init__(self, source: IO[bytes], where: str) -> None:
        self._lock = threading.Lock()
        with decoding_errors(where):
            self._image = TiffImagePlugin.TiffImageFile(source)
        indices, damage = [], []
        try:
            for index in count():
                with decoding_errors(f"{where} ({index})"):
                    try:
                        self._image.seek(index)
                    except EOFError:
                        break
                if not self._image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL_OR_MASK:
                    indices.append(index)
        except UserError as error:
            damage.append(error)
        super().__init__(where, indices or [0], os.fstat(source.fileno()).st_size)
        self.problems += damage

    @contextmanager
    def _page(self, index: int) -> Iterator[Image.Image]:
        with self._lock, decoding_errors(f"{self.where} ({index})"):
            self._image.seek(index)
            check_size(f"{self.where} ({index})", *self._image.size)
            yield self._image

    def page_size(self, index: int) -> tuple[int, int]:
        with self._page(index) as image:
            return image.size

    def picture(self, index: int) -> Image.Image:
        with self._page(index) as image:
            return image.copy()
