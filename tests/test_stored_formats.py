"""What each format version stored must open, whole, in every later release. Never regenerate these fixtures."""

import json
import shutil

import pytest
from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import UserError
from komatrain.models.family import Weights
from komatrain.models.loading import load_detector
from komatrain.models.weights import as_stored, read_weights, write_weights
from komatrain.outputs import RECORD, recorded_in
from komatrain.runs.folder import RunFolder
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.train import train
from tests.support import ROOT, TINY, put


@pytest.fixture
def v1(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / "fixtures" / "v1", tmp_path / "v1"))
    return tmp_path / "v1"


def test_the_corpus_opens_with_its_fingerprint(v1):
    corpus = Corpus.load("corpus")
    assert corpus.fingerprint == json.loads((v1 / "corpus" / "corpus.json").read_text())["fingerprint"]
    assert [len(corpus.split(split)) for split in ("train", "val")] == [2, 2] and corpus.sources[0].licence.commercial


def test_the_runs_open_score_and_resume(v1):
    run = RunFolder("panel")
    assert run.record.finished and Corpus.load(run.corpus).fingerprint == run.record.corpus_fingerprint
    panel, order = evaluate(["panel", "order"], "corpus")
    assert panel.panel.ready == pytest.approx(max(row["val/ready"] for row in run.results()), abs=0.15)
    assert panel.panel.operating_point == load_detector("panel").info.points["panel"]
    assert (order.order.wrong, order.order.pairwise) == (1, 45 / 46)
    assert train(run.config_file).record.id == run.record.id
    assert train("unfinished/config.yaml").results()[-1]["epoch"] == 2


def test_a_run_resumes_from_any_working_directory(v1, monkeypatch):
    monkeypatch.chdir(v1.parent)
    run = train(v1 / "unfinished" / "config.yaml")
    assert run.path == v1 / "unfinished" and run.record.id == "0c157ae2fa04" and run.finished


@pytest.mark.parametrize("name", ["panel", "unfinished", "order"])
def test_a_run_can_be_overwritten_and_keeps_the_users_files(v1, name):
    notes = put(v1 / name / "corpus" / "notes.txt", "mine")
    run = train("text", ["data=corpus", f"out={name}", *TINY, "model.weights=lite", "train.epochs=1"], overwrite=True)
    files = {path.relative_to(run.path).as_posix() for path in run.path.rglob("*") if path.is_file()}
    assert files == {*recorded_in(run.path), RECORD, "corpus/notes.txt"} and notes.read_text() == "mine"
    assert not files & {"best.pt", "order.onnx", "report.html"} and run.model_file.name == "best.safetensors"


@pytest.mark.parametrize("file", ["corpus/corpus.json", "panel/run.json", "panel/best.pt"])
def test_a_newer_version_is_refused_as_newer(v1, file):
    if file.endswith(".json"):
        put(v1 / file, {"format_version": 99, "all else": "has changed"})
    else:
        weights = read_weights(v1 / file)
        write_weights(v1 / file, Weights(as_stored(weights.model), replace(weights.info, format_version=99)))
    with pytest.raises(UserError, match=r"format version 99.*Upgrade komatrain"):
        evaluate("panel", "corpus")


@pytest.fixture
def v2(tmp_path):
    """A project that was moved whole: its scans lie beside its corpus."""
    return shutil.copytree(ROOT / "tests" / "fixtures" / "v2", tmp_path / "v2")


def test_a_version_2_corpus_opens_with_its_own_labels_polygons_and_marks(v2):
    corpus = Corpus.load(v2 / "corpus")
    assert corpus.fingerprint == json.loads((v2 / "corpus" / "corpus.json").read_text())["fingerprint"]
    for page in corpus.pages:
        (balloon,) = page.labelled("balloon")
        assert (len(balloon.polygon), balloon.words, page.machine_labels) == (4, "やあ", {"text"})
        assert page.image.startswith(str(v2 / "scans"))


def test_version_2_lite_runs_open_score_and_resume(v2):
    info = load_detector(v2 / "panel").info
    assert (info.family, info.labels, info.spec("balloon").cover) == ("lite", ("panel", "balloon"), 0.9)
    (result,) = evaluate(v2 / "panel", v2 / "corpus")
    assert result.panel.operating_point == info.points["panel"]
    assert result.panel.crops == pytest.approx(10, abs=2) and result.panel.recall > 0.3  # as when it was stored
    assert [row["epoch"] for row in train(v2 / "unfinished" / "config.yaml").results()] == [0, 1, 2]
