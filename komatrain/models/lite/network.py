"""The lite network: dense 3 x 3 convolutions, BatchNorm and ReLU, which is what a CPU is fast at, and one output level.

Each cell of that level gives a score for each class, and its distance to each of a box's four sides.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from komatrain.labels import LabelSpec
from komatrain.models.family import Start
from komatrain.models.lite.architecture import SIZES, TIMM_PREFIX, Architecture
from komatrain.models.lite.edges import EDGE_CHANNELS

FIRST_SCORE = 0.02
FIRST_REACH = 3.0
"""In cells."""


class Layer(nn.Module):
    """Convolution, BatchNorm, ReLU. Where the shapes allow, the input is added before the ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        padding = dilation if kernel == 3 else 0
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.is_residual = inputs == outputs and stride == 1 and kernel == 3

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.norm(self.conv(features))
        return (result.add_(features) if self.is_residual else result).relu_()

    def fused(self) -> nn.Module:
        """The same as one convolution: the added input is a one at the centre of each channel's own kernel."""
        conv = fuse_conv_bn_eval(self.conv, self.norm)
        if self.is_residual:
            conv.weight.data[:, :, 1, 1] += torch.eye(conv.out_channels, device=conv.weight.device)
        return nn.Sequential(conv, nn.ReLU(inplace=True))


class Backbone(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.widths = architecture.widths
        self.stem = Layer(3, architecture.stem, kernel=4, stride=4)
        self.stages = nn.ModuleList(
            nn.Sequential(Layer(before, width, stride=2), *(Layer(width, width) for _ in range(depth)))
            for before, width, depth in zip(
                (architecture.stem, *self.widths), self.widths, architecture.depths, strict=False
            )
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = [self.stem(images)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]


class LiteNetwork(nn.Module):
    def __init__(self, architecture: Architecture, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        if architecture.backbone:
            from komatrain.models.lite.timm_backbone import TimmBackbone

            self.backbone: Backbone | TimmBackbone = TimmBackbone(architecture.backbone, pretrained)
        else:
            self.backbone = Backbone(architecture)
        neck = architecture.neck
        coarsest, *finer = self.backbone.widths[::-1]
        finer = finer if architecture.stride == 8 else finer[:1]
        self.top = nn.Sequential(
            Layer(coarsest, neck, kernel=1), *(Layer(neck, neck, dilation=own) for own in architecture.dilations)
        )
        self.laterals = nn.ModuleList(nn.Conv2d(width, neck, 1, bias=False) for width in finer)
        self.merges = nn.ModuleList(Layer(neck, neck) for _ in finer)
        self.head = nn.Conv2d(neck, 4 + classes, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        first = [math.log(FIRST_REACH)] * 4 + [math.log(FIRST_SCORE / (1 - FIRST_SCORE))] * classes
        self.head.bias = nn.Parameter(torch.tensor(first))
        self.edge_head = nn.Conv2d(neck, EDGE_CHANNELS, 1) if architecture.finds_edges else None
        if self.edge_head:
            nn.init.normal_(self.edge_head.weight, std=0.01)
            self.edge_head.bias = nn.Parameter(torch.tensor([-2.0] * 4 + [0.0] * 4))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """(sample, 4 + classes, row, column), and any edge maps."""
        *finer, coarsest = self.backbone(images)
        features = self.top(coarsest)
        for level, lateral, merge in zip(reversed(finer), self.laterals, self.merges, strict=False):
            features = merge(lateral(level) + functional.interpolate(features, scale_factor=2.0))
        features = features.float()
        edges = None if self.edge_head is None else _in_fp32(self.edge_head, features)
        return _in_fp32(self.head, features), edges


def _in_fp32(head: Any, features: Tensor) -> Tensor:
    """bf16 would round a long distance by several pixels."""
    with torch.autocast(features.device.type, enabled=False):
        return functional.conv2d(features, head.weight.float(), head.bias.float())


def cell_centres(outputs: Tensor) -> Tensor:
    """(cell, x and y), in cells."""
    rows, columns = (torch.arange(side, device=outputs.device, dtype=torch.float32) for side in outputs.shape[2:])
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2).flatten(0, 1) + 0.5


def distances(raw: Tensor) -> Tensor:
    """In cells. They go down to minus a half, so that the nearest cell can draw a box that holds no cell's centre."""
    return raw.clamp(max=10).exp() - 0.5


def _architecture(name: str, main: LabelSpec) -> Architecture:
    is_timm = name.startswith(TIMM_PREFIX)
    architecture = Architecture(backbone=name.removeprefix(TIMM_PREFIX)) if is_timm else SIZES[name]
    if main.name == "panel":  # few and large: a coarser level with a wider view
        return replace(architecture, stride=16, neck=architecture.neck * 4 // 3, dilations=(2, 3), finds_edges=True)
    return replace(architecture, dilations=(2,), finds_edges=True)


def build_network(name: str, start: Start, labels: Sequence[LabelSpec]) -> LiteNetwork:
    if start.weights is None:
        return LiteNetwork(_architecture(name, labels[0]), len(labels), pretrained=start.pretraining is not None)
    old, old_classes = start.weights.model, start.weights.info.classes
    model = LiteNetwork(old.architecture, len(labels))
    # The head keeps its box rows, and the rows of the classes that it knew.
    tensors = old.state_dict()
    for key, fresh in model.head.state_dict(prefix="head.").items():
        fresh[:4] = tensors[key][:4]
        for number, spec in enumerate(labels):
            if spec.name in old_classes:
                fresh[4 + number] = tensors[key][4 + old_classes.index(spec.name)]
        tensors[key] = fresh
    model.load_state_dict(tensors)
    return model
