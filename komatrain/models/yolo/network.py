"""The weights that training starts from, and the network that it builds from them."""

import copy
import http.client
import urllib.request
from collections.abc import Sequence
from pathlib import Path

import torch

from komatrain.console import say
from komatrain.errors import UserError, nearest
from komatrain.files import cache_folder, replacing
from komatrain.labels import Label
from komatrain.models.info import CLASS_NAMES
from komatrain.models.locating import SHIPPED, model_file
from komatrain.models.yolo.upstream import Detect, DetectionModel
from komatrain.models.yolo.weights import Weights, read_weights

PRETRAINED_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0/"
ARCHITECTURES = [f"{family}{size}" for family in ("yolov8", "yolo11", "yolo26") for size in "nsmlx"]


def _download(name: str) -> Path:
    path = cache_folder() / "weights" / name
    if not path.exists():
        say(f"Downloading {name} from Ultralytics.")
        try:
            with urllib.request.urlopen(PRETRAINED_URL + name, timeout=30) as reply, replacing(path) as scratch:
                scratch.write_bytes(reply.read())
        except (OSError, http.client.HTTPException) as error:
            raise UserError(
                f"model.weights={name} couldn't be downloaded ({error}). Put the file at {path}, give its path, "
                f"or set model.weights={Path(name).stem}.yaml to train without pretraining."
            ) from None
    return path


def starting_weights(name: str) -> Weights | None:
    """None for an architecture, which has no weights."""
    if name in [f"{architecture}.yaml" for architecture in ARCHITECTURES] or (
        name.endswith(".yaml") and Path(name).is_file()
    ):
        return None
    path = model_file(name)
    if path is None and name in [f"{architecture}.pt" for architecture in ARCHITECTURES]:
        path = _download(name)
    if path is None or path.suffix.lower() != ".pt":
        known = [
            *(architecture + suffix for architecture in ARCHITECTURES for suffix in (".pt", ".yaml")),
            *list(SHIPPED)[:2],
        ]
        hint = "" if Path(name).parent != Path() else f" {nearest(name, known)}"
        raise UserError(f"model.weights={name} is no .pt file, detector run or architecture.{hint}")
    return read_weights(path)


def _set_first_reach(head: Detect, strides: float) -> None:
    """A label goes to the level whose box fits it best, and then tends to stay there.

    Stock's first boxes are 15 strides wide, so panels go to the finest level, which sees too little of the page.
    """
    if head.reg_max > 1:
        bias = (-0.5 * ((torch.arange(head.reg_max) - strides) / 2) ** 2).clamp(min=-5).repeat(4)
        for level in (*head.cv2, *(getattr(head, "one2one_cv2", None) or ())):
            level[-1].bias.data.copy_(bias)


def build_model(
    name: str, start: Weights | None, labels: Sequence[Label], first_reach: float | None = None
) -> DetectionModel:
    model = DetectionModel(copy.deepcopy(start.model.yaml) if start else name, nc=len(labels), verbose=False)
    # Names come before loading: Ultralytics carries a class's weights over by name.
    model.names = {number: CLASS_NAMES[label] for number, label in enumerate(labels)}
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
