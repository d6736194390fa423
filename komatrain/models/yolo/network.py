"""A YOLO network to train, from an architecture or from weights."""

import copy
from collections.abc import Sequence

import torch

from komatrain.errors import UserError
from komatrain.labels import LabelSpec
from komatrain.models.family import Weights
from komatrain.models.yolo.upstream import Detect, DetectionModel


def _set_first_reach(head: Detect, strides: float) -> None:
    """A label goes to the level whose box fits it best, and then tends to stay there.

    Stock's first boxes are 15 strides wide, so panels go to the finest level, which sees too little of the page.
    """
    if head.reg_max > 1:
        bias = (-0.5 * ((torch.arange(head.reg_max) - strides) / 2) ** 2).clamp(min=-5).repeat(4)
        for level in (*head.cv2, *(getattr(head, "one2one_cv2", None) or ())):
            level[-1].bias.data.copy_(bias)


def build_model(
    name: str, start: Weights | None, labels: Sequence[LabelSpec], first_reach: float | None = None
) -> DetectionModel:
    model = DetectionModel(copy.deepcopy(start.model.yaml) if start else name, nc=len(labels), verbose=False)
    # Names come before loading: Ultralytics carries a class's weights over by name.
    model.names = {number: spec.class_name or spec.name for number, spec in enumerate(labels)}
    model.nc = len(labels)
    if start:
        if start.model.is_fused():
            raise UserError(f"model.weights={name} was fused for inference, and can't be trained. Use the original.")
        model.load(start.model, verbose=False)
    elif first_reach:
        _set_first_reach(model.model[-1], first_reach)
    for parameter_name, parameter in model.named_parameters():
        parameter.requires_grad_(".dfl." not in parameter_name)
    return model.train()
