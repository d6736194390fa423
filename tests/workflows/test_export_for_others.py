"""Exports of any model to any place: what they tell, what they keep to themselves, and what they call their classes."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pytest
import torch
from msgspec.structs import replace
from typer.testing import CliRunner

from komatrain import Predictor
from komatrain.cli.app import app
from komatrain.datasets.corpus.corpus import identity
from komatrain.errors import UserError
from komatrain.evaluation.operating_point import OperatingPoint
from komatrain.models.family import Weights
from komatrain.models.loading import load_model
from komatrain.models.locating import SHIPPED_FOLDER, require_model_file
from komatrain.models.ranker.onnx_file import METADATA_KEY, RankerInfo
from komatrain.models.weights import read_weights, write_weights
from komatrain.pages import write_pages
from komatrain.runs.lineage import Lineage
from komatrain.workflows.export import export
from komatrain.workflows.prepare import prepare
from komatrain.workflows.train import train
from tests.support import ROOT, python

SECRET, CREDIT = "Unreleased", "Drawn by the studio's artists"
COLOUR = OperatingPoint(0.45, "uniform", 0.01)
AS_BALLONS_TRANSLATOR = """
import json, sys, cv2
from ultralytics import YOLO
result = YOLO(sys.argv[1]).predict(cv2.imread(sys.argv[2]), conf=0.3, iou=0.5, agnostic_nms=True, verbose=False)[0]
print(json.dumps([result.names, [result.names[int(one)] for one in result.boxes.cls], "komatrain" in sys.modules]))
"""


@pytest.fixture(scope="module")
def private(corpus, tmp_path_factory):
    """A corpus with the secret in its books' titles, and in the names of its folders, images and label file."""
    root, pages = tmp_path_factory.mktemp(SECRET), []
    for page in (*corpus.split("train")[:4], *corpus.split("train")[5:9], *corpus.split("val")[:2]):
        book = f"{SECRET} {page.book}"
        pages.append(replace(page, book=book, image=str(shutil.copy(page.image, root / f"{book} {page.page}.jpg"))))
    write_pages(root / f"{SECRET}.jsonl", pages)
    options = {"val": [pages[-1].book], "licence": "CC-BY-4.0", "credit": CREDIT}
    return prepare(root / f"{SECRET}.jsonl", root / "corpus", **options)


def lineage_of(private):
    return Lineage.unknown(f"{SECRET}.pt").then(SECRET, private, private.split("train"), private.split("val"), True)


def all_bytes(path):
    """With those of a ZIP's entries, which a .pt is and a .tflite ends in."""
    if not zipfile.is_zipfile(path):
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join([path.read_bytes(), *map(archive.read, archive.namelist())])


def assert_private(path, private):
    assert not [file for file in path.parent.iterdir() if SECRET.encode() in all_bytes(file)]
    told = ("CC-BY-4.0", CREDIT, private.fingerprint, identity(private.split("train")[0]))
    assert all(words.encode() in all_bytes(path) for words in told)


@pytest.mark.parametrize(
    ("model", "to"),
    [
        ("panel", "pt"),
        ("panel", "onnx"),
        ("panel-lite", "safetensors"),
        ("panel-lite", "onnx"),
        *(pytest.param(model, "tflite", marks=pytest.mark.system) for model in ("panel", "panel-lite")),
    ],
)
def test_an_export_holds_credits_digests_and_styles_but_no_title_or_file_name(private, tmp_path, model, to):
    weights = read_weights(shipped := require_model_file(model))
    if model == "panel":
        weights.model.yaml["yaml_file"] = f"/{SECRET}/net.yaml"
        weights.model.args = {"data": f"{SECRET}.yaml"}  # as Ultralytics' own trainer leaves it
    info = replace(weights.info, lineage=lineage_of(private), style_points={"colour": {"panel": COLOUR}})
    write_weights(source := tmp_path / f"{SECRET}{shipped.suffix}", Weights(weights.model, info))
    assert SECRET.encode() in all_bytes(source)
    out, style = tmp_path / "out" / f"a.{to}", "colour" if model == "panel" else None
    result = export(source, to, out=out, data=private.folder, style=style)
    assert result.passed and result.ready > 0.5
    assert_private(out, private)
    told = load_model(out).info
    assert told.style_points == info.style_points and told.points == info.for_style(style).points


