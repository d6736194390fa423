"""What every family in the registry must do."""

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from komatrain.configs.loading import load_config
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.errors import UserError
from komatrain.geometry import boxes_of, iou
from komatrain.labels import SFX, TEXT
from komatrain.models.registry import FAMILIES
from komatrain.models.weights import read_weights, starting_point
from komatrain.trainers.data import Batches
from komatrain.trainers.module import batch_loss
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.predict import predict
from tests.support import ARCHITECTURES, python


def test_the_registry_is_whole_and_imports_without_torch():
    assert [family.name for family in FAMILIES.values()] == list(FAMILIES) == list(ARCHITECTURES)
    assert len({family.suffix for family in FAMILIES.values()}) == len(FAMILIES)
    assert python("import sys, komatrain.models.registry; print('torch' in sys.modules)").strip() == "False"


def test_a_run_predicts_what_it_validated(family, text_runs, corpus):
    run = text_runs(family)
    assert run.best.suffix == FAMILIES[family].suffix and read_weights(run.best).info.family == family
    (result,) = evaluate(run.path, corpus.folder)
    assert result.text.ready == max(row["val/ready"] for row in run.results()) > 0.3
    labelled = max(corpus.split("train"), key=lambda page: len(page.labelled("text")))
    (found,) = predict(labelled.image, run.best)
    agreement = iou(boxes_of(labelled.labelled("text"))[:, None], boxes_of(found.labelled("text")))
    assert np.median(agreement.max(axis=1)) > 0.5


@pytest.mark.parametrize("known", [True, False])
def test_only_a_known_label_is_taught(family, known, corpus):
    config = load_config("text", [f"model.weights={ARCHITECTURES[family]}", "model.size=256", "train.window=128"])
    start = starting_point(config)
    pages = [replace(page, annotated=("text", "sfx") if known else ("text",)) for page in corpus.pages]
    batch = Batches(BatchMaker(pages, config, start.family.input_rules))[Draw(0, 0, 0, (0, 1, 2, 3), True)]
    model = start.family.build(config.model, start, (TEXT, SFX))
    batch_loss(model, start.family.loss(model, shared=False), batch).backward()
    class_biases = [p.grad[-2:] for p in model.parameters() if p.grad is not None and p.shape in ((2,), (6,))]
    text, sfx = torch.stack(class_biases).abs().sum(dim=0)
    assert text > 0 and (sfx > 0) == known


def test_a_damaged_file_is_named(family, text_runs, tmp_path):
    whole = text_runs(family).best
    (cut := tmp_path / whole.name).write_bytes(whole.read_bytes()[:-5000])
    with pytest.raises(UserError, match=f"{cut.name} is damaged"):
        read_weights(cut)


@pytest.mark.parametrize(
    ("settings", "words"),
    [(["model.weights=lite", "train.optimizer=MuSGD"], "is for yolo"), (["model.weights=light"], "Did you mean lite")],
)
def test_a_start_that_cannot_work_is_refused(settings, words):
    with pytest.raises(UserError, match=words):
        starting_point(load_config("text", settings))
