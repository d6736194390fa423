import contextlib
import csv
import json
import shutil
import signal
import subprocess
import threading

import psutil
import pytest

from komatrain.configs.loading import load_config, to_yaml
from komatrain.errors import Stopped, UserError
from komatrain.models.locating import SHIPPED_FOLDER
from komatrain.outputs import RECORD
from komatrain.runs.folder import RunFolder
from komatrain.sweeps.launchers import LAUNCHERS, Job
from komatrain.sweeps.trial import run_trial
from komatrain.workflows.sweep import sweep
from tests.support import ARCHITECTURES, KOMATRAIN, TINY, put, wait_for
from tests.workflows.interrupting import contents


class InProcess:
    """A launcher that runs each trial at once, which spares starting Python for it."""

    slots = 1

    def __init__(self, *_):
        pass

    def start(self, trial, config, slot):
        with contextlib.suppress(SystemExit):
            run_trial(str(trial.file(".yaml")))
        return Job("local", "0", slot)

    def is_alive(self, job):
        return False

    def leave(self, job):
        pass


@pytest.fixture
def arguments(corpus, tmp_path):
    return [f"data={corpus.folder}", f"out={tmp_path / 'sweep'}", *TINY, "train.epochs=1"]


def test_a_killed_sweep_adopts_its_live_trial_and_resumes_a_killed_one(arguments, tmp_path):
    folder, arguments = (
        tmp_path / "sweep",
        [*arguments, "train.epochs=12", "train.patience=0", "space.seed=[1, 2]", "parallel=2"],
    )
    with subprocess.Popen([*KOMATRAIN, "sweep", "text", *arguments], stderr=subprocess.DEVNULL) as controller:
        wait_for((folder / "jobs" / "trial-001.job").exists)
        controller.kill()
    kept, killed = (
        psutil.Process(int(json.loads((folder / "jobs" / f"trial-00{n}.job").read_text())["id"])) for n in (0, 1)
    )
    kept.suspend()
    try:
        wait_for((folder / "trial-001" / "last.ckpt").exists)
        killed.kill()
        with (folder / "journal.log").open("a") as journal:
            journal.write('{"op_code": 5, "worker')
        again = subprocess.Popen(
            [*KOMATRAIN, "sweep", "text", *arguments], stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        first_words = again.stderr.readline()
    finally:
        kept.resume()
    printed, said = again.communicate()
    assert again.returncode == 0, said
    assert first_words.startswith("trial-001") and "trial-000 started" not in said and "trial-000 resumed" not in said
    assert "Resuming after epoch" in (folder / "jobs" / "trial-001.log").read_text() and "On the test books" in printed
    assert [[row["epoch"] for row in RunFolder(folder / f"trial-00{n}").results()] for n in (0, 1)] == [
        list(range(1, 13))
    ] * 2


def test_the_leaderboard_the_winners_recipe_and_one_look_at_the_test_books(arguments, tmp_path, monkeypatch):
    monkeypatch.setitem(LAUNCHERS, "local", InProcess)
    broken = put(tmp_path / "broken.yaml", "backbone: nonsense")
    arguments = [*arguments, "model.size=896", f"space.model.weights=[{broken}, yolo11n.yaml, text]"]
    winner, loser, failed = sweep("text", arguments).standings
    assert (winner.settings, winner.tied_with_leader, winner.on_front) == ({"model.weights": "text"}, True, True)
    assert winner.interval_low <= winner.ready <= winner.interval_high and not loser.tied_with_leader
    assert winner.area_ratio > 1
    assert failed.state == "failed" and failed.error
    folder = tmp_path / "sweep"
    assert (
        load_config(folder / "winner.yaml").model.weights == "text"
        and "Leaderboard" in (folder / "report.html").read_text()
    )
    assert [row["trial"] for row in csv.DictReader((folder / "leaderboard.csv").read_text().splitlines())] == [
        "trial-002",
        "trial-001",
        "trial-000",
    ]
    scored = (folder / "test.json").stat().st_mtime_ns
    assert len(sweep("text", arguments).standings) == 3 and (folder / "test.json").stat().st_mtime_ns == scored
    with pytest.raises(UserError, match=r"train\.epochs: 1 -> 2"):
        sweep("text", [*arguments, "train.epochs=2"])


def test_trials_that_fail_alike_end_the_sweep_and_a_wrong_space_starts_none(arguments, tmp_path, monkeypatch):
    monkeypatch.setitem(LAUNCHERS, "local", InProcess)
    with pytest.raises(UserError, match="multiple of 32"):
        sweep("text", [*arguments, "space.model.size=[128, 100]"])
    assert not (tmp_path / "sweep").exists()
    with pytest.raises(UserError, match="first 3 trials all failed alike"):
        sweep("text", [*arguments, f"model.weights={put(tmp_path / 'b.yaml', 'backbone: nonsense')}", "trials=9"])
    rates = {load_config(recipe).train.lr for recipe in (tmp_path / "sweep" / "jobs").glob("*.yaml")}
    assert len(rates) == 3


def test_a_trial_behind_the_median_is_pruned(arguments, tmp_path, monkeypatch):
    """Three trials finish with a high figure. The fourth, which learns nothing, is left running."""

    class Scripted(InProcess):
        def start(self, trial, config, slot):
            if trial.number < 3:
                return super().start(trial, config, slot)
            self.thread = threading.Thread(target=run_trial, args=[str(trial.file(".yaml"))])
            self.thread.start()
            return Job("local", "running", slot)

        def is_alive(self, job):
            return job.id == "running" and self.thread.is_alive()

    results = RunFolder.results
    monkeypatch.setattr(
        RunFolder,
        "results",
        lambda run: [row | {"val/ready": 0.9 * (run.path.name != "trial-003")} for row in results(run)],
    )
    monkeypatch.setitem(LAUNCHERS, "local", Scripted)
    standings = sweep("text", [*arguments, "train.epochs=12", "space.seed=[1, 2, 3, 4]"]).standings
    assert {one.trial: one.state for one in standings if one.state != "complete"} == {"trial-003": "pruned"}
    assert 3 <= len(results(RunFolder(tmp_path / "sweep" / "trial-003"))) < 12


def test_a_second_job_for_one_trial_waits_its_turn(arguments, tmp_path):
    recipe = put(tmp_path / "trial.yaml", to_yaml(load_config("text", arguments)))
    run, job = RunFolder(tmp_path / "sweep"), threading.Thread(target=run_trial, args=[str(recipe)])
    with run.locked():
        job.start()
        job.join(4)
        assert job.is_alive() and not run.exists
    job.join()
    assert run.record.finished and not recipe.with_suffix(".error").exists()


@pytest.fixture
def quick(arguments, monkeypatch):
    monkeypatch.setitem(LAUNCHERS, "local", InProcess)
    return [*arguments, "model.weights=lite", "space.seed=[1, 2]"]


@contextlib.contextmanager
def stopped_before_trial(number):
    class Stopping(InProcess):
        def start(self, trial, config, slot):
            if trial.number == number:
                raise Stopped(signal.SIGTERM)
            return super().start(trial, config, slot)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped):
        patch.setitem(LAUNCHERS, "local", Stopping)
        yield


