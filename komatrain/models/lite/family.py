"""lite as a `Family`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from komatrain.configs.schema import ModelConfig
from komatrain.datasets.page_scale import InputRules
from komatrain.errors import UserError
from komatrain.labels import LabelSpec
from komatrain.models.family import Loss, OptimizerPlan, Start, Weights
from komatrain.models.lite.architecture import SIZES, TIMM_PREFIX
from komatrain.runs.lineage import Terms

if TYPE_CHECKING:
    from torch.nn import Module


class Lite:
    name = "lite"
    suffix = ".safetensors"
    input_rules = InputRules(stride=32, pad_value=114)
    terms = Terms("lite holds no Ultralytics code or weights, and komatrain claims nothing in its weights or exports.")
    own_names: Sequence[str] = tuple(SIZES)
    own_optimizers: Sequence[str] = ()
    output_layers = r"^/model/Conv(_\d+)?$"

    def start_from(self, name: str, fetch: bool) -> Start | None:
        if not name.startswith(TIMM_PREFIX):
            return Start(self) if name in SIZES else None
        from komatrain.models.lite.timm_backbone import TimmBackbone, pretraining_of

        backbone = name.removeprefix(TIMM_PREFIX)
        pretraining = pretraining_of(backbone)
        TimmBackbone(backbone, pretrained=fetch and pretraining is not None)  # refused or fetched before a run begins
        return Start(self, pretraining=pretraining)

    def build(self, config: ModelConfig, start: Start, labels: Sequence[LabelSpec]) -> Module:
        from komatrain.models.lite.network import build_network

        return build_network(config.weights, start, labels)

    def loss(self, model: Any, shared: bool) -> Loss:
        from komatrain.models.lite.loss import LiteLoss

        return LiteLoss(model.architecture.stride, shared)

    def plan_optimizer(self, model: Any, asked: OptimizerPlan, updates: int) -> OptimizerPlan:
        return asked

    def decoder(self, model: Any) -> Module:
        from komatrain.models.lite.decoder import Decoder

        return Decoder(model)

    def read(self, path: Path, class_map: Mapping[str, str]) -> Weights:
        from komatrain.models.lite.safetensors_file import read_safetensors

        return read_safetensors(path)

    def serialise(self, weights: Weights) -> bytes:
        from komatrain.models.lite.safetensors_file import as_safetensors

        return as_safetensors(weights)

    def export_metadata(self, weights: Weights, size: tuple[int, int]) -> dict[str, Any]:
        return {}

    def for_others(self, model: Any, names: Mapping[int, str]) -> Module:
        if names:
            raise UserError("--rename is for programs that load a YOLO model, and this one is lite. Leave it out.")
        return model
