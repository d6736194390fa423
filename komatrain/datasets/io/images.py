"""The one image loader. Training, prediction and reports all get their pixels here."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, NamedTuple

import cv2
import numpy as np
from msgspec.structs import replace
from PIL import ExifTags, Image, ImageOps

from komatrain.datasets.io.containers import locate, paged
from komatrain.datasets.io.decoders import opened_image
from komatrain.datasets.io.kinds import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from komatrain.datasets.io.slices import Strip
from komatrain.errors import UserError
from komatrain.geometry import Array
from komatrain.pages import Page

REDUCTIONS = (2, 4, 8)
"""A JPEG can be decoded this many times smaller, each pixel being the mean of a square."""
FAINTEST_INK = 24


class Address(NamedTuple):
    """Where a file is: on disk, an entry of an archive, or a page of a PDF or TIFF."""

    path: str
    member: str | int | None = None
    encoding: str | None = None
    """Of the names in a ZIP that doesn't state one."""

    def __str__(self) -> str:
        return self.path if self.member is None else f"{self.path} ({self.member})"

    @property
    def virtual_path(self) -> str:
        """The path with forward slashes, as if archives were folders."""
        path = self.path.replace(os.sep, "/")
        return path if self.member is None else f"{path}/{self.member}"

    @property
    def file_name(self) -> str:
        return self.virtual_path.rpartition("/")[2]

    def read_bytes(self) -> bytes:
        if isinstance(self.member, str):
            archive, name = locate(self.path, self.member, self.encoding)
            return archive.read(name)
        return Path(self.path).read_bytes()

    def file_size(self) -> int:
        if isinstance(self.member, str):
            archive, name = locate(self.path, self.member, self.encoding)
            return archive.size(name)
        return os.stat(self.path).st_size


class Held(Address):
    """An image in memory. `path` is only what messages call it."""

    content: bytes | Array
    """A file's bytes, or upright 8-bit pixels."""

    @classmethod
    def of(cls, name: str, content: bytes | Array) -> "Held":
        held = cls(name)
        held.content = content
        return held


class HeldPage(Page, frozen=True, kw_only=True, gc=False):
    """A page whose image is in memory, so its `image` is None."""

    held: Held


def address_of(page: Page) -> Address:
    if isinstance(page, HeldPage):
        return page.held
    if page.image is None:
        raise UserError(f"Page {page.name} has no image. Prepare it with its images: see --images.")
    return Address(page.image, page.member, page.member_encoding)


class Header(NamedTuple):
    width: int
    height: int
    orientation: int = 1
    """The EXIF orientation, which `width` and `height` already allow for."""


def _stream(address: Address) -> IO[bytes]:
    if isinstance(address, Held) and isinstance(address.content, bytes):
        return io.BytesIO(address.content)
    # Given a path, Pillow maps an uncompressed TIFF into memory, and then misreads a turned one.
    return open(address.path, "rb") if address.member is None else io.BytesIO(address.read_bytes())