def as_version_1(folder):
    for record in list(folder.rglob(RECORD)):
        record.unlink()
    stored = json.loads((folder / "sweep.json").read_text())
    put(folder / "sweep.json", {name: value for name, value in stored.items() if name not in ("state", "labels")})


@pytest.mark.parametrize("version", [1, 2])
def test_overwriting_keeps_the_old_sweep_until_the_new_is_whole_and_the_users_files_for_good(quick, tmp_path, version):
    folder = tmp_path / "sweep"
    sweep("text", [*quick, "space.seed=[1, 2, 3]"])
    if version == 1:
        as_version_1(folder)
        assert len(sweep("text", [*quick, "space.seed=[1, 2, 3]"]).standings) == 3
        as_version_1(folder)
    theirs = [put(folder / name, "mine") for name in ("jobs/run.sh", "trial-000/notes.txt", "trial-002/plot.png")]
    before = contents(folder)
    with stopped_before_trial(1):
        sweep("text", quick, overwrite=True)
    assert contents(folder).items() >= before.items()
    first = RunFolder(folder / "replacement" / "trial-000").record.id
    assert len(sweep("text", quick, overwrite=True).standings) == 2
    assert RunFolder(folder / "trial-000").record.id == first and not (folder / "replacement").exists()
    assert all(path.read_text() == "mine" for path in theirs) and list((folder / "trial-002").iterdir()) == theirs[2:]
    assert sweep("text", quick, overwrite=True) and RunFolder(folder / "trial-000").record.id != first


