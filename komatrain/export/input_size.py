"""The one size that an export takes, and pictures of that size to calibrate it on."""

from collections.abc import Sequence
from random import Random

import numpy as np

from komatrain.datasets.page_scale import working_pixels, working_scale
from komatrain.datasets.spreads import could_be_spread
from komatrain.geometry import Array
from komatrain.inference.tiling import tiles_for
from komatrain.inference.views import fitted_input
from komatrain.models.info import DetectorInfo
from komatrain.models.registry import family_named
from komatrain.pages import Page

CALIBRATION_PAGES = 32


def _first_tile(info: DetectorInfo, width: int, height: int) -> tuple[int, int]:
    return tiles_for(width, height, could_be_spread(width, height), info.size)[0].box[2:]


def input_size(info: DetectorInfo, pages: Sequence[Page], square: bool) -> tuple[int, int]:
    """Large enough for nine in ten of the corpus's pages to go in unshrunk."""
    tiles = [
        _first_tile(info, *(round(side * working_scale(*page.size, info.size)) for side in page.size)) for page in pages
    ]
    sides = np.quantile(tiles, 0.9, axis=0, method="higher")
    rules = family_named(info.family).input_rules
    width, height = (rules.padded(side) for side in sides * rules.shrinkage(info.labels, *sides))
    return (max(width, height),) * 2 if square else (width, height)


def calibration_tiles(info: DetectorInfo, pages: Sequence[Page], size: tuple[int, int]) -> list[Array]:
    tiles = []
    for page in Random(0).sample(pages, min(len(pages), CALIBRATION_PAGES)):
        pixels = working_pixels(page, info.size)
        width, height = _first_tile(info, *pixels.shape[1::-1])
        tiles.append(fitted_input(info, pixels[:height, :width], size)[0])
    return tiles
