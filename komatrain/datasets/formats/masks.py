"""The boxes of run-length coded masks. No mask is ever unpacked to its pixels."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from komatrain.datasets.formats.shapes import box_around, sized_box
from komatrain.pages import Box, clip, has_area


class CocoMask(Struct):
    size: tuple[int, int]
    """Height, then width."""
    counts: list[int] | str


def coco_mask_box(mask: CocoMask) -> Box | None:
    """None for a mask that is empty, or that doesn't fit its own size."""
    from faster_coco_eval.core import mask as coco_masks

    height, width = mask.size
    if not (mask.counts and 0 < height * width < 2**32 and height > 0):
        return None
    coded = {"size": [height, width], "counts": mask.counts}
    if isinstance(mask.counts, list):
        if sum(mask.counts) != height * width or min(mask.counts) < 0:
            return None
        coded = coco_masks.frPyObjects(coded, height, width)
    try:
        box = sized_box(*map(float, coco_masks.toBbox(coded)))
    except (ValueError, RuntimeError):
        return None
    return box if has_area(box) and clip(box, (0, 0, width, height)) == box else None


class _Bits:
    def __init__(self, data: Sequence[int]) -> None:
        self._digits = "".join(f"{byte:08b}" for byte in bytes(data))
        self._position = 0

    def take(self, count: int) -> int:
        self._position += count
        if self._position > len(self._digits):
            raise ValueError("a brush mask is cut short")
        return int(self._digits[self._position - count : self._position], 2)


def _painted_runs(bits: _Bits, total: int) -> Iterator[tuple[int, int]]:
    """The start and end of each run of values other than 0.

    The header gives the width of a value, and four widths that a run's length may have. A run is a flag that tells
    one repeated value from several, the choice of width, its length less one, and its values.
    """
    value_width = bits.take(5) + 1
    length_widths = [bits.take(4) + 1 for _ in range(4)]
    start = 0
    while start < total:
        repeats = bits.take(1)
        end = start + bits.take(length_widths[bits.take(2)]) + 1
        step = end - start if repeats else 1
        for index in range(start, end, step):
            if bits.take(value_width):
                yield index, min(index + step, total)
        start = end


def brush_mask_box(rle: Sequence[int], width: int, height: int) -> Box | None:
    """Label Studio's brush: RGBA pixels by rows, painted where the alpha isn't 0. None if it is empty or damaged."""
    corners = []
    try:
        bits = _Bits(rle)
        if bits.take(32) != 4 * width * height:
            return None
        for start, end in _painted_runs(bits, 4 * width * height):
            first, last = start // 4, end // 4 - 1  # the pixels whose alpha is in the run
            if first > last:
                continue
            top, left = divmod(first, width)
            bottom, right = divmod(last, width)
            if top < bottom:
                left, right = 0, width - 1
            corners += [(float(left), float(top)), (right + 1.0, bottom + 1.0)]
    except (ValueError, TypeError):
        return None
    return box_around(corners) if corners else None
