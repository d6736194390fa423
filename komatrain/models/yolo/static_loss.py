"""YOLOv8's and YOLO11's loss for a GPU: the same figure as Ultralytics', from tensors whose shapes depend on no value.

Ultralytics picks out the anchors that matter, which saves a CPU work, and makes a GPU report back a dozen times a
batch. Here every labelled box meets every anchor of its sample, and those that don't matter weigh nothing.
"""

from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn import functional

from komatrain.models.yolo.upstream import DetectionModel, bbox_iou, get_cfg

ANCHORS_PER_BOX = 10


def _anchors(features: list[Tensor], strides: list[float]) -> tuple[Tensor, Tensor]:
    """Each anchor's place in pixels, and its stride."""
    points, sizes = [], []
    for level, stride in zip(features, strides, strict=True):
        rows, columns = (
            torch.arange(stride / 2, side * stride, stride, device=level.device) for side in level.shape[2:]
        )
        points.append(torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2).flatten(0, 1))
        sizes.append(rows.new_full((len(points[-1]), 1), stride))
    return torch.cat(points), torch.cat(sizes)


def _by_sample(rows: Tensor, sample: Tensor, samples: int) -> Tensor:
    return rows.new_zeros(samples, *rows.shape[1:]).index_add_(0, sample, rows)


def _is_highest(values: Tensor, sample: Tensor, samples: int) -> Tensor:
    """For each anchor of a sample, which of that sample's rows have the highest value."""
    highest = values.new_zeros(samples, values.shape[1])
    return values == highest.scatter_reduce_(0, sample[:, None].expand_as(values), values, "amax")[sample]


class StaticLoss:
    is_sum = True
    is_static = True

    def __init__(self, model: DetectionModel, shared: bool = False) -> None:
        head, gains = model.model[-1], get_cfg()
        self._strides: list[float] = head.stride.tolist()
        self._bins: int = head.reg_max
        self._gains = gains.box, gains.cls, gains.dfl
        self._shared = shared

    @torch.no_grad()
    def _targets(self, scores: Tensor, drawn: Tensor, points: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Each anchor's wanted scores and box. It answers for a box that it draws well and is already sure of."""
        sample, label, corners = boxes[:, 0].long(), boxes[:, 5].long(), boxes[:, None, 1:5]
        middle, size = (corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]
        inside = ((points - middle).abs() < size.clamp(min=self._strides[1]) / 2).all(dim=2)
        iou = torch.where(inside, bbox_iou(corners, drawn[sample], xywh=False, CIoU=True)[..., 0].clamp(min=0), 0)
        fit = scores[sample, :, label].sigmoid().sqrt() * iou**6
        picked = torch.zeros_like(fit).scatter_(1, fit.topk(ANCHORS_PER_BOX).indices, 1) * inside
        # An anchor that two boxes pick goes to whichever it draws best, and to the first of equals.
        earliness = torch.arange(len(boxes), 0, -1, device=boxes.device)[:, None]
        winner = _is_highest(_is_highest(iou, sample, len(scores)) * earliness, sample, len(scores))
        owned = torch.where(_by_sample(picked, sample, len(scores))[sample] > 1, winner, picked)
        fit = fit * owned
        wanted = fit * (iou * owned).amax(dim=1, keepdim=True) / (fit.amax(dim=1, keepdim=True) + 1e-9)
        classes = label[:, None, None] == torch.arange(scores.shape[2], device=boxes.device)
        return (
            _by_sample(wanted[..., None] * classes, sample, len(scores)),
            _by_sample(owned[..., None] * corners, sample, len(scores)),
        )

    @staticmethod
    def _known(scores: Tensor, points: Tensor, unknown: Tensor) -> Tensor:
        inside = ((points >= unknown[:, None, 1:3]) & (points < unknown[:, None, 3:5])).all(dim=2, keepdim=True)
        classes = unknown[:, 5, None, None] == torch.arange(scores.shape[2], device=scores.device)
        return _by_sample((inside & classes).float(), unknown[:, 0].long(), len(scores)) == 0

    def __call__(self, outputs: Any, size: tuple[int, int], boxes: Tensor, unknown: Tensor, progress: float) -> Tensor:
        with torch.autocast(boxes.device.type, enabled=False):
            return self._loss(outputs, boxes, unknown)

    def _loss(self, outputs: Any, boxes: Tensor, unknown: Tensor) -> Tensor:
        scores = outputs["scores"].float().transpose(1, 2)
        log_chances = outputs["boxes"].float().transpose(1, 2).unflatten(2, (4, self._bins)).log_softmax(dim=3)
        bins = torch.arange(self._bins, dtype=torch.float32, device=scores.device)
        points, strides = _anchors(outputs["feats"], self._strides)
        reach = (log_chances.exp() * bins).sum(dim=3) * strides
        drawn = torch.cat([points - reach[..., :2], points + reach[..., 2:]], dim=2)
        wanted_scores, wanted = self._targets(scores, drawn, points, boxes)
        weight = wanted_scores.sum(dim=2)

        score_loss = functional.binary_cross_entropy_with_logits(scores, wanted_scores, reduction="none")
        if len(unknown):
            score_loss = score_loss * self._known(scores, points, unknown)
        box_loss = 1 - bbox_iou(drawn / strides, wanted / strides, xywh=False, CIoU=True)[..., 0]
        sides = torch.cat([points - wanted[..., :2], wanted[..., 2:] - points], dim=2) / strides
        # A side is shared by the two bins that it lies between.
        shares = (1 - (sides.clamp(0, self._bins - 1.01)[..., None] - bins).abs()).clamp(min=0)
        side_loss = -(shares * log_chances).sum(dim=3).mean(dim=2)

        box_gain, score_gain, side_gain = self._gains
        loss = score_gain * score_loss.sum() + ((box_gain * box_loss + side_gain * side_loss) * weight).sum()
        total, samples = weight.sum(), len(scores)
        if self._shared:
            distributed.all_reduce(total)
            samples *= distributed.get_world_size()
        return loss / total.clamp(min=1) * samples
