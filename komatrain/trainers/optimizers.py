"""The optimizer and its parameter groups."""

from typing import Any

import torch

from komatrain.models.family import OptimizerPlan
from komatrain.trainers.muon import Muon, suits_muon
from komatrain.trainers.queued_optimizer import QueuedOptimizer

MUON_GAIN = 5
"""Muon does best at several times AdamW's rate. With this, one `train.lr` suits both."""


def _groups(model: torch.nn.Module, plan: OptimizerPlan, lr: float, weight_decay: float) -> list[dict[str, Any]]:
    """Biases and norms get no weight decay. Each group keeps its peak learning rate as `peak_lr`."""
    members: dict[tuple[bool, float, bool], list[torch.nn.Parameter]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            is_weight = parameter.ndim > 1
            orthogonalised = suits_muon(parameter) if plan.name == "Muon" else is_weight and plan.build is not None
            members.setdefault((is_weight, plan.rate_factor(parameter), orthogonalised), []).append(parameter)
    return [
        {
            "params": parameters,
            "weight_decay": weight_decay if is_weight else 0.0,
            "peak_lr": lr * factor,
            "use_muon": orthogonalised,
        }
        for (is_weight, factor, orthogonalised), parameters in members.items()
    ]


def build_optimizer(
    model: torch.nn.Module, plan: OptimizerPlan, weight_decay: float, precision: str, queued: bool = False
) -> torch.optim.Optimizer:
    lr = plan.lr * MUON_GAIN if plan.name == "Muon" else plan.lr
    groups = _groups(model, plan, lr, weight_decay)
    if plan.build:
        return plan.build(groups)
    if plan.name == "SGD":
        return torch.optim.SGD(groups, lr, plan.momentum, nesterov=plan.momentum > 0)
    # Under fp16 a fused optimizer unscales gradients itself, too late for clipping.
    adam: dict[str, Any] = {"lr": lr, "betas": (plan.momentum, 0.999), "fused": precision != "fp16"}
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    if queued:
        return QueuedOptimizer(groups, dtype, **adam)
    return Muon(groups, dtype, **adam) if plan.name == "Muon" else torch.optim.AdamW(groups, **adam)
