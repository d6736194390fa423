import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from komatrain.runs.folder import RunFolder
from tests.slurm import private_cluster
from tests.support import KOMATRAIN, TINY, put, wait_for

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as folder, private_cluster(Path(folder)) as own:  # a short path, for the socket
        yield own


def submit(cluster, corpus, folder, options, *settings):
    command = shlex.join(
        [*KOMATRAIN, "train", "text", f"data={corpus.folder}", f"out={folder / 'run'}", *TINY, *settings]
    )
    script = put(folder / "job.sh", f"#!/bin/sh\nsrun {command}\n")
    return cluster.run("sbatch", "--parsable", f"--output={folder}/job.log", "--open-mode=append", *options, script)


def test_a_sweep_of_four_with_one_trial_crossing_its_time_limit(cluster, corpus, tmp_path):
    """The long trial trains for 84 s, and a job may run for one minute."""
    space = ["space.train.minutes=[1.4, 0.01, 0.02, 0.03]", "train.patience=0", "train.repeats=4", "prune=false"]
    slurm = [
        "launcher=slurm",
        "parallel=2",
        "slurm.gpus=0",
        "slurm.cpus=1",
        "slurm.minutes=1",
        "slurm.warning_seconds=1",
    ]
    arguments = [f"data={corpus.folder}", f"out={tmp_path / 'sweep'}", *TINY, *space, *slurm]
    with cluster.start(*KOMATRAIN, "sweep", "text", *arguments, stdout=subprocess.PIPE) as sweep:
        try:
            wait_for(lambda: cluster.hurry_requeued_jobs() or sweep.poll() is not None, 480)
        finally:
            sweep.kill()
        assert sweep.returncode == 0 and sweep.stdout.read().count("complete") == 4
    logs = list((tmp_path / "sweep" / "jobs" / "slurm").glob("*.out"))
    crossed = [text for log in logs if "Requeueing job" in (text := log.read_text())]
    assert len(logs) == 4 and len(crossed) == 1 and "Resuming after epoch" in crossed[0]
    rows = RunFolder(tmp_path / "sweep" / "trial-000").results()
    assert [row["epoch"] for row in rows] == list(range(1, len(rows) + 1)) and rows[-1]["seconds"] > 80


def test_two_tasks_train_together(cluster, corpus, tmp_path):
    job = submit(cluster, corpus, tmp_path, ["--ntasks-per-node=2"], "trainer.devices=2", "train.epochs=2")
    wait_for(lambda: not cluster.run("squeue", "--noheader", f"--job={job}"))
    assert "Training on 2 x CPU" in (tmp_path / "job.log").read_text()
    assert RunFolder(tmp_path / "run").record.finished and len(RunFolder(tmp_path / "run").results()) == 2


def test_scancel_does_not_requeue(cluster, corpus, tmp_path):
    job = submit(cluster, corpus, tmp_path, ["--requeue"], "train.epochs=9999", "train.patience=0")
    wait_for(RunFolder(tmp_path / "run").results)
    cluster.run("scancel", job)
    wait_for(lambda: not cluster.run("squeue", "--noheader", f"--job={job}"), 60)
    assert "JobState=CANCELLED" in cluster.run("scontrol", "show", "job", job)
    assert "Stopped." in (log := (tmp_path / "job.log").read_text()) and "Requeueing" not in log
