import contextlib
import csv
import json
import subprocess
import threading

import psutil
import pytest

from komatrain.configs.loading import load_config, to_yaml
from komatrain.errors import UserError
from komatrain.runs.folder import RunFolder
from komatrain.sweeps.launchers import LAUNCHERS, Job
from komatrain.sweeps.trial import run_trial
from komatrain.workflows.sweep import sweep
from tests.support import KOMATRAIN, TINY, put, wait_for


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
