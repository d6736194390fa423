"""The optimizer, with Ultralytics' parameter groups."""

from typing import Any

import torch

from komatrain.configs.schema import TrainConfig
from komatrain.models.yolo.upstream import DetectionModel, MuSGD
from komatrain.trainers.muon import Muon, suits_muon

MUON_GAIN = 5
"""Muon does best at several times AdamW's rate. With this, one `train.lr` suits both."""


def build_optimizer(
    model: DetectionModel, config: TrainConfig, lr: float, updates: float, precision: str
) -> torch.optim.Optimizer:
    """Each group keeps its peak learning rate as `peak_lr`."""
    name, momentum = config.optimizer, config.momentum
    head = model.model[-1]
    if name == "auto":
        name, lr, momentum = (
            ("MuSGD", 0.01, 0.9) if updates > 10_000 else ("AdamW", round(0.01 / (4 + head.nc), 6), 0.9)
        )
    if name == "Muon":
        lr *= MUON_GAIN
    class_heads = {id(p) for key, p in head.named_parameters() if "cv3" in key.partition(".")[0]}
    members: dict[tuple[bool, bool, bool], list[torch.nn.Parameter]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            boosted = name == "MuSGD" and id(parameter) in class_heads
            orthogonal = suits_muon(parameter) if name == "Muon" else name == "MuSGD" and parameter.ndim > 1
            members.setdefault((parameter.ndim > 1, boosted, orthogonal), []).append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": params, "weight_decay": config.weight_decay * is_weight, "peak_lr": lr * (3 if boosted else 1)}
        | {"use_muon": orthogonal}
        for (is_weight, boosted, orthogonal), params in members.items()
    ]
    # Under fp16 a fused optimizer unscales gradients itself, too late for clipping.
    adam: dict[str, Any] = {"lr": lr, "betas": (momentum, 0.999), "fused": precision != "fp16"}
    if name == "AdamW":
        return torch.optim.AdamW(groups, **adam)
    if name == "Muon":
        return Muon(groups, torch.bfloat16 if precision == "bf16" else torch.float32, **adam)
    if name == "SGD":
        return torch.optim.SGD(groups, lr, momentum, nesterov=momentum > 0)
    return MuSGD(groups, lr=lr, momentum=momentum, nesterov=True, muon=0.2, sgd=1.0)
