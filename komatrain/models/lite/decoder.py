"""From a lite network's raw outputs to boxes and scores."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from komatrain.models.lite.edges import snapped
from komatrain.models.lite.network import Layer, LiteNetwork, cell_centres, distances

CELLS_PER_CANDIDATE = 28
FEWEST_CANDIDATES = 16


def _peaks(scores: Tensor) -> Tensor:
    """For each sample, the surest of the cells that no neighbour beats."""
    best = scores.amax(dim=1, keepdim=True)
    behind = functional.max_pool2d(best, 3, stride=1, padding=1) - best
    merit = (best - 100 * behind).flatten(1)
    spare = merit.shape[1] // CELLS_PER_CANDIDATE - FEWEST_CANDIDATES
    # Not max(), whose choice a trace would keep for every size of picture.
    return merit.topk(FEWEST_CANDIDATES + (spare + abs(spare)) // 2, dim=1).indices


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
        cells, centres = outputs.flatten(2), cell_centres(outputs).T[None]
        if edges is not None and self.model.architecture.stride == 8:  # too many cells to snap the boxes of all
            chosen = _peaks(outputs[:, 4:])[:, None]
            cells = cells.gather(2, chosen.expand(-1, cells.shape[1], -1))
            centres = centres.expand(len(cells), -1, -1).gather(2, chosen.expand(-1, 2, -1))
        reach = distances(cells[:, :4])
        boxes = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], dim=1)
        if edges is not None:
            boxes = snapped(boxes.transpose(1, 2), reach.transpose(1, 2), edges).transpose(1, 2)
        start, end = (boxes * self.model.architecture.stride).chunk(2, dim=1)
        return torch.cat([(start + end) / 2, (end - start).clamp(min=0), cells[:, 4:].sigmoid()], dim=1)
