"""What training and exporting need from a kind of detector. `info.Network` is its twin for prediction.

A family's own module must import without torch, so its methods import the rest of their folder when called.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from komatrain.configs.schema import ModelConfig
from komatrain.datasets.page_scale import InputRules
from komatrain.labels import LabelSpec
from komatrain.models.info import DetectorInfo
from komatrain.runs.lineage import Lineage, Terms

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module, Parameter
    from torch.optim import Optimizer


@dataclass(frozen=True)
class Weights:
    model: Any
    """The family's own torch module."""
    info: DetectorInfo


@dataclass(frozen=True)
class Start:
    """What `model.weights` stands for."""

    family: Family
    weights: Weights | None = None
    """None for an architecture."""
    pretraining: Lineage | None = None
    """What went into an architecture's backbone, if that is pretrained."""

    @property
    def info(self) -> DetectorInfo | None:
        return self.weights.info if self.weights else None

    @property
    def lineage(self) -> Lineage:
        return self.weights.info.lineage if self.weights else self.pretraining or Lineage()


@dataclass(frozen=True)
class OptimizerPlan:
    name: str
    lr: float
    momentum: float
    rate_factor: Callable[[Parameter], float] = lambda _: 1
    build: Callable[[list[dict[str, Any]]], Optimizer] | None = None
    """Makes an optimizer of the family's own from parameter groups."""


class Loss(Protocol):
    is_sum: bool
    """It grows with the batch, and is meant to be summed over devices and accumulated batches, not averaged."""
    is_static: bool
    """It reads no tensor's value on the host, and ignores `progress` and boxes off the canvas: a graph can hold it."""

    def __call__(self, outputs: Any, size: tuple[int, int], boxes: Tensor, unknown: Tensor, progress: float) -> Tensor:
        """`size` is width and height. `boxes`, and the areas where a class is `unknown`, are rows of
        `sample, x0, y0, x1, y1, class`. `progress` runs from 0 to 1 over the run.
        """


class Family(Protocol):
    name: str
    """Stored in weights and runs, so it never changes."""
    suffix: str
    """Of its weights files. No two families share one."""
    input_rules: InputRules
    terms: Terms
    own_names: Sequence[str]
    """Values of `model.weights` to offer someone who mistyped one."""
    own_optimizers: Sequence[str]
    output_layers: str
    """A pattern for the ONNX nodes that give the boxes and scores, which int8 leaves alone."""

    def start_from(self, name: str, fetch: bool) -> Start | None:
        """The architecture or pretrained weights of that name. None if it isn't this family's."""

    def build(self, config: ModelConfig, start: Start, labels: Sequence[LabelSpec]) -> Module:
        """A module in training mode, which takes (sample, RGB, row, column) from 0 to 1."""

    def loss(self, model: Any, shared: bool) -> Loss:
        """`shared`: other processes hold the rest of each batch."""

    def plan_optimizer(self, model: Any, asked: OptimizerPlan, updates: int) -> OptimizerPlan:
        """`asked`, unless it names one of `own_optimizers`."""

    def decoder(self, model: Any) -> Module:
        """A frozen copy that gives what a `Network` does, with its layers under `.model` and its decoding outside."""

    def read(self, path: Path, class_map: Mapping[str, str]) -> Weights: ...

    def serialise(self, weights: Weights) -> bytes: ...

    def export_metadata(self, weights: Weights, size: tuple[int, int]) -> dict[str, Any]:
        """What an export holds for other programs, beside komatrain's own."""

    def for_others(self, model: Any, names: Mapping[int, str]) -> Module:
        """The model without any file's name in it, and with these names for its classes of those numbers."""