def test_a_ranker_is_private_in_its_run_and_an_older_one_once_exported(private, tmp_path):
    run = train("order", [f"data={private.folder}", f"out={tmp_path / SECRET}", "order.generated_pages=0"])
    assert (
        SECRET.encode() not in run.ranker.read_bytes() and SECRET in run.record.lineage.stages[-1].sources[0].books[0]
    )
    with pytest.raises(UserError, match="export already"):
        export(run.path, "onnx")
    older = onnx.load(run.ranker)
    info = RankerInfo(1, load_model(run.path).info.features, run.record.lineage)
    onnx.helper.set_model_props(older, {METADATA_KEY: msgspec.json.encode(info).decode()})
    onnx.save(older, run.ranker)
    out = tmp_path / "out" / "order.onnx"
    assert export(run.path, "onnx", out=out) is None
    assert_private(out, private)
    assert onnx.load(out).graph == older.graph and load_model(out).info.lineage.pages == info.lineage.pages


def test_shipped_models_are_exported_to_the_working_folder(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(SHIPPED_FOLDER.iterdir())
    for model in ("panel-lite", "order"):
        result = CliRunner().invoke(app, ["export", model, "--to", "onnx"], catch_exceptions=False)
        assert result.exit_code == 0 and result.stdout.startswith(f"{model}-fp32.onnx")
    told = json.loads(Path("panel-lite-fp32.onnx.json").read_text())
    assert "Apache-2.0" in told["licence"] and set(SHIPPED_FOLDER.iterdir()) == before
    (page,) = Predictor(["panel-lite-fp32.onnx", "order-fp32.onnx"], "rtl")(told["test_page"]["image"])
    assert page.regions and np.allclose(
        [r.crop for r in page.regions], [r["crop"] for r in told["test_page"]["regions"]]
    )
    Path("panel-lite-fp32.onnx").rename("moved.onnx")
    with pytest.raises(UserError, match=r"onnx\.json exists already"):
        export("panel-lite", "onnx")
    with pytest.raises(UserError, match="export already"):
        export("moved.onnx", "tflite")


def test_a_renamed_pt_gives_its_boxes_under_the_new_name_in_plain_ultralytics(private, tmp_path):
    out, image = tmp_path / "ultralyticsyolo-text.pt", private.pages[0].image
    command = ["export", "text", "--to", "pt", "--rename", "text=balloon", "--rename", "sfx=other", "--out", str(out)]
    result = CliRunner().invoke(app, [*command, "--data", str(private.folder)], catch_exceptions=False)
    assert result.exit_code == 0
    env = os.environ | {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(tmp_path)}
    names, found, imports_ours = json.loads(python(AS_BALLONS_TRANSLATOR, out, image, env=env).splitlines()[-1])
    assert names == {"0": "balloon", "1": "other"} and "balloon" in found and not imports_ours
    assert Predictor(out)(image) == Predictor("text")(image)


def test_a_stored_run_and_another_projects_weights_are_exported(private, tmp_path):
    for fixture, name in (("panel", "run"), ("corpus", "corpus")):
        shutil.copytree(ROOT / "tests" / "fixtures" / "v1" / fixture, tmp_path / name)
    export(tmp_path / "run", "pt", data=private.folder, rename={"panel": "frame"})
    assert read_weights(tmp_path / "run" / "best-fp16.pt").model.names == {0: "frame"}
    assert "best-fp16.pt" in (tmp_path / "run" / "MODEL_CARD.md").read_text()
    torch.save({"model": read_weights(tmp_path / "run" / "best.pt").model}, theirs := tmp_path / f"{SECRET}.pt")
    export(theirs, "onnx", out=(out := tmp_path / "out" / "a.onnx"), data=private.folder, rename={"panel": "コマ"})
    assert SECRET.encode() not in out.read_bytes() and "{0: 'コマ'}".encode() in out.read_bytes()
    assert json.loads(Path(f"{out}.json").read_text())["operating_points"]["panel"]["confidence"] == 0.25


@pytest.mark.parametrize(
    ("models", "to", "options", "words"),
    [
        ("text", "pt", {"rename": {"txt": "balloon"}}, "Did you mean text"),
        ("text", "pt", {"rename": {"text": ""}}, "LABEL=NAME"),
        ("text", "pt", {"out": "a.onnx"}, r"ends in \.pt"),
        ("text", "pt", {"square": True}, "--square"),
        ("text", "pt", {"precision": "int8"}, "--precision"),
        ("text-lite", "pt", {}, "--to safetensors"),
        ("text-lite", "onnx", {"rename": {"text": "balloon"}}, "YOLO"),
        ("text-lite", "onnx", {"style": "colour"}, "--style"),
        ("text-lite", "bundle", {"out": "a.onnx", "rename": {"text": "a"}}, "--rename"),
        (["text", "panel"], "onnx", {}, "--to bundle"),
        ("order", "tflite", {}, "reading-order"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(models, to, options, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=words):
        export(models, to, **options)
    assert not list(tmp_path.iterdir())