@contextmanager
def _opened(address: Address) -> Iterator[Image.Image]:
    try:
        source = _stream(address)
    except FileNotFoundError:
        raise UserError(f"{address}: no such image. If it moved, `komatrain relink` finds it again.") from None
    except (PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise UserError(f"{address} can't be opened: {error.strerror}.") from None
    with source, opened_image(source, address) as image:
        yield image


def _orientation(image: Image.Image) -> int:
    # Asking a PNG for absent EXIF makes Pillow decode all of it.
    if image.format in ("PNG", "JPEG") and not {"exif", "xmp", "Raw profile type exif"} & image.info.keys():
        return 1
    return int(image.getexif().get(ExifTags.Base.Orientation) or 1)


def read_header(address: Address) -> Header:
    if isinstance(address, Held) and isinstance(address.content, np.ndarray):
        return Header(*address.content.shape[1::-1])
    if isinstance(address.member, int):
        return Header(*paged(address.path).page_size(address.member))
    with _opened(address) as image:
        orientation = _orientation(image)
        turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"  # Pillow turns a TIFF's size itself
        return Header(*(image.size[::-1] if turned else image.size), orientation)


def eight_bit(image: Image.Image) -> Array:
    if image.mode.startswith("I"):
        return (np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def load_image(address: Address, scale: float = 1.0) -> Array:
    """Upright 8-bit pixels, grey or RGB. With a `scale`, a JPEG may come smaller, but no smaller than that."""
    if isinstance(address, Held) and isinstance(address.content, np.ndarray):
        return address.content
    if isinstance(address.member, int):
        return eight_bit(paged(address.path).picture(address.member))
    with _opened(address) as image:
        turned = _orientation(image) != 1
        image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
        return eight_bit(ImageOps.exif_transpose(image) if turned else image)


def resized(pixels: Array, width: int, height: int) -> Array:
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinking = width < pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def _reduced(pixels: Array, scale: float) -> Array:
    """As a JPEG would have been decoded, so that a page's format doesn't change what a model sees of it."""
    spare = min(side // math.ceil(side * scale) for side in pixels.shape[:2])
    for _ in range(sum(factor <= spare for factor in REDUCTIONS)):
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:
            pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        pixels = resized(pixels, pixels.shape[1] // 2, len(pixels) // 2)
    return pixels


def single_channel_if_grey(pixels: Array) -> Array:
    if pixels.ndim == 2:
        return pixels
    red, green, blue = cv2.split(pixels)
    return green if max(cv2.norm(red, green, cv2.NORM_INF), cv2.norm(blue, green, cv2.NORM_INF)) <= 2 else pixels


def as_rgb(pixels: Array) -> Array:
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def as_grey(pixels: Array) -> Array:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def window_of(page: Page, pixels: Array) -> Array:
    """The page's part of its image, which may have been decoded at a smaller scale."""
    height, width = pixels.shape[:2]
    if abs(width * page.height - height * page.width) > page.width + page.height:
        raise UserError(
            f"{address_of(page)} isn't {page.width} x {page.height} px, as page {page.name} says. Prepare it again."
        )
    x0, y0, x1, y1 = (
        round(v * s) for v, s in zip(page.bounds, (width / page.width, height / page.height) * 2, strict=True)
    )
    return pixels[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]


def load_page(page: Page, scale: float = 1.0) -> Array:
    """The page's window at a scale. A grey page has one channel."""
    return load_page_at(page, [scale])[0]


def load_page_at(page: Page, scales: Sequence[float]) -> list[Array]:
    """Only a JPEG decodes smaller, so any other picture is decoded once for all the scales."""
    if isinstance(page, Strip):
        return _drawn_from_slices(page, scales) if scales else []
    scaled = {}
    is_whole = False
    for scale in sorted(scales):
        if not is_whole:
            image = load_image(address_of(page), scale)
            pixels = single_channel_if_grey(window_of(page, image))
            is_whole = image.shape[1] == page.width
        size = (max(1, round(side * scale)) for side in page.size)
        scaled[scale] = resized(_reduced(pixels, scale) if is_whole else pixels, *size)
    return [scaled[scale] for scale in scales]


def _drawn_from_slices(strip: Strip, scales: Sequence[float]) -> list[Array]:
    """Each slice is scaled as it is read, so the strip is never held at full size."""
    left, top, right, bottom = strip.bounds
    sizes = [[max(1, round(side * scale)) for side in strip.size] for scale in scales]
    parts: list[list[Array]] = [[] for _ in scales]
    for own, (start, end) in zip(strip.slices, pairwise(strip.cuts), strict=True):
        across, down = own.width / strip.width, own.height / (end - start)
        start, end, offset = max(start, top), min(end, bottom), start
        x0, y0 = int(left * across), int((start - offset) * down)
        x1, y1 = min(math.ceil(right * across), own.width), min(math.ceil((end - offset) * down), own.height)
        image = load_image(address_of(own), max(scales) / across)
        pixels = single_channel_if_grey(window_of(replace(own, window=(x0, y0, x1, y1)), image))
        for part, (width, height) in zip(parts, sizes, strict=True):
            first, last = (round((row - top) * height / (bottom - top)) for row in (start, end))
            if last > first:
                part.append(resized(pixels, width, last - first))
    is_grey = all(piece.ndim == 2 for part in parts for piece in part)
    return [np.concatenate(part if is_grey else [as_rgb(piece) for piece in part]) for part in parts]


def is_blank(pixels: Array) -> bool:
    """No ink: scanner noise and tinted paper don't count."""
    smooth = cv2.blur(pixels, (3, 3))
    return all(np.ptp(channel) < FAINTEST_INK for channel in cv2.split(smooth))


def encode(pixels: Array, suffix: str, quality: int = 92) -> bytes:
    """OpenCV writes a PNG three times as fast as Pillow does, and a sixth larger."""
    ordered = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    written, data = cv2.imencode(suffix, ordered, (cv2.IMWRITE_JPEG_QUALITY, quality) if suffix == ".jpg" else ())
    if not written:
        raise UserError(f"A picture of {pixels.shape[1]:,} x {len(pixels):,} px is too large for a {suffix} file.")
    return data.tobytes()
