import json
import os
import shutil

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from komatrain.errors import UserError
from komatrain.geometry import iou, pad
from komatrain.runs.folder import RunFolder
from komatrain.workflows import export as exporting
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.export import export
from komatrain.workflows.export_checks import survives
from tests.support import put, python

system = pytest.mark.system
IN_ULTRALYTICS = """
import json, sys
from ultralytics import YOLO
boxes = YOLO(sys.argv[1], task="detect").predict(sys.argv[2], conf=0.05, verbose=False)[0].boxes
print(json.dumps(boxes.xyxy.tolist()))
"""


@pytest.fixture
def run(family, text_runs, tmp_path):
    return RunFolder(shutil.copytree(text_runs(family).path, tmp_path / "run"))


@pytest.mark.parametrize(
    ("to", "precision"),
    [
        ("onnx", "fp32"),
        ("onnx", "fp16"),
        ("onnx", "int8"),
        *(pytest.param("tflite", one, marks=system) for one in ("fp32", "int8")),
    ],
)
def test_an_export_keeps_its_ready_and_a_yolo_one_loads_in_ultralytics(family, run, corpus, tmp_path, to, precision):
    result, path = export(run.path, to, precision=precision), run.path / f"best-{precision}.{to}"
    assert result.passed and result.ready > 0.7 and path.name in run.card.read_text()
    assert evaluate(path, corpus.folder)[0].text.ready == result.ready
    assert result.megabytes < {"fp32": 12, "fp16": 6, "int8": 4}[precision]
    if (to, precision) == ("onnx", "int8"):  # on a processor with VNNI, ready wouldn't show that they overflow
        weights = [onnx.numpy_helper.to_array(one) for one in onnx.load(path).graph.initializer]
        assert max(abs(one.astype(int)).max() for one in weights if one.dtype == np.int8) <= 64
    if family != "yolo":
        return
    expected = json.loads((run.path / f"{path.name}.json").read_text())["test_page"]["regions"]
    env = os.environ | {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(tmp_path)}
    theirs = np.array(json.loads(python(IN_ULTRALYTICS, path, run.test_page, env=env).splitlines()[-1]))
    assert np.median(iou(np.array([region["box"] for region in expected])[:, None], theirs).max(axis=1)) > 0.85


def ported(path, told):
    """The test page's crops of text, by the description's steps alone."""
    picture = cv2.cvtColor(cv2.imread(path.with_name(told["test_page"]["image"])), cv2.COLOR_BGR2RGB)
    size = np.array(picture.shape[1::-1])
    wanted = (size * told["page_size"] / size.max()).round().astype(int)
    assert (size >= 2 * wanted).all() and (size % wanted).any()
    while (picture.shape[1::-1] >= 2 * wanted).all():
        picture = np.pad(picture, [(0, len(picture) % 2), (0, picture.shape[1] % 2), (0, 0)], "edge")
        picture = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    canvas = np.full(told["input"]["shape"], told["pad_value"], dtype=np.float32)
    canvas[0, :, : wanted[1], : wanted[0]] = cv2.resize(picture, wanted, interpolation=cv2.INTER_AREA).transpose(
        2, 0, 1
    )
    (output,) = onnxruntime.InferenceSession(path).run(None, {"images": canvas / 255})[0]
    assert [1, *output.shape] == told["output"]["shape"]
    point, window, kept = told["operating_points"]["text"], (0, 0, *size), []
    for x, y, width, height, text, sfx in sorted(output.T.tolist(), key=lambda row: -row[4]):
        box = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2]) * np.tile(size / wanted, 2)
        box = box.clip(0, window[2:] * 2)
        if text >= max(point["confidence"], sfx) and all(iou(box, other) <= told["nms_iou"] for other in kept):
            kept.append(box)
    return pad(np.array(kept), window, point["policy"], point["cap"])


def test_the_description_is_enough_to_redo_the_crops_and_onnx_needs_no_torch(run, tmp_path):
    export(run.path, "onnx", square=True)
    path = run.path / "best-fp32.onnx"
    told = json.loads((run.path / "best-fp32.onnx.json").read_text())
    assert told["input"]["shape"] == [1, 3, 896, 896] and onnx.load(path).opset_import[0].version == 17
    expected = [region["crop"] for region in told["test_page"]["regions"] if region["label"] == "text"]
    assert len(expected) > 2 and np.allclose(ported(path, told), expected, atol=0.1)
    code = (
        "import sys; from komatrain.workflows.predict import predict; "
        "print(len(list(predict(*sys.argv[1:]))), 'torch' in sys.modules)"
    )
    assert python(code, run.test_page, path).split() == ["1", "False"]
    with pytest.raises(UserError, match="--overwrite"):
        export(run.path, "onnx")


@pytest.mark.parametrize(
    ("lost", "regions", "precision", "passes"),
    [
        (3, 100, "fp32", True),
        (4, 100, "fp32", False),
        (3, 3, "int8", False),
        (1, 20, "int8", True),
        (2, 20, "int8", False),
        (5, 1000, "fp16", True),
        (6, 1000, "fp16", False),
        (10, 1000, "int8", True),
        (11, 1000, "int8", False),
    ],
)
def test_what_an_export_may_lose(lost, regions, precision, passes):
    assert survives(regions, regions - lost, precision) is passes


def test_an_export_that_loses_too_much_is_marked_and_fails_the_command(run, monkeypatch):
    from typer.testing import CliRunner

    from komatrain.cli.app import app

    monkeypatch.setattr(exporting, "input_size", lambda *_: (640, 64))
    result = CliRunner().invoke(app, ["export", str(run.path), "--to", "onnx"])
    assert result.exit_code == 1 and "FAILED" in result.stdout and "FAILED" in run.card.read_text()


@pytest.mark.parametrize("name", ["best-fp32.onnx", "best-fp32.onnx.json", "test-page.png"])
def test_a_users_file_of_an_exports_name_is_kept(text_run, tmp_path, name):
    mine = put(shutil.copytree(text_run.path, tmp_path / "run") / name, "mine")
    with pytest.raises(UserError, match="didn't write"):
        export(tmp_path / "run", "onnx", overwrite=True)
    assert mine.read_text() == "mine"
