"""Runs that cross-validate: stopped in the middle of a fold, and spread over processes."""

import os
import signal
import time

import pytest

from komatrain.callbacks.progress import ShowProgress
from komatrain.errors import Stopped
from komatrain.pages import write_pages
from komatrain.runs.folder import RunFolder
from komatrain.workflows.prepare import prepare
from komatrain.workflows.train import train
from tests.support import TINY, stand_in
from tests.workflows.interrupting import assert_same


@pytest.fixture(scope="module")
def settings(corpus, tmp_path_factory):
    """Each fold has two epochs."""
    write_pages(file := tmp_path_factory.mktemp("few") / "five.jsonl", corpus.split("val"))
    small = prepare(file, file.parent / "corpus")
    return [f"data={small.folder}", *TINY, "model.weights=text-lite", "train.epochs=6"]


def requeued_when_warned_in(fold, epoch, arguments):
    def warn(self, *_):
        if (self.stage, self.state.epochs + 1) == (f"fold {fold}", epoch):
            os.kill(os.getpid(), signal.SIGUSR1)
            time.sleep(60)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped) as stop:
        patch.setattr(ShowProgress, "on_train_batch_end", warn)
        train("text-lite", arguments)
    return stop.value.requeued


def test_a_folds_epoch_is_progress_and_a_resumed_fold_ends_as_one_left_alone(settings, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    stand_in(monkeypatch, tmp_path, "scontrol", "echo JobState=RUNNING")
    arguments = [*settings, f"out={tmp_path / 'run'}"]
    assert requeued_when_warned_in(1, 2, arguments) is True
    assert requeued_when_warned_in(1, 2, arguments) is False  # no further than before
    assert requeued_when_warned_in(2, 2, arguments) is True
    capsys.readouterr()
    run = train("text-lite", arguments)
    said = capsys.readouterr().err
    assert "Resuming fold 2" in said and "Resuming fold 1" not in said
    assert_same(run, train("text-lite", [*settings, f"out={tmp_path / 'alone'}"]))


def test_two_ranks_stop_in_a_fold_resume_it_and_score_every_page(settings, tmp_path, capsys):
    arguments = [*settings, f"out={tmp_path / 'run'}", "trainer.devices=2"]
    assert requeued_when_warned_in(2, 2, arguments) is None
    assert not RunFolder(tmp_path / "run").results()
    run = train("text-lite", arguments)
    assert "Resuming fold 2" in capsys.readouterr().err
    assert (run.record.folds, run.record.assessment.overall.pages, run.results()[-1]["epoch"]) == (2, 5, 6)
    assert not (run.path / "folds").exists()
