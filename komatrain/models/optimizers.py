"""The optimizer, with Ultralytics' parameter groups."""

from typing import Any

import torch

from komatrain.configs.schema import TrainConfig
from komatrain.models.upstream import DetectionModel, MuSGD


def build_optimizer(
    model: DetectionModel, config: TrainConfig, lr: float, updates: float, fused: bool
) -> torch.optim.Optimizer:
    """Each group keeps its peak learning rate as `peak_lr`."""
    name, momentum = config.optimizer, config.momentum
    head = model.model[-1]
    if name == "auto":
        name, lr, momentum = (
            ("MuSGD", 0.01, 0.9) if updates > 10_000 else ("AdamW", round(0.01 / (4 + head.nc), 6), 0.9)
        )
    class_heads = {id(p) for key, p in head.named_parameters() if "cv3" in key.partition(".")[0]}
    members: dict[tuple[bool, bool], list[torch.nn.Parameter]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            boosted = name == "MuSGD" and id(parameter) in class_heads
            members.setdefault((parameter.ndim > 1, boosted), []).append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": params, "weight_decay": config.weight_decay * is_weight, "peak_lr": lr * (3 if boosted else 1)}
        | ({"use_muon": is_weight} if name == "MuSGD" else {})
        for (is_weight, boosted), params in members.items()
    ]
    if name == "AdamW":
        return torch.optim.AdamW(groups, lr, betas=(momentum, 0.999), fused=fused)
    if name == "SGD":
        return torch.optim.SGD(groups, lr, momentum, nesterov=momentum > 0)
    return MuSGD(groups, lr=lr, momentum=momentum, nesterov=True, muon=0.2, sgd=1.0)
