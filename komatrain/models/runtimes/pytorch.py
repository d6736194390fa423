"""A detector's forward pass in PyTorch."""

import threading
from contextlib import nullcontext

import torch
from torch import Tensor

from komatrain.geometry import Array
from komatrain.models.family import Weights
from komatrain.models.hardware import DTYPES, Hardware
from komatrain.models.registry import family_named


def as_input(pixels: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """From 8-bit (sample, row, column, RGB). The result is channels-last without a copy."""
    if dtype is None:
        device = pixels.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
    return pixels.permute(0, 3, 1, 2).to(dtype).div_(255)


class TorchNetwork:
    """On a CPU each calling thread runs its own page on one core.

    That is faster than sharing cores within a page, and the result can't depend on how many there are.
    """

    fixed_input: tuple[int, int] | None = None

    def __init__(self, weights: Weights, hardware: Hardware) -> None:
        self.info = weights.info
        self._dtype = DTYPES[hardware.precision]
        decoder = family_named(weights.info.family).decoder(weights.model)
        self._module = decoder.to(hardware.device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._where = next(self._module.parameters()).device
        on_cpu = hardware.device == "cpu"
        self.batch = 1 if on_cpu else 8
        self._turn = nullcontext() if on_cpu else threading.Lock()

    def __call__(self, tiles: Array) -> Array:
        if torch.get_num_threads() != 1 and threading.current_thread() is not threading.main_thread():
            torch.set_num_threads(1)
        with self._turn, torch.inference_mode():
            output: Array = self._module(as_input(torch.from_numpy(tiles).to(self._where), self._dtype)).cpu().numpy()
        return output
