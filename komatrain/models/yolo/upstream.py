"""Ultralytics, imported without its side effects: no network, no installs, no patches, and settings of its own."""

import logging

import torch
from PIL import Image

from komatrain.environment import variables
from komatrain.files import cache_folder

_QUIET = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "YOLO_VERBOSE": "0",
    "ULTRALYTICS_SAFE_LOAD": "1",
    "YOLO_CONFIG_DIR": str(cache_folder()),
}

_save, _open = torch.save, Image.open
with variables(_QUIET):
    from ultralytics import __version__ as ultralytics_version
    from ultralytics.cfg import get_cfg
    from ultralytics.nn.modules import Detect
    from ultralytics.nn.tasks import DetectionModel, torch_safe_load
    from ultralytics.optim import MuSGD
    from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES
    from ultralytics.utils.loss import E2ELoss, v8DetectionLoss
    from ultralytics.utils.metrics import bbox_iou
    from ultralytics.utils.tal import dist2bbox, make_anchors

torch.save, Image.open = _save, _open  # importing it replaces both
logging.getLogger("ultralytics").setLevel(logging.ERROR)

STAMP = {"version": ultralytics_version, "license": "AGPL-3.0 (https://ultralytics.com/license)"}
"""What Ultralytics writes into each of its own model files."""

__all__ = [
    "GITHUB_ASSETS_NAMES",
    "STAMP",
    "Detect",
    "DetectionModel",
    "E2ELoss",
    "MuSGD",
    "bbox_iou",
    "dist2bbox",
    "get_cfg",
    "make_anchors",
    "torch_safe_load",
    "v8DetectionLoss",
]
