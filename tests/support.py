"""Small builders that many tests use."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import numpy as np
import pytest
from PIL import Image

from komatrain.datasets.generated.drawing import draw_page
from komatrain.datasets.generated.look import Look
from komatrain.datasets.page_scale import InputRules
from komatrain.pages import Page, Region
from komatrain.runs.folder import RunFolder

ROOT = Path(__file__).parent.parent
PUBLIC = Path(os.environ.get("KOMATRAIN_PUBLIC_DATA", ROOT.parent / "shared" / "data"))
needs_public_data = pytest.mark.skipif(
    not PUBLIC.is_dir(), reason="the public data isn't here: set KOMATRAIN_PUBLIC_DATA"
)
RULES = InputRules(stride=32, pad_value=114)
KOMATRAIN = [sys.executable, "-m", "komatrain"]
ARCHITECTURES = {"yolo": "yolo11n.yaml", "lite": "lite"}
"""For each family, a `model.weights` with no pretraining."""
TINY = [
    "model.weights=yolo11n.yaml",
    "model.size=128",
    "train.window=64",
    "train.batch=4",
    "train.repeats=1",
    "train.generated=0",
    "trainer.precision=fp32",
]
"""Settings for a run that takes a second an epoch, and learns nothing."""


def page(*boxes, label="text", book="b", number=0, size=(800, 1200), ordered=False, **fields):
    regions = tuple(Region(label, tuple(box), n if ordered else None) for n, box in enumerate(boxes))
    defaults = {"image": None, "annotated": (label,), "regions": regions}
    return Page(book=book, page=number, width=size[0], height=size[1], **(defaults | fields))


def picture(path, size=(200, 300), seed=None, **options):
    """Blocks of noise, different for each path unless a seed is given."""
    rng = np.random.default_rng(Random(str(path) if seed is None else seed).getrandbits(32))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rng.integers(0, 256, (24, 16), dtype=np.uint8)).resize(size, Image.NEAREST).save(path, **options)
    return path


def drawn(seed, style="manga", height=1000, **options):
    rng = Random(seed)
    return draw_page(rng, Look.random(rng, style), height, **options)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def stand_in(monkeypatch, folder, name, script):
    """Puts a shell script first on the PATH."""
    put(folder / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


def coco(names, boxes=((10, 10, 50, 80),), classes=("text",), size=(200, 300)):
    images = [{"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(names)]
    annotations = [
        {"id": 0, "image_id": n, "category_id": k % len(classes), "bbox": list(box)}
        for n in range(len(names))
        for k, box in enumerate(boxes)
    ]
    return {
        "images": images,
        "annotations": annotations,
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes)],
    }


def cli(*arguments, **options):
    return subprocess.run([*KOMATRAIN, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def python(code, *arguments, **options):
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def tensors(run):
    from komatrain.models.weights import read_weights

    return read_weights(RunFolder(run).best).model.state_dict()


def wait_for(condition, seconds=240, pause=0.1):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
