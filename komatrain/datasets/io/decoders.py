"""Opening an image with the decoder that its first bytes call for."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image

from komatrain.datasets.io.extras import import_extra
from komatrain.datasets.io.kinds import HEAD_BYTES, IMAGE_KINDS, kind_of
from komatrain.datasets.io.limits import MAX_PIXELS, check_size
from komatrain.errors import UserError

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is the limit here


@contextmanager
def decoding_errors(where: object) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise UserError(f"{where} is over the limit of {MAX_PIXELS:,} pixels: slice it.") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{where} is damaged (its header can't be read). Replace it, or take it out.") from None
    except (OSError, SyntaxError, ValueError, RuntimeError, EOFError, TypeError, LookupError, struct.error) as error:
        raise UserError(f"{where} is damaged ({str(error).strip()}). Replace it, or take it out.") from None


def not_an_image(where: object, head: bytes) -> UserError:
    if not head:
        return UserError(f"{where} is empty. Replace it, or take it out.")
    return UserError(f"{where} isn't an image that can be read ({', '.join(IMAGE_KINDS)}). Convert it, or take it out.")


def _jpeg_xl(source: IO[bytes], where: object) -> Image.Image:
    """Upright already. Pillow has no decoder, and the plugin pillow-jxl-plugin 1.3.8 fails under Pillow 13."""
    codecs = import_extra("imagecodecs", "jxl", f"{where} is a JPEG XL image")
    try:
        pixels = codecs.jpegxl_decode(source.read(), index=0)
    except MemoryError:
        raise Image.DecompressionBombError from None
    if pixels.dtype == np.uint16:
        pixels = pixels >> 8
    elif pixels.dtype != np.uint8:
        pixels = (pixels.clip(0, 1) * 255).round()
    return Image.fromarray(pixels.astype(np.uint8))


@contextmanager
def opened_image(source: IO[bytes], where: object) -> Iterator[Image.Image]:
    with decoding_errors(where):
        head = source.read(HEAD_BYTES)
        source.seek(0)
        kind = kind_of(head)
        if kind is None or kind not in IMAGE_KINDS:
            raise not_an_image(where, head)
        if kind == "HEIF":
            import_extra("pillow_heif", "heic", f"{where} is a HEIC image").register_heif_opener()
        with _jpeg_xl(source, where) if kind == "JXL" else Image.open(source, formats=[kind]) as image:
            check_size(where, *image.size)
            yield image
