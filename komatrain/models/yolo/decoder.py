"""From a YOLO head's raw outputs to boxes and scores."""

import copy

import torch
from torch import Tensor

from komatrain.models.yolo.upstream import DetectionModel, dist2bbox, make_anchors


class Decoder(torch.nn.Module):
    """The fused network, decoded in fp32. Ultralytics' own decoding keeps state, which threads can't share."""

    def __init__(self, model: DetectionModel) -> None:
        super().__init__()
        model = copy.deepcopy(model).float().eval().requires_grad_(False)
        head = model.model[-1]
        if head.cv2 is not None:
            head.end2end = False  # the operating point is searched over NMS'd boxes for every family
        self.model = model.fuse(verbose=False)
        self.strides = head.stride.tolist()
        self.bins = head.reg_max
        self.eval()

    def train(self, mode: bool = True) -> "Decoder":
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
