"""Which cells answer for each labelled box, and how wrong the network is. Lengths here are in cells."""

import torch
from torch import Tensor, distributed
from torch.nn import functional

from komatrain.models.lite.edges import edge_loss
from komatrain.models.lite.network import cell_centres, distances

CELLS_PER_BOX = {8: 10, 16: 20}
"""By stride. The coarser level is for larger boxes."""
OVERLAP_WEIGHT = 2.0


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0].clamp(min=0) * sizes[..., 1].clamp(min=0)


def _overlap_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Of two boxes that are each given by their distances from one point."""
    inner = torch.minimum(a, b)
    overlap = _area(inner[..., :2] + inner[..., 2:])
    return overlap, _area(a[..., :2] + a[..., 2:]) + _area(b[..., :2] + b[..., 2:]) - overlap + 1e-6


def _distances_to(boxes: Tensor, centres: Tensor) -> Tensor:
    return torch.cat([centres - boxes[..., :2], boxes[..., 2:] - centres], dim=-1)


@torch.no_grad()
def assign(drawn: Tensor, scores: Tensor, centres: Tensor, boxes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each box, the cells that draw it best, and each one's IoU with it: 0 for a cell that isn't to be its own."""
    sample, label = boxes[:, 0].long(), boxes[:, 5].long()
    wanted = _distances_to(boxes[:, None, 1:5], centres)
    overlap, union = _overlap_and_union(drawn[sample], wanted)
    iou = (overlap / union).clamp(min=1e-3) * (wanted.amin(dim=2) >= -0.5)
    fit = iou**4 * scores[sample, :, label].sigmoid().sqrt()
    cells = fit.topk(min(count, len(centres)), dim=1).indices
    iou = iou.gather(1, cells)
    # A cell that two boxes want goes to the one that it draws better.
    places = sample[:, None] * len(centres) + cells
    best = iou.new_zeros(len(drawn) * len(centres)).scatter_reduce_(0, places.flatten(), iou.flatten(), "amax")
    return cells, iou * (iou == best[places])


def _known(unknown: Tensor, centres: Tensor, scores: Tensor) -> Tensor:
    inside = _distances_to(unknown[:, None, 1:5], centres).amin(dim=2) >= 0
    hits = torch.zeros_like(scores).transpose(1, 2)
    hits.index_put_((unknown[:, 0].long(), unknown[:, 5].long()), inside.float(), accumulate=True)
    return hits.transpose(1, 2) == 0


def _box_loss(drawn: Tensor, wanted: Tensor) -> Tensor:
    """Generalised IoU, and each side's error as a share of the box."""
    overlap, union = _overlap_and_union(drawn, wanted)
    outer = torch.maximum(drawn, wanted)
    hull = _area(outer[..., :2] + outer[..., 2:]) + 1e-6
    extent = (wanted[..., :2] + wanted[..., 2:]).repeat(1, 1, 2) + 1
    side_error = ((drawn - wanted).abs() / extent).clamp(max=2).sum(dim=2)
    return OVERLAP_WEIGHT * (2 - overlap / union - union / hull) + side_error


class LiteLoss:
    is_sum = False
    is_static = True

    def __init__(self, stride: int, shared: bool) -> None:
        self.stride = stride
        self.shared = shared

    def _over(self, loss: Tensor, weight: Tensor) -> Tensor:
        """The loss per unit of weight on all devices, given that Lightning averages over them."""
        if not self.shared:
            return loss / weight.clamp(min=1)
        distributed.all_reduce(weight)
        return loss / weight.clamp(min=1) * distributed.get_world_size()

    def __call__(
        self,
        outputs: tuple[Tensor, Tensor | None],
        size: tuple[int, int],
        boxes: Tensor,
        unknown: Tensor,
        progress: float,
    ) -> Tensor:
        maps, edges = outputs
        in_cells = maps.new_ones(6)  # filled in on the device: a copy from the host would wait for it
        in_cells[1:5].fill_(1 / self.stride)
        boxes, unknown = boxes * in_cells, unknown * in_cells
        centres = cell_centres(maps)
        raw, scores = maps.flatten(2).transpose(1, 2).tensor_split([4], dim=2)
        cells, iou = assign(distances(raw.detach()), scores, centres, boxes, CELLS_PER_BOX[self.stride])
        sample, label = (boxes[:, column, None].long().expand_as(cells) for column in (0, 5))

        targets = torch.zeros_like(scores).index_put_((sample, cells, label), iou, accumulate=True).clamp_(max=1)
        score_loss = functional.binary_cross_entropy_with_logits(scores, targets, reduction="none")
        if len(unknown):
            score_loss = score_loss * _known(unknown, centres, scores)
        box_loss = _box_loss(distances(raw[sample, cells]), _distances_to(boxes[:, None, 1:5], centres[cells]))
        loss = self._over(score_loss.sum() + (box_loss * iou).sum(), iou.sum())
        if edges is None:
            return loss
        return loss + self._over(*edge_loss(edges, boxes[:, 0].long(), boxes[:, 1:5]))
