"""Ultralytics' own optimizer, MuSGD, and its `auto` rule."""

from dataclasses import replace
from functools import partial

from komatrain.models.family import OptimizerPlan
from komatrain.models.yolo.upstream import DetectionModel, MuSGD


def plan_optimizer(model: DetectionModel, asked: OptimizerPlan, updates: int) -> OptimizerPlan:
    head, plan = model.model[-1], asked
    if asked.name == "auto" and updates > 10_000:
        plan = OptimizerPlan("MuSGD", lr=0.01, momentum=0.9)
    elif asked.name == "auto":
        plan = OptimizerPlan("AdamW", lr=round(0.01 / (4 + head.nc), 6), momentum=0.9)
    if plan.name != "MuSGD":
        return plan
    class_heads = {id(parameter) for key, parameter in head.named_parameters() if "cv3" in key.partition(".")[0]}
    return replace(
        plan,
        rate_factor=lambda parameter: 3 if id(parameter) in class_heads else 1,
        build=partial(MuSGD, lr=plan.lr, momentum=plan.momentum, nesterov=True, muon=0.2, sgd=1.0),
    )
