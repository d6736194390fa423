"""Pixels in the graph: the twins of `images.py` and `page_scale.py`. A picture is (RGB, row, column), from 0 to 1."""

import ndonnx as ndx
import numpy as np
import spox.opset.ai.onnx.v21 as op

from komatrain.datasets.io.images import FAINTEST_INK, REDUCTIONS
from komatrain.datasets.page_scale import LANDSCAPE, MOST_ENLARGEMENT, PAGE_ASPECT, STRIP_ASPECT
from komatrain.datasets.spreads import HALF_SIZE, could_be_spread, halves_break_off
from komatrain.export.bundle.tracing import (
    applied,
    between,
    constant,
    counting,
    either,
    length,
    mapped,
    number,
    reshaped,
    vector,
    whole,
)
from komatrain.models.ranker.tables import Tensor

BLOCK = 4
"""So many rows of a resized picture come from one small product of matrices."""
LUMA = (0.299, 0.587, 0.114)


def size_of(picture: Tensor) -> Tensor:
    """Width and height."""
    return vector(length(picture, 2), length(picture, 1))


def is_strip(size: Tensor) -> Tensor:
    return ndx.maximum(size[0], size[1]) > STRIP_ASPECT * ndx.minimum(size[0], size[1])


def working_scale(size: Tensor, page_size: Tensor) -> Tensor:
    width, height = size[0], size[1]
    of_a_page = ndx.where(width > LANDSCAPE * height, height, ndx.maximum(width, height))
    page_height = ndx.where(is_strip(size), ndx.minimum(width, height) * PAGE_ASPECT, of_a_page)
    return ndx.minimum(page_size / page_height, MOST_ENLARGEMENT)


def _weights(before: Tensor, after: Tensor, reduction: Tensor, shrinking: Tensor) -> tuple[Tensor, Tensor]:
    """For each block of new rows: which old rows it draws on, and each new row's weights for those.

    They are OpenCV's: by area when shrinking, and else linear. The old rows are first averaged `reduction` at a time.
    """
    reduced = ndx.ceil(before / reduction)
    step = reduced / after
    new = ndx.minimum(reshaped(counting(ndx.ceil(after / BLOCK) * BLOCK), -1, BLOCK, 1), after - 1)
    margin = ndx.where(shrinking & (step >= 1), constant(0), constant(1))
    first = ndx.floor(new[:, :1, :] * step) - margin
    old = first * reduction + counting((ndx.ceil(BLOCK * step) + 1 + 2 * margin) * reduction)
    row = ndx.floor(old / reduction)
    by_area = ndx.minimum(row + 1, (new + 1) * step) - ndx.maximum(row, new * step)
    linear = 1 - abs(row + 0.5 - (new + 0.5) * step)
    weights = ndx.maximum(ndx.where(shrinking, by_area, linear), 0.0)
    return ndx.minimum(ndx.maximum(old[:, 0, :], 0.0), before - 1), weights / ndx.sum(weights, axis=2, keepdims=True)


def _resized_and_turned(table: Tensor, rows: Tensor, reduction: Tensor, shrinking: Tensor, gain: float) -> Tensor:
    """From (old row, column) to (column, new row). A block at a time, so that its old rows stay in the CPU's cache.

    ONNX's Resize can't average by area, and its own filters would show a model other pixels than it was trained on.
    """
    old, weights = _weights(length(table), rows, reduction, shrinking)

    def block(own_rows: Tensor, own_weights: Tensor) -> Tensor:
        # Not `@`, for which ndonnx adds a branch, in case a table is empty.
        return applied(op.matmul, own_weights, number(applied(op.gather, table, own_rows)))

    result = reshaped(mapped(block, whole(old), weights * gain), -1, length(table, 1))

    def turned(own: Tensor) -> Tensor:
        return ndx.permute_dims(own, (1, 0))

    # Even a slice of everything is a copy.
    is_over = length(result) > rows
    return either(is_over, lambda: turned(between(result, vector(0), vector(rows), [0])), lambda: turned(result))


def _as_picture(pixels: Tensor, size: Tensor, reduction: Tensor, gain: float = 1) -> Tensor:
    """From (row, column, channel). The channels ride with the columns, then with the rows, and so come out first."""
    width, height = length(pixels, 1), length(pixels)
    shrinking = size[0] < width
    turned = _resized_and_turned(reshaped(pixels, height, -1), size[1], reduction, shrinking, gain)
    planes = _resized_and_turned(reshaped(turned, width, -1), size[0], reduction, shrinking, 1)
    return reshaped(planes, length(pixels, 2), size[1], size[0])


def resized(picture: Tensor, size: Tensor) -> Tensor:
    return _as_picture(ndx.permute_dims(picture, (1, 2, 0)), size, constant(1))


def working_picture(page: Tensor, size: Tensor, page_size: Tensor) -> Tensor:
    """From the bundle's input, which has that `size`."""
    scale = working_scale(size, page_size)
    wanted = ndx.maximum(applied(op.round, size * scale), 1.0)
    spare = ndx.min(ndx.floor(size / ndx.ceil(size * scale - 1e-4)))
    reduction = ndx.max(ndx.where(constant(REDUCTIONS) <= spare, constant(REDUCTIONS), 1.0))
    return _as_picture(page, wanted, reduction, 1 / 255)


def part_of(picture: Tensor, box: Tensor) -> Tensor:
    return between(picture, box[:2], box[2:], [2, 1])


def on_canvas(picture: Tensor, size: Tensor, grey: float) -> Tensor:
    """At the top left of a batch of one."""
    spare = ndx.astype(ndx.concat([vector(0, 0), size - size_of(picture)]), ndx.int64)
    return applied(op.pad, picture[None, ...], spare, constant(grey), ndx.asarray(np.array([3, 2])))


def shrunk(picture: Tensor, factor: int) -> Tensor:
    """As a convolution, which onnxruntime runs several times faster than this pooling."""
    means = constant(np.eye(3)[:, :, None, None] * np.ones((factor, factor)) / factor**2)
    return applied(op.conv, picture[None, ...], means, strides=[factor] * 2)[0, ...]


def has_ink(picture: Tensor) -> Tensor:
    def shows_ink(stride: int) -> Tensor:
        smooth = applied(op.average_pool, picture[None, ...], kernel_shape=[3, 3], strides=[stride] * 2, pads=[1] * 4)
        channels = reshaped(smooth, 3, -1)
        return ndx.max(ndx.max(channels, axis=1) - ndx.min(channels, axis=1)) >= (FAINTEST_INK - 0.5) / 255

    # A few places nearly always settle it.
    return either(shows_ink(16), lambda: ndx.asarray(True), lambda: shows_ink(1))


def has_gutter(picture: Tensor) -> Tensor:
    width, height = length(picture, 2), length(picture, 1)

    def breaks_off() -> Tensor:
        grey = ndx.sum(picture * constant(LUMA)[:, None, None], axis=0, keepdims=True) * 255
        half = ndx.maximum(ndx.floor((width - 1) / 2), 1.0)
        sides = (part_of(grey, vector(left, 0, left + half, height)) for left in (constant(0), width - half))
        return halves_break_off(*(reshaped(resized(side, constant(HALF_SIZE)), *HALF_SIZE[::-1]) for side in sides))

    return either(could_be_spread(width, height), breaks_off, ndx.asarray(False))
