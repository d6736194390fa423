"""What a recipe's `labels` trains, and how each label's operating point is chosen."""

import pytest
from msgspec.structs import replace

from komatrain.configs.loading import load_config
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import UserError
from komatrain.models.loading import load_detector
from komatrain.workflows.train import train
from tests.support import ARCHITECTURES, TINY


def saved(corpus, folder, pages):
    Corpus(folder, pages, corpus.splits, corpus.sources).save(folder)
    return folder


@pytest.fixture
def with_scenes(corpus, tmp_path):
    """The panels once more, under a label of the user's own."""
    pages = [
        replace(
            page,
            annotated=(*page.annotated, "scene"),
            regions=(*page.regions, *(replace(region, label="scene") for region in page.labelled("panel"))),
        )
        for page in corpus.pages
    ]
    return saved(corpus, tmp_path / "own", pages)


def test_an_own_label_trains_with_the_recipes_tolerances_and_the_weights_keep_them(family, with_scenes, tmp_path):
    settings = [*TINY, f"model.weights={ARCHITECTURES[family]}", "labels=[scene, text]", "train.epochs=1"]
    settings += [f"data={with_scenes}", "ready.cover=0.8", "ready.area_budget=3"]
    run = train("text", [*settings, f"out={tmp_path / 'run'}"])
    info = load_detector(run.path).info
    assert (info.labels, info.family) == (("scene", "text"), family)
    assert [(spec.cover, spec.area_budget) for spec in info.label_specs] == [(0.8, 3), (0.99, 3)]
    assert "scene, text" in run.card.read_text().splitlines()[0]
    again = [*TINY, f"model.weights={run.path}", "labels=scene", "train.epochs=1", f"data={with_scenes}"]
    assert load_detector(train("text", [*again, f"out={tmp_path / 'again'}"]).path).info.spec("scene").cover == 0.8


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["labels=[face]"], "prepare --label face"),
        (["labels=[text, face]"], "has a face region"),
        (["labels=[text, text]"], "text twice"),
        (["labels=[../up]"], "can't be called"),
        (["ready.cover=0.5"], "for your own labels"),
    ],
)
def test_labels_that_cannot_be_trained_are_refused(corpus, tmp_path, settings, words):
    with pytest.raises(UserError, match=words):
        train("text-lite", [f"data={corpus.folder}", f"out={tmp_path / 'run'}", *settings])


def test_a_recipes_labels_default_to_its_tasks():
    assert [load_config(name).labels for name in ("text", "panel-inkwell")] == [["text", "sfx"], ["panel"]]


def test_a_label_with_one_validation_region_keeps_its_starting_point(corpus, tmp_path):
    val, pages = [page.name for page in corpus.split("val")], []
    for page in corpus.pages:
        regions = tuple(region for region in page.regions if region.label != "sfx")
        if page.name == val[0]:
            regions += (replace(page.regions[0], label="sfx", order=None, box=(0.0, 0.0, 30.0, 30.0)),)
        pages.append(replace(page, regions=regions) if page.name in val else page)
    data = saved(corpus, tmp_path / "one", pages)
    run = train("text", [f"data={data}", f"out={tmp_path / 'run'}", "train.epochs=1", "train.repeats=1"])
    assert load_detector(run.path).info.points["sfx"] == load_detector("text").info.points["sfx"]
    assert any("sfx has 1 validation region" in line for line in run.record.summary)
