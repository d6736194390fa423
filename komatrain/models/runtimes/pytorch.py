"""A detector's forward pass in PyTorch."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from komatrain.errors import UserError
from komatrain.geometry import Array
from komatrain.models.family import Weights
from komatrain.models.hardware import DTYPES, Hardware, cause_of, inference_hardware, say_once, true_fp32
from komatrain.models.registry import family_named

GPU_BATCH = 8
_gpu_thread = ThreadPoolExecutor(1, "komatrain-gpu")
"""It makes every pass on a GPU: cuDNN keeps its tuning by thread, and `true_fp32` takes one thread at a time."""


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
        self.on_gpu = hardware.device != "cpu"
        self.batch = GPU_BATCH if self.on_gpu else 1

    def _forward(self, tiles: Array) -> Array:
        with torch.inference_mode():
            output: Array = self._module(as_input(torch.from_numpy(tiles).to(self._where), self._dtype)).cpu().numpy()
        return output

    def __call__(self, tiles: Array) -> Array:
        if self.on_gpu:
            return _gpu_thread.submit(true_fp32()(self._forward), tiles).result()
        if torch.get_num_threads() != 1 and threading.current_thread() is not threading.main_thread():
            torch.set_num_threads(1)
        return self._forward(tiles)


def working_network(weights: Weights, device: str) -> TorchNetwork:
    """A GPU is tried on a blank tile first: it may be full, or too old for cuDNN though not for PyTorch."""
    hardware = inference_hardware(device)
    if hardware.device == "cpu":
        return TorchNetwork(weights, hardware)
    try:
        network = TorchNetwork(weights, hardware)
        network(np.zeros((1, 64, 64, 3), dtype=np.uint8))
    except RuntimeError as error:
        if device != "auto":
            raise UserError(f"--device {device} fails ({cause_of(error)}). Use auto or cpu.") from None
        say_once(f"Falling back to the CPU: {hardware.device} fails ({cause_of(error)}).")
        return working_network(weights, "cpu")
    return network
