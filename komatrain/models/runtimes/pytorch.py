"""A detector's forward pass in PyTorch."""

import copy
import threading
from contextlib import nullcontext

import torch
from torch import Tensor

from komatrain.geometry import Array
from komatrain.models.hardware import DTYPES, Hardware
from komatrain.models.info import DetectorInfo
from komatrain.models.yolo.upstream import DetectionModel, dist2bbox, make_anchors


def as_input(pixels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """From 8-bit (sample, row, column, RGB). The result is channels-last without a copy."""
    return pixels.permute(0, 3, 1, 2).to(dtype) / 255


class Decoded(torch.nn.Module):
    """The fused network, decoded in fp32. Ultralytics' own decoding keeps state, which threads can't share."""

    def __init__(self, model: DetectionModel) -> None:
        super().__init__()
        model = copy.deepcopy(model).float().eval().requires_grad_(False)
        head = model.model[-1]
        if head.cv2 is not None:
            head.end2end = False  # the operating point is searched over NMS'd boxes for every family
        self.model = model.fuse(verbose=False)
        self.strides, self.bins = head.stride.tolist(), head.reg_max
        self.eval()

    def train(self, mode: bool = True) -> "Decoded":
        super().train(False)
        self.model.model[-1].training = True  # in this mode the head returns its raw outputs
        return self

    def forward(self, images: Tensor) -> Tensor:
        raw = self.model(images)
        raw = raw.get("one2many") or raw.get("one2one") or raw
        sides = raw["boxes"].float()
        if self.bins > 1:
            chances = sides.reshape(len(images), 4, self.bins, -1).softmax(2)
            sides = (chances * torch.arange(self.bins, dtype=torch.float32, device=sides.device)[:, None]).sum(2)
        points, strides = make_anchors([feature[:, :1].float() for feature in raw["feats"]], self.strides)
        boxes = dist2bbox(sides, points.T[None], xywh=True, dim=1) * strides.T
        return torch.cat([boxes, raw["scores"].float().sigmoid()], dim=1)


class TorchNetwork:
    """On a CPU each calling thread runs its own page on one core.

    That is faster than sharing cores within a page, and the result can't depend on how many there are.
    """

    fixed_input: tuple[int, int] | None = None

    def __init__(self, model: DetectionModel, info: DetectorInfo, hardware: Hardware) -> None:
        self.info, self._device, self._dtype = info, hardware.device, DTYPES[hardware.precision]
        self._module = Decoded(model).to(self._device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._where = next(self._module.parameters()).device
        on_cpu = self._device == "cpu"
        self.batch = 1 if on_cpu else 8
        self._turn = nullcontext() if on_cpu else threading.Lock()

    def __call__(self, tiles: Array) -> Array:
        if torch.get_num_threads() != 1 and threading.current_thread() is not threading.main_thread():
            torch.set_num_threads(1)
        with self._turn, torch.inference_mode():
            output: Array = self._module(as_input(torch.from_numpy(tiles).to(self._where), self._dtype)).cpu().numpy()
        return output
