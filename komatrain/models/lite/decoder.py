"""From a lite network's raw outputs to boxes and scores."""

import copy

import torch
from torch import Tensor, nn

from komatrain.models.lite.edges import snapped
from komatrain.models.lite.network import Layer, LiteNetwork, cell_centres, distances


class Decoder(nn.Module):
    def __init__(self, model: LiteNetwork) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).float().eval()
        for parent in list(self.model.modules()):
            for name, child in parent.named_children():
                if isinstance(child, Layer):
                    setattr(parent, name, child.fused())
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        outputs, edges = self.model(images)
        cells, centres = outputs.flatten(2), cell_centres(outputs).T
        reach = distances(cells[:, :4])
        boxes = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], dim=1)
        if edges is not None:
            boxes = snapped(boxes.transpose(1, 2), reach.transpose(1, 2), edges).transpose(1, 2)
        start, end = (boxes * self.model.architecture.stride).chunk(2, dim=1)
        return torch.cat([(start + end) / 2, (end - start).clamp(min=0), cells[:, 4:].sigmoid()], dim=1)
