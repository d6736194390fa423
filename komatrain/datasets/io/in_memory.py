"""What a program may hand over as pages: paths, an image file's bytes, PIL images and arrays."""

import io
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from komatrain.datasets.io.decoders import decoding_errors, opened_image
from komatrain.datasets.io.folders import folder_of
from komatrain.datasets.io.images import Held, eight_bit
from komatrain.datasets.io.inputs import Book, Inputs, gather
from komatrain.datasets.io.kinds import ARCHIVE_KINDS, HEAD_BYTES, kind_of
from komatrain.datasets.io.limits import check_size
from komatrain.datasets.io.unreadable import OnUnreadable
from komatrain.errors import UserError
from komatrain.files import PathLike
from komatrain.geometry import Array

BOOK = "images"
"""The `book` of pages that have no file."""
Picture = PathLike | bytes | bytearray | memoryview | IO[bytes] | Image.Image | Array
_ARRAYS = "Give 8-bit RGB as [height, width, 3], or grey as [height, width]."
_loading = threading.Lock()


def _of_file(content: bytes, name: str) -> bytes:
    """They stay encoded, so that they are decoded just as the file would be."""
    kind = kind_of(content[:HEAD_BYTES])
    is_a_book = kind in (*ARCHIVE_KINDS, "PDF")
    if kind == "TIFF":
        with opened_image(io.BytesIO(content), name) as image:
            is_a_book = getattr(image, "is_animated", False)
    if is_a_book:
        raise UserError(f"{name} is a {kind} file of several pages, not one image. Save it, and give its path.")
    return content


def _of_pil(image: Image.Image, name: str) -> Array:
    check_size(name, *image.size)
    with decoding_errors(name):
        try:
            with _loading:  # Pillow reads an image's file on first use, which two threads can't do at once
                image.load()
        except (AssertionError, AttributeError):  # how Pillow meets the file's absence
            raise UserError(f"{name} was closed before it was read. Give it inside its `with` block.") from None
        return eight_bit(ImageOps.exif_transpose(image))


def _of_array(pixels: Array, name: str) -> Array:
    if pixels.dtype != np.uint8:
        raise UserError(f"{name} is an array of {pixels.dtype}, not uint8. {_ARRAYS}")
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UserError(f"{name} is an array of shape {list(pixels.shape)}. {_ARRAYS}")
    check_size(name, *pixels.shape[1::-1])
    if pixels.shape[2:] == (4,):
        return eight_bit(Image.fromarray(pixels))
    # A copy, since the pages outlive the call, and a camera or a loader fills its buffer again.
    return np.array(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels, order="C")


def _held(picture: object, name: str) -> Held:
    if hasattr(picture, "read") and not isinstance(picture, io.TextIOBase):
        picture = picture.read()
    if isinstance(picture, bytes | bytearray | memoryview):
        return Held.of(name, _of_file(bytes(picture), name))
    if not isinstance(picture, Image.Image | np.ndarray):
        raise UserError(f"{name} is of type {type(picture).__name__}. Give a path, bytes, a PIL image or an array.")
    pixels = _of_pil(picture, name) if isinstance(picture, Image.Image) else _of_array(picture, name)
    if not pixels.size:
        raise UserError(f"{name} has no pixels.")
    return Held.of(name, pixels)


def _one_by_one(given: object) -> Iterable[object]:
    if isinstance(given, np.ndarray):
        return given if given.ndim == 4 else [given]
    is_one = isinstance(given, str | bytes | bytearray | memoryview) or hasattr(given, "read")
    return given if isinstance(given, Iterable) and not is_one else [given]


def _inputs_of(picture: object, number: int, unreadable: OnUnreadable, name_encoding: str | None) -> Inputs:
    if isinstance(picture, str | os.PathLike):
        return gather([Path(picture)], unreadable, name_encoding)
    try:
        return Inputs(books=[Book(BOOK, [_held(picture, f"Image {number}")], None)])
    except UserError as error:
        return Inputs(books=[Book(BOOK, [error], None)])


def _name_among(book: Book, folders: dict[str, list[str]]) -> str:
    """`folders` holds those met so far under each name. A namesake from another is `NAME (2)`."""
    folder = next((folder_of(image) for image in book.images if not isinstance(image, UserError)), "")
    met = folders.setdefault(book.name, [])
    if folder not in met:
        met.append(folder)
    return book.name if folder == met[0] else f"{book.name} ({met.index(folder) + 1})"


def in_given_order(
    given: Picture | Iterable[Picture], unreadable: OnUnreadable, name_encoding: str | None = None
) -> Inputs:
    """Unlike `gather`, it neither sorts nor drops repeats. Neighbours from one folder, or from memory, are one book."""
    inputs = Inputs()
    folders: dict[str, list[str]] = {}
    for number, picture in enumerate(_one_by_one(given)):
        own = _inputs_of(picture, number, unreadable, name_encoding)
        inputs.listed += own.listed
        for book in own.books:
            name = _name_among(book, folders)
            before = inputs.books.pop().images if inputs.books and inputs.books[-1].name == name else ()
            inputs.books.append(Book(name, [*before, *book.images], book.direction))
    return inputs
