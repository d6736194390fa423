import pytest
import torch

from komatrain.errors import UserError
from komatrain.models.weights import read_weights
from komatrain.workflows.export import export
from komatrain.workflows.train import train
from tests.support import TINY, python

WITHOUT_ULTRALYTICS = """
import sys
sys.modules["ultralytics"] = None
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.export import export
from komatrain.workflows.predict import predict
from komatrain.workflows.train import train

data = sys.argv[1]
settings = ["train.epochs=1", "train.repeats=1", "commercial=true"]
run = train("panel-lite", [f"data={data}", "out=run", *settings])
(result,) = evaluate(run.path, data)
exported = export(run.path, "onnx")
(page,) = predict(Corpus.load(data).pages[0].image, [run.path / exported.file, "order"], direction="rtl")
print(result.panel.ready, exported.ready, len(page.in_reading_order("panel")))
"""


def test_it_trains_evaluates_exports_and_predicts_with_ultralytics_broken(corpus, tmp_path):
    ready, exported, panels = map(float, python(WITHOUT_ULTRALYTICS, corpus.folder, cwd=tmp_path).split())
    assert ready > 0.5 and exported == pytest.approx(ready, abs=0.1) and panels > 1
    card = (tmp_path / "run" / "MODEL_CARD.md").read_text()
    assert "closed product? Yes" in card and "AGPL" not in card


@pytest.fixture
def tiny(corpus, tmp_path):
    def run(weights, *settings, out="run"):
        places = [f"data={corpus.folder}", f"out={tmp_path / out}"]
        return train("text-lite", [*places, *TINY, f"model.weights={weights}", "train.epochs=1", *settings])

    return run


def test_a_timm_architecture_trains_exports_and_has_no_pretraining(tiny):
    run = tiny("timm/mobilenetv4_conv_small", "commercial=true")
    assert read_weights(run.best).model.architecture.backbone == "mobilenetv4_conv_small"
    assert "No pretraining" in run.card.read_text()
    assert export(run.path, "onnx").megabytes > 4


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ("timm/resnet81", "timm has no model resnet81"),
        ("timm/resnet18.no_such_tag", "timm has no model"),
        ("timm/vit_tiny_patch16_224", "gives no feature maps"),
    ],
)
def test_a_backbone_that_cannot_serve_is_refused(tiny, tmp_path, weights, words):
    with pytest.raises(UserError, match=words):
        tiny(weights)
    assert not (tmp_path / "run").exists()


@pytest.mark.system
@pytest.mark.parametrize("name", ["mobilenetv4_conv_small.e2400_r224_in1k", "resnet18.a1_in1k"])
def test_a_pretrained_backbone_is_loaded_and_enters_the_lineage(tiny, name):
    import timm

    with pytest.raises(UserError, match=r"commercial=true refuses .*ImageNet-1k"):
        tiny(f"timm/{name}", "commercial=true")
    run = tiny(f"timm/{name}", "train.lr=0.00001")
    first = next(read_weights(run.best).model.backbone.parameters())
    assert torch.allclose(first, next(timm.create_model(name, pretrained=True).parameters()), atol=0.01)
    assert all(words in run.card.read_text() for words in ("Apache-2.0", "ImageNet-1k", "closed product? No"))


@pytest.mark.system
@pytest.mark.parametrize("recipe", ["text-lite", "panel-lite"])
def test_edges_survive_tflite(corpus, tmp_path, recipe):
    places = [f"data={corpus.folder}", f"out={tmp_path / 'run'}"]
    result = export(train(recipe, [*places, "train.epochs=1", "train.repeats=1"]).path, "tflite")
    assert result.ready > 0.5 and abs(result.regions_lost) <= 2
