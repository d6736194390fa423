"""A book's slices joined into one strip, for `predict --join`."""

import numpy as np

from komatrain.datasets.io.images import as_rgb, load_image, resized
from komatrain.datasets.io.inputs import Book
from komatrain.datasets.io.limits import check_size
from komatrain.datasets.io.unreadable import OnUnreadable
from komatrain.errors import UserError
from komatrain.geometry import Array


def joined_strip(book: Book, unreadable: OnUnreadable) -> Array | None:
    """Every slice is scaled to the first one's width. None if no slice can be read."""
    slices: list[Array] = []
    height = 0
    for image in book.images:
        try:
            if isinstance(image, UserError):
                raise image
            pixels = as_rgb(load_image(image))
        except UserError as error:
            unreadable(error)
            continue
        width = (slices[0] if slices else pixels).shape[1]
        rows = max(1, round(len(pixels) * width / pixels.shape[1]))
        height += rows
        check_size(f"Joined, {book.name}", width, height, "use --strip without --join")
        slices.append(resized(pixels, width, rows))
    return np.concatenate(slices) if slices else None
