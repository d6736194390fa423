"""Ultralytics' detection loss, in fp32, with unknown labels masked and one normaliser for all devices."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, distributed

from komatrain.models.yolo.upstream import DetectionModel, E2ELoss, get_cfg, make_anchors, v8DetectionLoss


def has_two_heads(model: DetectionModel) -> bool:
    return getattr(model.model[-1], "one2one_cv2", None) is not None


class _MaskedLoss(v8DetectionLoss):
    def __init__(self, model: Any, **options: Any) -> None:
        super().__init__(model, **options)
        self.bce = self._masked_bce
        self._known: Tensor | None = None
        self._target_sum = torch.ones(())

    def _masked_bce(self, scores: Tensor, targets: Tensor) -> Tensor:
        self._target_sum = targets.sum().detach()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(scores, targets, reduction="none")
        return loss if self._known is None else loss * self._known

    def _known_anchors(self, preds: dict[str, Any], unknown: Tensor) -> Tensor:
        points, strides = make_anchors(preds["feats"], self.stride)
        points = points * strides
        inside = ((points >= unknown[:, None, 1:3]) & (points < unknown[:, None, 3:5])).all(dim=2)
        hits = torch.zeros_like(preds["scores"])
        hits.index_put_((unknown[:, 0].long(), unknown[:, 5].long()), inside.float(), accumulate=True)
        return (hits == 0).transpose(1, 2)

    def loss(self, preds: dict[str, Any], batch: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        # bf16 can't hold a pixel coordinate. Of the feature maps, only the shapes and the type are read.
        shapes = [feature.new_empty((0, 0, *feature.shape[2:]), dtype=torch.float32) for feature in preds["feats"]]
        preds = {"boxes": preds["boxes"].float(), "scores": preds["scores"].float(), "feats": shapes}
        self._known = self._known_anchors(preds, batch["unknown"]) if len(batch["unknown"]) else None
        loss, parts = super().loss(preds, batch)
        if batch["shared"]:
            everywhere = self._target_sum.clone()
            distributed.all_reduce(everywhere)
            loss = loss * self._target_sum.clamp(min=1) / everywhere.clamp(min=1) * distributed.get_world_size()
        return loss, parts


class DetectionLoss:
    is_sum = True
    is_static = False

    def __init__(self, model: DetectionModel, shared: bool = False) -> None:
        view = SimpleNamespace(model=model.model, parameters=model.parameters, args=get_cfg(overrides={"epochs": 2}))
        two_heads = has_two_heads(model)
        self._criterion: Any = E2ELoss(view, _MaskedLoss) if two_heads else _MaskedLoss(view)  # type: ignore[arg-type]
        self._shared = shared

    def _set_progress(self, progress: float) -> None:
        """YOLO26 shifts weight to its one-to-one head over the run, which to it is two epochs long."""
        if isinstance(self._criterion, E2ELoss):
            self._criterion.o2m = self._criterion.decay(progress)
            self._criterion.o2o = self._criterion.total - self._criterion.o2m

    def __call__(self, outputs: Any, size: tuple[int, int], boxes: Tensor, unknown: Tensor, progress: float) -> Tensor:
        self._set_progress(progress)
        corners = boxes[:, 1:5] / boxes.new_tensor(size * 2)
        centred = torch.cat([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], dim=1)
        batch = {
            "batch_idx": boxes[:, 0],
            "cls": boxes[:, 5],
            "bboxes": centred,
            "unknown": unknown,
            "shared": self._shared,
        }
        with torch.autocast(boxes.device.type, enabled=False):
            total: Tensor = self._criterion(outputs, batch)[0].sum()
        return total
