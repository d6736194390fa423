"""Ultralytics' `.pt` files: reading anyone's safely, and writing ours portably."""

import copy
import io
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import msgspec
import torch

from komatrain.datasets.ingest.class_names import as_labels, meanings
from komatrain.errors import UserError
from komatrain.labels import BUILT_IN
from komatrain.models.family import Weights
from komatrain.models.info import FORMAT_VERSION, METADATA_KEY, DetectorInfo, parse_info
from komatrain.models.yolo import upstream
from komatrain.models.yolo.upstream import Detect, DetectionModel
from komatrain.runs.lineage import Lineage

_NEEDED = {"yaml", "save", "names", "nc", "inplace", "stride"}
"""A `DetectionModel`'s own attributes. Ultralytics' trainer adds more, with the paths of its data and its run."""


def read_pt(path: Path, class_map: Mapping[str, str]) -> Weights:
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
    own = [label for label in class_map.values() if label.casefold() not in (*BUILT_IN, "ignore")]
    labels = as_labels(meanings(names, class_map, own))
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


def for_others(model: DetectionModel, names: Mapping[int, str]) -> DetectionModel:
    bare = copy.copy(model)
    for attribute in vars(model).keys() - vars(torch.nn.Module()).keys() - _NEEDED:
        delattr(bare, attribute)
    bare.yaml = {key: value for key, value in model.yaml.items() if key != "yaml_file"}
    bare.names = {**(model.names if isinstance(model.names, dict) else dict(enumerate(model.names))), **names}
    return bare


def as_pt(weights: Weights) -> bytes:
    """It holds no class of ours, so plain Ultralytics opens it."""
    info = weights.info
    checkpoint = {
        "model": weights.model,
        "epoch": -1,
        "train_args": {"task": "detect", "imgsz": info.size},
        **upstream.STAMP,
        METADATA_KEY: msgspec.json.encode(info).decode(),
    }
    buffer = io.BytesIO()  # torch reports a full disk as a stream error; Python's own write names it
    torch.save(checkpoint, buffer)
    return buffer.getvalue()
