"""Stock Ultralytics as the peer: an expert's settings, and running it."""

import shutil
import sys
import time
from pathlib import Path

from benchmarks.setting import Bench, Timing, timed
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.files import write_json
from komatrain.workflows.convert import convert

EXPERT = {
    "batch": 8,
    "nbs": 8,
    "rect": True,
    "cache": True,
    "mosaic": 0,
    "optimizer": "AdamW",
    "lr0": 0.003,
    "warmup_bias_lr": 0,
    "val": False,
}
TUNED = {
    "panel": EXPERT | {"imgsz": 320, "scale": 0.1, "translate": 0.03, "flipud": 0.3, "warmup_epochs": 2, "epochs": 38},
    "text": EXPERT | {"imgsz": 640, "batch": 4, "nbs": 4, "scale": 0.2, "fliplr": 0, "warmup_epochs": 1, "epochs": 12},
}
_ON_A_GPU = {
    "amp": "bf16",
    "deterministic": False,
    "save": False,
    "patience": 0,
    "close_mosaic": 0,
    "batch": 16,
    "nbs": 16,
}
TUNED_FOR_GPU = {
    "panel": TUNED["panel"] | _ON_A_GPU | {"imgsz": 384},
    "text": TUNED["text"] | _ON_A_GPU | {"imgsz": 896},
}


def stock(bench: Bench, name: str, action: str, **job: object) -> tuple[Path, Timing]:
    folder = bench.out / "stock" / name
    shutil.rmtree(folder, ignore_errors=True)
    write_json(folder / "job.json", {"folder": str(folder), "started": time.time(), **job})
    return folder, timed(sys.executable, Path(__file__).with_name("stock.py"), action, folder / "job.json")


def yolo_copy(bench: Bench, corpus: Corpus, task: str) -> str:
    """Stock rewrites images and leaves caches beside them, so it gets copies."""
    return str(convert(corpus.folder, "yolo", bench.out / "yolo" / task, labels=[task], overwrite=True) / "data.yaml")
