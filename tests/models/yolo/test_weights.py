import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch

from komatrain.errors import UserError
from komatrain.labels import PANEL
from komatrain.models import weights
from komatrain.models.hardware import REFERENCE, Hardware, verified
from komatrain.models.yolo import pretrained
from komatrain.models.yolo.decoder import Decoder
from komatrain.models.yolo.network import build_model
from komatrain.models.yolo.upstream import DetectionModel
from komatrain.workflows.train import train
from tests.support import TINY, python


def save_pretrained(path, architecture="yolo11n.yaml"):
    """As Ultralytics ships them: 80 classes, half precision, frozen, and in eval mode."""
    model = DetectionModel(architecture, nc=80, verbose=False).half().eval().requires_grad_(False)
    torch.save({"model": model, "train_args": {"imgsz": 640}}, path)
    return model


@pytest.fixture
def releases(tmp_path, monkeypatch):
    (folder := tmp_path / "releases").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setattr(pretrained, "PRETRAINED_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("KOMATRAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("version", ["yolov8n", "yolo11n", "yolo26n"])
def test_pretrained_weights_are_fetched_by_name_loaded_and_trained(version, releases, corpus, tmp_path):
    first = "model.0.conv.weight"
    original = save_pretrained(releases / f"{version}.pt", f"{version}.yaml").state_dict()[first].float()
    settings = [f"model.weights={version}.pt", "train.epochs=1", "train.warmup_steps=0", "commercial=true"]
    run = train("text", [f"data={corpus.folder}", f"out={tmp_path / 'run'}", *TINY, *settings])
    trained = weights.read_weights(run.best).model
    assert trained.names == {0: "text-region", 1: "sfx"}
    assert 0 < (trained.state_dict()[first] - original).abs().max() < 0.02
    assert "COCO" in run.card.read_text() and "AGPL" in run.card.read_text()


def test_a_failed_download_names_the_key_and_trains_nothing(releases, corpus, tmp_path):
    with pytest.raises(UserError, match=r"model\.weights=yolo11s\.pt couldn't be downloaded"):
        train("text-v0", [f"data={corpus.folder}", f"out={tmp_path / 'run'}"])
    assert not (tmp_path / "run").exists()


def test_a_damaged_download_is_not_kept(releases):
    save_pretrained(path := releases / "yolo11n.pt")
    whole = path.read_bytes()
    path.write_bytes(whole[:3_000_000] + bytes(9999) + whole[3_009_999:])
    with pytest.raises(UserError, match="fails its checksums"):
        pretrained.downloaded("yolo11n.pt")
    path.write_bytes(whole)
    assert pretrained.downloaded("yolo11n.pt").read_bytes() == whole


@pytest.mark.parametrize(("reach", "strides"), [(None, 15), (3, 6.2)])
def test_how_wide_a_fresh_heads_first_boxes_are(reach, strides):
    boxes = Decoder(build_model("yolo11n.yaml", None, (PANEL,), reach))(torch.rand(1, 3, 64, 64))
    assert boxes[0, 2, 0] / 8 == pytest.approx(strides, rel=0.15)


class Foreign:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("zipped", [True, False])
def test_foreign_code_is_refused_and_not_run(tmp_path, zipped):
    torch.save({"model": Foreign(str(tmp_path / "ran"))}, tmp_path / "w.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match="wasn't run"):
        weights.read_weights(tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()


def test_a_path_with_an_apostrophe_loads_and_strangers_weights_have_no_known_lineage(tmp_path):
    save_pretrained(path := tmp_path / "Ana's.pt")
    assert weights.read_weights(path).info.lineage.stages[0].sources[0].licence.commercial is None


def test_best_pt_predicts_in_plain_ultralytics(text_run, corpus, tmp_path):
    code = """
import sys
sys.modules["komatrain"] = None
from ultralytics import YOLO
model = YOLO(sys.argv[1])
print(model.names, model.overrides["imgsz"], len(model.predict(sys.argv[2], verbose=False)[0].boxes))
"""
    busiest = max(corpus.pages, key=lambda page: len(page.labelled("text")))
    env = os.environ | {"YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(tmp_path)}
    *described, boxes = python(code, text_run.best, busiest.image, env=env, cwd=tmp_path).splitlines()[-1].split()
    assert " ".join(described) == "{0: 'text-region', 1: 'sfx'} 896"
    assert int(boxes) >= 0.6 * len(busiest.labelled("text"))


@pytest.mark.parametrize(
    ("mixed", "single", "chosen"),
    [(10.2, 10, Hardware("cuda", "bf16")), (float("nan"), 10, Hardware("cuda", "fp32")), (0, 0, None)],
)
def test_an_accelerator_that_disagrees_with_the_cpu_is_not_used(mixed, single, chosen):
    losses = {REFERENCE: 10, Hardware("cuda", "bf16"): mixed, Hardware("cuda", "fp32"): single}
    result = verified(Hardware("cuda", "bf16"), losses.get)
    assert result == chosen if chosen else result.device == "cpu"
