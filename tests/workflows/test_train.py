import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

from komatrain.callbacks import checkpoints, ready, validation
from komatrain.configs.loading import load_config
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.corpus.licences import declared
from komatrain.errors import UserError
from komatrain.evaluation import evidence
from komatrain.evaluation.mean_ap import MeanAp
from komatrain.inference.views import NOTHING
from komatrain.labels import BUILT_IN
from komatrain.models.family import Start, Weights
from komatrain.models.locating import require_model_file
from komatrain.models.weights import read_weights, starting_point
from komatrain.runs.lineage import Lineage
from komatrain.trainers import module
from komatrain.trainers.plan import make_plan
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.generate import generate
from komatrain.workflows.preview import preview
from komatrain.workflows.train import train
from tests.support import ARCHITECTURES, TINY, put, python, tensors


@pytest.fixture
def tiny(corpus, tmp_path):
    def run(*settings, out="run", data=corpus.folder, recipe="text", **options):
        return train(recipe, [f"data={data}", f"out={tmp_path / out}", *TINY, "train.epochs=1", *settings], **options)

    return run


@pytest.fixture
def of_family(tiny, family):
    return lambda *settings, **options: tiny(f"model.weights={ARCHITECTURES[family]}", *settings, **options)


def changed(corpus, folder, **fields):
    Corpus(
        **({"folder": folder, "pages": corpus.pages, "splits": corpus.splits, "sources": corpus.sources} | fields)
    ).save(folder)
    return folder


def test_best_pt_is_the_epoch_with_the_highest_ready(corpus, tmp_path, monkeypatch):
    """The model is blinded on more pages in every epoch but the second, while mAP is made to rise to the last."""
    detect, blind, maps = validation.detect, iter([3, 2, 0, 4]), iter([0.1, 0.2, 0.3, 0.9])

    def blinded(*arguments):
        count = next(blind)
        return [dict.fromkeys(found, NOTHING) if n < count else found for n, found in enumerate(detect(*arguments))]

    monkeypatch.setattr(validation, "detect", blinded)
    monkeypatch.setattr(evidence, "ENOUGH_REGIONS", 1)
    monkeypatch.setattr(ready, "mean_ap", lambda *_: MeanAp(*[next(maps)] * 2))
    run = train(
        "text",
        [f"data={corpus.folder}", f"out={tmp_path / 'run'}", "train.epochs=3", "train.repeats=1", "train.log_map=true"],
    )
    rows = run.results()
    assert [max(rows, key=lambda row: row[name])["epoch"] for name in ("val/ready", "val/mAP50")] == [2, 3]
    assert read_weights(run.best).info.epoch == 2
    (result,) = evaluate(run.path, corpus.folder)
    assert result.text.ready == rows[2]["val/ready"] > 0.5 and result.text.tuned_on_these_pages


def test_starting_weights_are_kept_if_nothing_beats_them_and_patience_stops_the_run(corpus, tmp_path):
    ruin = ["train.lr=0.5", "train.warmup_steps=0", "train.repeats=1", "train.patience=2", "train.generated=0"]
    run = train("text", [f"data={corpus.folder}", f"out={tmp_path / 'run'}", *ruin])
    assert [row["epoch"] for row in run.results()] == [0, 1, 2]
    assert read_weights(run.best).info.epoch == 0 and "kept" in run.card.read_text()


def test_a_run_touches_no_network_starts_no_program_and_writes_only_its_own(corpus, tmp_path):
    code = """
import os, sys
seen = []
def watch(event, arguments):
    installs = event == "subprocess.Popen" and "pip" in str(arguments[1])
    if installs or event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        seen.append((event, str(arguments)))
        raise OSError("not allowed")
sys.addaudithook(watch)
from PIL import Image
opener = Image.open
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.train import train
evaluate(train("panel", [f"data={sys.argv[1]}", "out=run", "train.epochs=1", "train.repeats=1"]).path, sys.argv[1])
print(seen, Image.open is opener)
"""
    (home := tmp_path / "home").mkdir()
    (work := tmp_path / "work").mkdir()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "YOLO_", "NO_ALBU"))} | {
        "HOME": str(home)
    }
    before = {path: path.stat().st_mtime_ns for path in corpus.folder.parent.rglob("*")}
    assert python(code, corpus.folder, env=env, cwd=work).strip() == "[] True"
    assert before == {path: path.stat().st_mtime_ns for path in corpus.folder.parent.rglob("*")}
    assert [path.name for path in work.iterdir()] == ["run"] and not list(home.rglob("Ultralytics"))