def test_a_sweep_whose_trials_all_fail_replaces_nothing(quick, tmp_path):
    sweep("text", [*quick, "trials=1"])
    before = contents(tmp_path / "sweep")
    with pytest.raises(UserError, match="No trial finished"):
        sweep("text", [*quick, "trainer.callbacks=[NoSuchCallback]"], overwrite=True)
    assert contents(tmp_path / "sweep").items() >= before.items()


@pytest.mark.parametrize(
    "name", ["report.html", "sweep.json", "jobs", "jobs/trial-001.log", "trial-001/results.csv", "trial-000/STOP"]
)
def test_a_users_file_under_a_name_that_the_sweep_needs_is_refused(quick, tmp_path, name):
    put(tmp_path / "sweep" / name, "{}")
    with pytest.raises(UserError, match=r"[Mm]ove (it|that) away"):
        sweep("text", quick, overwrite=True)
    assert contents(tmp_path / "sweep") == {name: b"{}"}


def test_a_sweep_may_not_hold_its_recipe_or_its_space(quick, tmp_path):
    recipe = put(tmp_path / "sweep" / "mine.yaml", "base: text")
    space = put(tmp_path / "sweep" / "space.yaml", "seed: [1]")
    for given, more in ((recipe, []), ("text", [f"space={space}"]), ("text", [f"space.recipe=[{recipe}]"])):
        with pytest.raises(UserError, match="write over the input"):
            sweep(given, [*quick, *more], overwrite=True)


def test_a_moved_sweep_continues_beside_a_stray_folder(quick, corpus, tmp_path, monkeypatch):
    def arguments(project):
        space = f"space.model.weights=[{project / 'start.pt'}, text]"
        return ["data=corpus", "out=sweep", *TINY, "train.epochs=1", space]

    project = tmp_path / "project"
    shutil.copytree(corpus.folder, project / "corpus")
    shutil.copy(SHIPPED_FOLDER / "text.pt", project / "start.pt")
    put(project / "text" / "notes.txt", "mine")
    monkeypatch.chdir(project)
    with stopped_before_trial(0):
        sweep("text", arguments(project))
    moved = project.rename(tmp_path / "moved")
    assert [one.state for one in sweep("text", arguments(moved)).standings] == ["complete"] * 2
    shutil.copy(SHIPPED_FOLDER / "panel.pt", moved / "start.pt")
    with pytest.raises(UserError, match="different sweep"):
        sweep("text", arguments(moved))


def test_families_and_lists_can_be_in_the_space_and_other_lists_reach_the_trials(arguments, tmp_path, monkeypatch):
    monkeypatch.setitem(LAUNCHERS, "local", InProcess)
    space = [f"space.model.weights={list(ARCHITECTURES.values())}", "space.labels=[[panel], [panel, text]]"]
    stop = "{class_path: EarlyStopping, init_args: {monitor: val/ready, stopping_threshold: -1, mode: max}}"
    sweep("text", [*arguments, *space, "train.epochs=3", f"trainer.callbacks=[{stop}]"])
    runs = [RunFolder(path) for path in sorted((tmp_path / "sweep").glob("trial-*"))]
    assert [run.settings["labels"] for run in runs] == [["panel"], ["panel", "text"]] * len(ARCHITECTURES)
    assert len({run.model_file.name for run in runs}) == len(ARCHITECTURES)
    assert all(len(run.results()) == 1 for run in runs)
