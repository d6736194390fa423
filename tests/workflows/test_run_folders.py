"""What `train`, `preview` and `demo` may write, and runs that are overwritten, copied or moved."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from benchmarks.release import write_release
from komatrain.configs.loading import load_config
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import UserError
from komatrain.outputs import RECORD
from komatrain.pages import write_pages
from komatrain.runs.folder import RunFolder
from komatrain.workflows.demo import demo
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.export import export
from komatrain.workflows.generate import generate
from komatrain.workflows.prepare import prepare
from komatrain.workflows.preview import preview
from komatrain.workflows.relink import relink
from komatrain.workflows.train import train
from tests.support import ARCHITECTURES, KOMATRAIN, TINY, picture, put, wait_for
from tests.workflows.interrupting import assert_same, contents, stopped_after

QUICK = [*TINY, "model.weights=lite", "train.epochs=2"]
RUN = ["data=corpus", "out=run", *QUICK]
ADAPTED = ["data=new", "out=adapted", *QUICK, "model.weights=run"]


@pytest.fixture(scope="module")
def original(corpus, tmp_path_factory):
    """A project with a corpus, a finished run, and a corpus of another style."""
    folder = tmp_path_factory.mktemp("original") / "project"
    shutil.copytree(corpus.folder, folder / "corpus")
    generate(folder / "new", styles=["western"], books=2, pages=2, seed=8, height=400)
    train("text", [*RUN, f"data={folder / 'corpus'}", f"out={folder / 'run'}"])
    return folder


@pytest.fixture
def project(original, tmp_path, monkeypatch):
    before = contents(original)
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "project"))
    yield tmp_path / "project"
    assert contents(original) == before


@pytest.mark.parametrize(
    "settings",
    [
        ["out=."],
        ["out=corpus"],
        ["out=corpus/images"],
        ["out=link"],
        ["data=run/corpus"],
        ["model.weights=run"],
        ["model.weights=run/best.safetensors"],
        ["model.weights=run", "out=run/corpus"],
        ["model.weights=run", "data=new", "out=corpus/images"],
    ],
)
def test_a_run_may_not_hold_an_input(project, settings):
    Path("link").symlink_to("corpus")
    before = contents(project)
    with pytest.raises(UserError, match="write over the input"):
        train("text", [*RUN, *settings], overwrite=True)
    assert contents(project) == before


def test_a_run_may_hold_no_recipe_but_its_own(project):
    put(project / "run" / "base.yaml", "base: text")
    with pytest.raises(UserError, match=r"write over the input .*base\.yaml"):
        train(put(project / "mine.yaml", "base: run/base.yaml"), RUN, overwrite=True)


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        *(("text", name) for name in ("best.safetensors", "results.csv", "config.yaml", "STOP", "run.json")),
        *(("text", name) for name in ("corpus", "corpus/pages.jsonl", "last.ckpt", "MODEL_CARD.md")),
        *(("order", name) for name in ("report.html", "order.onnx", "order-examples.json")),
    ],
)
def test_a_users_file_under_a_name_that_the_run_needs_is_refused(project, recipe, name):
    put(project / "mine" / name, "{}")
    with pytest.raises(UserError, match=r"[Mm]ove (it|that) away"):
        train(recipe, ["data=corpus", "out=mine", *(QUICK if recipe == "text" else [])], overwrite=True)
    assert contents(project / "mine") == {name: b"{}"}


def test_a_users_file_is_not_taken_for_a_stale_lock(project):
    theirs = put(project / "mine" / ".lock", "mine")
    with pytest.raises(UserError, match="Move it away"):
        train("text", [*RUN, "out=mine"], overwrite=True)
    assert theirs.read_text() == "mine"


@pytest.mark.parametrize("name", ["best.pt", "replacement/notes.txt", "STOP"])
def test_that_holds_in_an_older_run_too(project, name):
    put(project / "run" / name, "mine")
    before = contents(project / "run")
    with pytest.raises(UserError, match="Move that away"):
        train("text", [*RUN, "model.weights=yolo11n.yaml"], overwrite=True)
    assert contents(project / "run") == before


def test_a_stopped_overwrite_costs_nothing_and_the_same_command_resumes(project, family, capsys):
    run = RunFolder(project / "run")
    exported = project / "run" / export("run", "onnx").file
    theirs = [put(run.path / name, "mine") for name in ("report.html", "order.onnx", "corpus/notes.txt")]
    before = contents(run.path)
    arguments = [*RUN, f"model.weights={ARCHITECTURES[family]}", "seed=1"]
    with stopped_after(1):
        train("text", arguments, overwrite=True)
    assert contents(run.path).items() >= before.items()
    train("text", arguments, overwrite=True)
    assert "Resuming after epoch 1" in capsys.readouterr().err
    assert_same(run, train("text", [*arguments, "out=alone"]))
    assert contents(run.path).keys() - contents(project / "alone").keys() == {
        path.relative_to(run.path).as_posix() for path in theirs
    }
    assert not exported.exists() and not run.replacement.path.exists() and run.settings["out"] == str(run.path)
    assert run.record.lineage.stages[-1].name == "run" and os.path.exists(Corpus.load(run.corpus).pages[0].image)


def test_a_kill_at_any_step_of_moving_the_new_run_in_is_mended(project, monkeypatch):
    class Killed(BaseException):
        pass

    arguments = [*RUN, "seed=1", "train.epochs=1"]
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "finish_replacing", lambda _: False)
        train("text", arguments, overwrite=True)
    new = RunFolder("run").replacement.best.read_bytes()
    shutil.copytree("run", "before")
    steps_left = 0

    def mortal(act):
        def step(*given, **named):
            nonlocal steps_left
            steps_left -= 1
            if steps_left == -1:
                raise Killed
            return act(*given, **named)

        return step

    for steps in range(1000):
        shutil.rmtree("run")
        shutil.copytree("before", "run")
        steps_left = steps
        with monkeypatch.context() as patch:
            for name in ("replace", "unlink"):
                patch.setattr(Path, name, mortal(getattr(Path, name)))
            try:
                RunFolder("run").finish_replacing()
                break
            except Killed:
                pass
        run = train("text", arguments)
        assert run.best.read_bytes() == new and not run.previous.exists() and Corpus.load(run.corpus)
    assert 10 < steps < 999


def test_overwrite_resumes_only_what_it_began_but_a_requeue_always_does(project, monkeypatch):
    def run_id(*more, **options):
        return train("text", [*RUN, "out=job", *more], **options).record.id

    with stopped_after(1):
        run_id()
    first = RunFolder("job").record.id
    shutil.copytree("job", "requeued")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert run_id(overwrite=True) != first
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert run_id("out=requeued", overwrite=True) == run_id("out=requeued", overwrite=True) == first
    with pytest.raises(UserError, match=r"was requeued.*seed: 0 -> 1"):
        run_id("seed=1", overwrite=True)


def test_a_runs_config_acts_on_the_folder_that_holds_it(project, tmp_path, monkeypatch):
    before = contents(project / "run")
    copy = RunFolder(shutil.copytree(project / "run", project / "copy"))
    monkeypatch.chdir(tmp_path)
    assert train(copy.config_file, ["seed=1"], overwrite=True).path == copy.path
    assert copy.settings["seed"] == 1 and contents(project / "run") == before
    assert load_config(copy.config_file, ["out=other"]).out == "other"
    built_on = load_config(put(project / "mine.yaml", "base: copy/config.yaml"))
    assert (built_on.out, built_on.data) == ("", str(project / "corpus"))
    put(copy.config_file, copy.config_file.read_text().replace("seed: 1", "seed: 2"))
    with pytest.raises(UserError, match="seed: 1 -> 2"):
        train(copy.config_file)


def test_a_run_may_have_the_name_of_the_shipped_model(project):
    arguments = ["data=corpus", *QUICK, "model.weights=text", "train.epochs=1"]
    first = train("text", [*arguments, "out=text"]).record
    assert train("text", [*arguments, "out=text"]).record == first
    for out in ("text", "other"):
        stages = train("text", [*arguments, f"out={out}"], overwrite=True).record.lineage.stages
        assert stages[:-1] == first.lineage.stages[:-1]


def test_an_adapted_run_resumes_exactly_in_a_moved_project(project, tmp_path, monkeypatch):
    alone = train("text", [*ADAPTED, f"out={tmp_path / 'alone'}"])
    with stopped_after(1):
        train("text", ADAPTED)
    monkeypatch.chdir(tmp_path)
    moved = project.rename(tmp_path / "moved")
    shutil.rmtree(moved / "run" / "corpus")  # the run has its own copy of the pages that it replays
    run = train(moved / "adapted" / "config.yaml")
    assert "val/ready/old" in run.results()[-1] and not project.exists()
    assert_same(run, alone)
    assert export(run.path, "onnx").passed and evaluate(run.path, run.corpus)[0].text.regions


def test_a_missing_old_image_is_named_and_relinking_mends_it(project):
    with stopped_after(1):
        train("text", ADAPTED)
    (project / "scans").mkdir()
    Path(Corpus.load("corpus").split("val")[0].image).rename(project / "scans" / "renamed.jpg")
    for copy in ("run", "adapted"):  # or the image is found in the project that this one is a copy of
        lines = project / copy / "corpus" / "pages.jsonl"
        put(lines, lines.read_text().replace("original", "gone"))
    for arguments in (ADAPTED, [*ADAPTED, "out=another"], [*RUN, "out=plain"]):
        with pytest.raises(UserError, match=r"lacks 1 image .*komatrain relink"):
            train("text", arguments)
    relink("run", project)
    assert train("text", ADAPTED).finished


def test_a_resume_refuses_other_images_and_other_splits(project):
    with stopped_after(1):
        train("text", ADAPTED)
    page = Corpus.load("corpus").split("val")[0]
    kept = shutil.copy(page.image, project / "kept.jpg")
    picture(Path(page.image), page.size)
    with pytest.raises(UserError, match=f"images of {page.name} have changed"):
        train("text", ADAPTED)
    shutil.copy(kept, page.image)
    manifest = project / "adapted" / "corpus" / "corpus.json"
    put(manifest, manifest.read_text().replace(page.book, "elsewhere"))
    with pytest.raises(UserError, match="no longer holds the pages"):
        train("text", ADAPTED)


def test_a_preview_replaces_no_input_and_in_a_folder_only_its_own(project):
    with pytest.raises(UserError, match="write over the input"):
        preview("text", [*RUN, f"out={Corpus.load('corpus').pages[0].image}"], overwrite=True)
    put(project / "mine" / "preview.png", "mine")
    with pytest.raises(UserError, match="didn't write"):
        preview("text", [*RUN, "out=mine"], overwrite=True)
    assert preview("run/config.yaml") == preview("run/config.yaml", overwrite=True) == project / "run" / "preview.png"


@pytest.mark.parametrize("taken", ["corpus", "text", "page.png", "panel/best.pt"])
def test_the_demo_replaces_nothing_that_it_did_not_make(project, taken):
    if real := {"corpus": "corpus", "text": "run"}.get(taken):
        shutil.copytree(real, project / "demo" / taken)
    else:
        put(project / "demo" / taken, "mine")
    before = contents(project / "demo")
    with pytest.raises(UserError, match="didn't write"):
        demo(overwrite=True)
    assert contents(project / "demo") == before and not (project / "demo" / RECORD).exists()


@pytest.mark.system
def test_a_stopped_demo_continues_and_overwriting_it_leaves_its_images(tmp_path):
    with stopped_after(0):
        demo(tmp_path, minutes=0.01)
    images = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.jpg")}
    demo(tmp_path, minutes=0.01)
    first = RunFolder(tmp_path / "text").record.id
    with pytest.raises(UserError, match="--overwrite"):
        demo(tmp_path, minutes=0.01)
    (tmp_path / RECORD).unlink()  # as format version 1 left it
    demo(tmp_path, minutes=0.01, overwrite=True)
    assert RunFolder(tmp_path / "text").record.id != first
    assert images == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.jpg")}


def test_a_manga109_release_is_prepared_moved_trained_stopped_resumed_and_evaluated(tmp_path):
    drawn = generate(tmp_path / "drawn", styles=["manga"], books=3, pages=2, seed=3)
    books = [tmp_path / f"{book}.jsonl" for book in dict.fromkeys(page.book for page in drawn.pages)]
    for book in books:
        write_pages(book, [page for page in drawn.pages if page.book == book.stem])
    release = tmp_path / "laptop" / "Manga109s"
    write_release(release, books, 1)
    assert all(any((release / f"annotations_{name}").iterdir()) for name in ("COO", "Manga109Dialog"))
    assert "sfx" in prepare(release, tmp_path / "laptop" / "corpus").labels
    project = (tmp_path / "laptop").rename(tmp_path / "cluster")
    run = RunFolder(project / "run")
    command = [*KOMATRAIN, "train", "text", "data=corpus", "out=run", "train.epochs=4", "train.repeats=1"]
    with subprocess.Popen([*command, "--overwrite"], cwd=project, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: run.last.exists() or process.poll() is not None)
        finally:
            process.send_signal(signal.SIGTERM)
        said = process.stderr.read()
    assert process.returncode == 143 and "same command" in said and not run.finished, said
    stopped = run.results()
    rows = train(run.config_file, overwrite=True).results()
    assert rows[: len(stopped)] == stopped and [row["epoch"] for row in rows] == [0, 1, 2, 3, 4]
    (result,) = evaluate(run.path, project / "corpus")
    assert result.cross_validated.overall.ready == pytest.approx(rows[-1]["val/ready"]) and result.text.ready > 0.5
