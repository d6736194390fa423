"""Ultralytics' YOLOv8, YOLO11 and YOLO26 as a `Family`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from komatrain.configs.schema import ModelConfig
from komatrain.datasets.page_scale import InputRules
from komatrain.labels import LabelSpec
from komatrain.models.family import Loss, OptimizerPlan, Start, Weights
from komatrain.runs.lineage import Terms

if TYPE_CHECKING:
    from torch.nn import Module

_SIZES = [f"{version}{size}" for version in ("yolov8", "yolo11", "yolo26") for size in "nsmlx"]
_ARCHITECTURES = [f"{name}.yaml" for name in _SIZES]
_PRETRAINED = [f"{name}.pt" for name in _SIZES]


class Yolo:
    name = "yolo"
    suffix = ".pt"
    # YOLOv8 and YOLO11 can't draw a box over 960 px.
    input_rules = InputRules(stride=32, pad_value=114, longest_box=896)
    terms = Terms(
        notice="YOLO weights fall under Ultralytics' AGPL-3.0 licence, or its Enterprise licence, whatever the data.",
        obstacle="you hold Ultralytics' Enterprise licence",
    )
    own_names: Sequence[str] = (*_PRETRAINED, *_ARCHITECTURES)
    own_optimizers: Sequence[str] = ("auto", "MuSGD")
    output_layers = r"cv[23]\.\d\.2/Conv$"

    def start_from(self, name: str, fetch: bool) -> Start | None:
        if name in _ARCHITECTURES or (name.endswith(".yaml") and Path(name).is_file()):
            return Start(self)
        if name in _PRETRAINED:
            from komatrain.models.yolo.pretrained import downloaded

            return Start(self, self.read(downloaded(name), {}) if fetch else None)
        return None

    def build(self, config: ModelConfig, start: Start, labels: Sequence[LabelSpec]) -> Module:
        from komatrain.models.yolo.network import build_model

        return build_model(config.weights, start.weights, labels, config.first_reach)

    def loss(self, model: Any, shared: bool) -> Loss:
        from komatrain.models.yolo.loss import DetectionLoss, has_two_heads
        from komatrain.models.yolo.static_loss import StaticLoss

        if next(model.parameters()).is_cuda and model.model[-1].reg_max > 1 and not has_two_heads(model):
            return StaticLoss(model, shared)
        return DetectionLoss(model, shared)

    def plan_optimizer(self, model: Any, asked: OptimizerPlan, updates: int) -> OptimizerPlan:
        from komatrain.models.yolo.optimizers import plan_optimizer

        return plan_optimizer(model, asked, updates)

    def decoder(self, model: Any) -> Module:
        from komatrain.models.yolo.decoder import Decoder

        return Decoder(model)

    def read(self, path: Path, class_map: Mapping[str, str]) -> Weights:
        from komatrain.models.yolo.pt_file import read_pt

        return read_pt(path, class_map)

    def serialise(self, weights: Weights) -> bytes:
        from komatrain.models.yolo.pt_file import as_pt

        return as_pt(weights)

    def export_metadata(self, weights: Weights, size: tuple[int, int]) -> dict[str, Any]:
        """What Ultralytics needs to load an export as one of its own."""
        from komatrain.models.yolo.upstream import STAMP

        return {
            **STAMP,
            "task": "detect",
            "stride": self.input_rules.stride,
            "batch": 1,
            "channels": 3,
            "names": weights.model.names,
            "end2end": False,
        }

    def for_others(self, model: Any, names: Mapping[int, str]) -> Module:
        from komatrain.models.yolo.pt_file import for_others

        return for_others(model, names)
