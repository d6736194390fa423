"""Any of timm's models as a lite network's backbone."""

import importlib.util
import re
from typing import Any

import torch
from torch import Tensor, nn

from komatrain.datasets.corpus.corpus import Source
from komatrain.datasets.corpus.licences import Licence, declared
from komatrain.errors import UserError, nearest
from komatrain.models.lite.architecture import TIMM_PREFIX
from komatrain.runs.lineage import Lineage, Stage

_STRIDES = (8, 16, 32)
_IMAGENET = {"in1k": "ImageNet-1k", "in12k": "ImageNet-12k", "in21k": "ImageNet-21k", "in22k": "ImageNet-22k"}
_IMAGENET_TERMS = Licence("ImageNet's terms of access, for non-commercial research", False)


def _timm() -> Any:
    if not importlib.util.find_spec("timm"):
        raise UserError('A timm backbone needs the optional extra: in komatrain\'s folder, run pip install ".[timm]".')
    import timm

    return timm


def _pretrained_config(name: str) -> Any:
    timm = _timm()
    try:
        config = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # no such tag
        config = None
    if config is None:
        hint = nearest(TIMM_PREFIX + name, [TIMM_PREFIX + known for known in timm.list_pretrained()])
        raise UserError(f"timm has no model {name}. {hint}")
    return config


def pretraining_of(name: str) -> Lineage | None:
    """A name with no tag after a dot, such as `resnet18`, is the bare architecture. timm names the data in the tag."""
    config = _pretrained_config(name)
    if "." not in name:
        return None
    try:
        licence = declared(config.license or "")
    except UserError:
        licence = Licence(config.license or "unknown")
    weights = Source(name=f"the weights {TIMM_PREFIX}{name}", format="weights", licence=licence)
    words = re.split(r"[._-]", config.tag)
    data = [
        Source(name=title, format="weights", licence=_IMAGENET_TERMS)
        for key, title in _IMAGENET.items()
        if key in words
    ]
    other = Source(name=f"any other data that its tag, {config.tag}, names", format="weights")
    return Lineage((Stage(TIMM_PREFIX + name, (weights, *data, other)),))


class TimmBackbone(nn.Module):
    def __init__(self, name: str, pretrained: bool) -> None:
        super().__init__()
        config = _pretrained_config(name)
        self.features = _features(name, pretrained)
        self.widths = tuple(self.features.feature_info.channels())
        self.mean = nn.Buffer(torch.tensor(config.mean)[:, None, None])
        self.std = nn.Buffer(torch.tensor(config.std)[:, None, None])

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.features((images - self.mean) / self.std))


def _features(name: str, pretrained: bool) -> Any:
    unsuitable = f"{TIMM_PREFIX}{name} gives no feature maps at strides 8, 16 and 32 for pictures of any size"
    try:
        model = _timm().create_model(name, features_only=True, out_indices=(-3, -2, -1))
        with torch.no_grad():
            shapes = [level.shape[2:] for level in model.eval()(torch.zeros(1, 3, 64, 96))]
    except (RuntimeError, AssertionError, TypeError, ValueError, IndexError):
        shapes = []
    if shapes != [(64 // stride, 96 // stride) for stride in _STRIDES]:
        raise UserError(f"{unsuitable}. Choose a convolutional one, such as {TIMM_PREFIX}resnet18.a1_in1k.")
    if not pretrained:
        return model.train()
    try:
        return _timm().create_model(name, pretrained=True, features_only=True, out_indices=(-3, -2, -1))
    except Exception as error:  # the hub's client and its HTTP library raise errors with no common base
        raise UserError(
            f"{TIMM_PREFIX}{name} couldn't be downloaded ({' '.join(str(error).split())[:200]}). Run once where "
            f"huggingface.co can be reached, or use {TIMM_PREFIX}{name.partition('.')[0]} for no pretraining."
        ) from None