def test_a_finished_run_is_left_alone_and_a_different_one_is_refused(of_family, corpus, tmp_path, capsys):
    tiny = of_family
    written = tiny().best.stat().st_mtime_ns
    moved = shutil.copytree(corpus.folder, tmp_path / "moved")
    assert tiny("trainer.workers=1", "trainer.device_batch=2", data=moved).best.stat().st_mtime_ns == written
    assert "finished already" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"train\.lr: 0\.003 -> 0\.1"):
        tiny("train.lr=0.1")
    relabelled = changed(corpus, tmp_path / "c", pages=[replace(corpus.pages[0], regions=()), *corpus.pages[1:]])
    with pytest.raises(UserError, match="1 page relabelled"):
        tiny(data=relabelled)
    notes = put(tmp_path / "run" / "notes.txt", "mine")
    assert tiny("train.lr=0.1", overwrite=True).settings["train.lr"] == 0.1 and notes.exists()
    put(tmp_path / "other" / "best.pt", "someone's")
    with pytest.raises(UserError, match="--overwrite"):
        tiny(out="other")


def test_the_starting_weights_may_move_but_not_change(tiny, text_run, tmp_path):
    first = tiny(f"model.weights={text_run.best}").record
    assert tiny(f"model.weights={shutil.copy(text_run.best, tmp_path / 'moved.pt')}").record == first
    with pytest.raises(UserError, match=r"model\.weights"):
        tiny("model.weights=text")
    shutil.copy(require_model_file("text"), tmp_path / "moved.pt")
    with pytest.raises(UserError, match="holds other weights"):
        tiny(f"model.weights={tmp_path / 'moved.pt'}")


def test_bad_data_is_refused_before_any_work(tiny, corpus, tmp_path):
    val = {page.name for page in corpus.split("val")}
    with pytest.raises(UserError, match=r"validation split .* has no text region"):
        tiny(
            data=changed(
                corpus, tmp_path / "c", pages=[replace(p, regions=()) if p.name in val else p for p in corpus.pages]
            )
        )
    image = Path(shutil.copytree(corpus.folder, tmp_path / "d"), Path(corpus.pages[3].image).relative_to(corpus.folder))
    image.write_bytes(image.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"003\.jpg is damaged"):
        tiny(data=tmp_path / "d")
    assert not (tmp_path / "run").exists()


def test_commercial_refuses_a_source_and_all_that_descends_from_it(tiny, corpus, tmp_path, capsys):
    source = replace(
        corpus.sources[0], name="fan scans", format="coco", licence=declared("CC-BY-NC-4.0"), credit="Some <artists>"
    )
    borrowed = changed(corpus, tmp_path / "c", sources=[source])
    with pytest.raises(UserError, match=r"fan scans.*CC-BY-NC-4\.0"):
        tiny("commercial=true", data=borrowed)
    assert "data only" in (said := capsys.readouterr().err) and "Enterprise" in said
    parent = tiny(data=borrowed, out="parent")
    child = tiny(f"model.weights={shutil.copy(parent.best, tmp_path / 'copy.pt')}", out="child")
    with pytest.raises(UserError, match=r"descend from parent.*fan scans"):
        tiny(f"model.weights={child.path}", "commercial=true")
    card = child.card.read_text()
    assert all(
        words in card
        for words in (corpus.fingerprint, corpus.pages[0].book, r"Some \<artists\>", "forgetting wasn't measured")
    )
    assert Corpus.load(child.corpus).fingerprint == corpus.fingerprint
    assert tiny("model.weights=text", "commercial=true").record.finished


def test_adapting_replays_old_pages_but_none_that_the_new_corpus_has(text_run, corpus, tmp_path):
    new = generate(tmp_path / "new", styles=["webtoon"], books=2, pages=1, seed=8)
    old_train = corpus.split("train")
    corrected, now_test = (
        replace(old_train[0], book="fixed", regions=old_train[0].regions[-3:]),
        replace(old_train[-1], book="held"),
    )
    splits = {"train": [*new.splits["train"], "fixed"], "val": new.splits["val"], "test": ["held"]}
    data = changed(new, tmp_path / "c", pages=[*new.pages, corrected, now_test], splits=splits)
    run = train(
        "text",
        [
            f"data={data}",
            f"out={tmp_path / 'run'}",
            f"model.weights={text_run.path}",
            "train.epochs=1",
            "train.repeats=1",
        ],
    )
    seen = Corpus.load(run.corpus)
    trained = {page.image: page for page in seen.split("train")}
    assert len(trained) == len(seen.split("train")) == 1 + 5  # the held-out page takes its whole book out
    assert trained[corrected.image].regions == corrected.regions and now_test.image not in trained
    assert not {page.image for page in corpus.split("test")} & {page.image for page in seen.pages}
    before = run.results()[0]
    assert before["epoch"] == 0 and before["val/ready"] == pytest.approx(
        (before["val/ready/old"] + before["val/ready/new"]) / 2
    )
    assert old_train[0].book in [book for source in run.record.lineage.stages[-1].sources for book in source.books]


