"""Detector `.pt` files: reading anyone's safely, writing ours portably, and the weights that training starts from."""

import copy
import http.client
import io
import shutil
import tempfile
import urllib.request
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch

from komatrain.console import say
from komatrain.datasets.class_names import as_labels, meanings
from komatrain.errors import UserError, nearest
from komatrain.files import cache_folder, replacing, write_file
from komatrain.models import upstream
from komatrain.models.info import CLASS_NAMES, FORMAT_VERSION, METADATA_KEY, DetectorInfo, parse_info
from komatrain.models.locating import SHIPPED, model_file
from komatrain.models.upstream import Detect, DetectionModel
from komatrain.pages import Label
from komatrain.runs.lineage import Lineage

PRETRAINED_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0/"
ARCHITECTURES = [f"{family}{size}" for family in ("yolov8", "yolo11", "yolo26") for size in "nsmlx"]


@dataclass(frozen=True)
class Weights:
    model: DetectionModel
    info: DetectorInfo


def read_weights(path: Path, class_map: Mapping[str, str] | None = None) -> Weights:
    try:
        checkpoint, _ = _safe_load(path)
        model = checkpoint.get("ema") or checkpoint["model"]
        head = model.model[-1]
    except Exception as error:
        cause = "holds code or objects that aren't an Ultralytics network, so it wasn't run"
        unsafe = "outside the supported" in str(error)
        raise UserError(
            f"{path} {cause if unsafe else 'is damaged, or is no Ultralytics checkpoint'}. Use another file."
        ) from None
    if type(head) is not Detect:
        raise UserError(
            f"{path} has a {type(head).__name__} head. Only box detectors (YOLOv8, YOLO11, YOLO26) work here."
        )
    if METADATA_KEY in checkpoint:
        return Weights(model.float(), parse_info(checkpoint[METADATA_KEY], path))
    names = [str(name) for name in (model.names.values() if isinstance(model.names, dict) else model.names)]
    labels = as_labels(meanings(names, class_map or {}))
    size = (checkpoint.get("train_args") or {}).get("imgsz") or 640
    official = path.name in upstream.GITHUB_ASSETS_NAMES and head.nc == 80
    lineage = Lineage.coco(path.name) if official else Lineage.unknown(path.name)
    size = max(size) if isinstance(size, list | tuple) else size
    return Weights(
        model.float(), DetectorInfo(FORMAT_VERSION, tuple(labels[n] for n in names), size, 0.7, lineage=lineage)
    )


def _safe_load(path: Path) -> tuple[dict[str, DetectionModel], str]:
    if "'" not in str(path.resolve()):
        return upstream.torch_safe_load(str(path.resolve()), safe_only=True)
    # Ultralytics strips apostrophes from a path, and then looks online for the file that it can't find.
    with tempfile.TemporaryDirectory() as folder:
        return _safe_load(Path(shutil.copyfile(path, Path(folder) / "weights.pt")))


def as_stored(model: DetectionModel) -> DetectionModel:
    """A copy as `best.pt` holds it: half precision, and no class of ours."""
    stored = copy.deepcopy(model).cpu().half().to(memory_format=torch.contiguous_format).eval().requires_grad_(False)
    for tensor in stored.state_dict().values():
        tensor.nan_to_num_()  # a variance may overflow half precision
    return stored


def write_weights(path: Path, stored: DetectionModel, info: DetectorInfo) -> None:
    checkpoint = {
        "model": stored,
        "epoch": -1,
        "train_args": {"task": "detect", "imgsz": info.size},
        "version": upstream.ultralytics_version,
        "license": "AGPL-3.0 (https://ultralytics.com/license)",
        METADATA_KEY: msgspec.json.encode(info).decode(),
    }
    buffer = io.BytesIO()  # torch reports a full disk as a stream error; Python's own write names it
    torch.save(checkpoint, buffer)
    write_file(path, buffer.getvalue())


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