@pytest.mark.parametrize(
    ("lineage", "share", "warned"), [(None, 0.15, False), (Lineage.unknown("theirs.pt"), 0.4, True)]
)
def test_generated_pages_stand_in_for_the_starting_weights_own(corpus, lineage, share, warned):
    start = starting_point(load_config("text"))
    info = replace(start.info, lineage=lineage or start.lineage)
    plan = make_plan(load_config("text"), corpus, Start(start.family, Weights(None, info)))
    assert (plan.generated, "forgetting wasn't measured" in "".join(plan.caveats)) == (share, warned)
    assert make_plan(load_config("text", ["train.replay=false"]), corpus, start).generated == 0


def test_a_non_finite_loss_reaches_no_weights(of_family, monkeypatch):
    tiny = of_family
    steps, as_input = iter(range(1000)), module.as_input
    monkeypatch.setattr(module, "as_input", lambda pixels: as_input(pixels) * (torch.nan if next(steps) == 1 else 1))
    checkpoint = torch.load(tiny().last)
    saved = [*checkpoint["state_dict"].values(), *checkpoint["callbacks"]["Averaging"]["weights"].values()]
    assert all(tensor.isfinite().all() for tensor in saved) and checkpoint["callbacks"]["Averaging"]["updates"] == 2
    monkeypatch.setattr(module, "as_input", lambda pixels: as_input(pixels) * torch.nan)
    with pytest.raises(UserError, match=r"Lower train\.lr"):
        tiny("train.repeats=12", out="never finite")


@pytest.mark.parametrize(
    ("owner", "name", "error", "words"),
    [
        (checkpoints, "replacing", OSError(errno.ENOSPC, "No space left on device"), "is full"),
        (module, "as_input", torch.OutOfMemoryError("CUDA out of memory."), "trainer.device_batch=2"),
    ],
)
def test_a_full_disk_and_no_memory_say_what_to_change(tiny, monkeypatch, owner, name, error, words):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch, pytest.raises(UserError, match=words):
        patch.setattr(owner, name, fail)
        tiny()
    assert tiny("trainer.device_batch=2").record.finished


def test_a_time_budget_ends_the_run_in_mid_epoch(corpus, tmp_path, family):
    run = train(
        "text",
        [
            f"data={corpus.folder}",
            f"out={tmp_path / 'run'}",
            *TINY,
            f"model.weights={ARCHITECTURES[family]}",
            "train.repeats=9999",
            "train.epoch_size=99999",
            "train.minutes=0.03",
        ],
    )
    (row,) = run.results()
    assert 1 <= row["updates"] < 20_000 and row["seconds"] >= 1.8


def test_spawned_workers_give_the_same_weights(of_family):
    alone, helped = (
        tensors(of_family("train.epochs=2", f"trainer.workers={workers}", out=str(workers)).path) for workers in (0, 1)
    )
    assert all(torch.equal(alone[name], helped[name]) for name in alone)


@pytest.mark.parametrize("recipe", ["text-v0", "panel-inkwell"])
def test_the_cards_recipes_train_and_preview(recipe, tiny, corpus, tmp_path):
    assert (
        tiny("train.window=null", "train.epochs=2", "augment.close_mosaic=1", recipe=recipe).results()[-1]["updates"]
        == 2
    )
    drawn = preview(recipe, [f"data={corpus.folder}", f"out={tmp_path / 'p.png'}", "model.size=128"])
    with Image.open(drawn) as sheet:
        cells = np.asarray(sheet).reshape(4, sheet.height // 4, 6, sheet.width // 6, 3)
    colour = BUILT_IN[recipe.partition("-")[0]].colour
    assert (cells == colour).all(axis=-1).any(axis=(1, 3)).mean() > 0.8  # the share of samples with a box
    assert len({cells[row, :, column].tobytes() for row in range(4) for column in range(6)}) == 24


def test_a_preview_shows_the_replayed_pages_too(text_run, tmp_path):
    new = generate(tmp_path / "new", styles=["webtoon"], books=2, pages=1, seed=8)
    settings = [f"data={new.folder}", f"model.weights={text_run.path}", "train.generated=0.15"]
    mixed, alone = (
        preview("text", [*settings, f"train.replay={replay}", f"out={tmp_path / f'{replay}.png'}"])
        for replay in (True, False)
    )
    with Image.open(mixed) as first, Image.open(alone) as second:
        assert np.not_equal(first, second).any(axis=-1).mean() > 0.2
