import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from komatrain.runs.folder import RunFolder
from tests.slurm import private_cluster
from tests.support import KOMATRAIN, TINY, put

pytestmark = pytest.mark.cluster

HELD = [*TINY, "train.epochs=2", "trainer.callbacks=[holding.Hold]"]
TWO_BY_TWO = ["trainer.num_nodes=2", "trainer.devices=2"]
WATCHING = """
import time
from komatrain.runs.watch import Watch

watch = Watch()
watch.advanced = lambda: True
with watch.running():
    print("watching", flush=True)
    time.sleep(600)
"""
"""It stops and requeues as a run does, and starts without the seconds that importing torch takes."""


@pytest.fixture(scope="module")
def nodes():
    with tempfile.TemporaryDirectory() as folder, private_cluster(Path(folder)) as own:  # a short path, for the socket
        own.env["PYTHONPATH"] = str(Path(__file__).parent)  # for holding.py
        yield own


@pytest.fixture
def cluster(nodes, tmp_path):
    yield nodes
    nodes.clear()
    for log in sorted(tmp_path.rglob("*.out")):  # pytest shows them if the test failed
        print(log, log.read_text(), sep="\n")


@pytest.fixture
def log(tmp_path):
    return put(tmp_path / "job.out", "")


def training(corpus, out):
    return [*KOMATRAIN, "train", "text-lite", f"data={corpus.folder}", f"out={out}", *HELD, "model.weights=lite"]


def held_ranks(cluster, hold, count):
    """Each one's process id and node. The next attempt isn't held."""
    cluster.wait_for(lambda: hold.read_text().count("\n") == count)
    lines = sorted(line.split() for line in hold.read_text().splitlines())
    hold.unlink()
    return [(int(pid), node) for _, pid, node in lines]


def epochs_of(run):
    return [row["epoch"] for row in RunFolder(run).results()]


def test_a_two_by_two_job_is_pre_empted_and_resumes(cluster, corpus, tmp_path, log):
    hold = put(tmp_path / "run.hold", "")
    options = "--partition=warning --nodes=2 --ntasks-per-node=2"
    job = cluster.submit(log, options, *training(corpus, tmp_path / "run"), *TWO_BY_TWO)
    assert [node for _, node in held_ranks(cluster, hold, 4)] == ["node1", "node1", "node2", "node2"]
    cluster.pre_empt()
    assert cluster.ending_of(job) == "COMPLETED" and cluster.shown(job, "RestartCnt") == "1"
    said = log.read_text()
    assert said.count("Training on 4 x CPU") == 2 and said.count(f"Requeueing job {job}, which is pre-empted") == 1
    assert "Resuming after epoch 1" in said and "Traceback" not in said and "is locked" not in said
    assert RunFolder(tmp_path / "run").finished and epochs_of(tmp_path / "run") == [1, 2]


def test_the_death_of_a_rank_on_the_other_node_ends_the_job(cluster, corpus, tmp_path, log):
    """Rank 0 is in no collective that could break, and srun isn't asked to kill the others."""
    hold = put(tmp_path / "run.hold", "")
    job = cluster.submit(log, "--ntasks=4", *training(corpus, tmp_path / "run"), *TWO_BY_TWO)
    os.kill(held_ranks(cluster, hold, 4)[3][0], signal.SIGKILL)
    assert cluster.ending_of(job) == "FAILED" and cluster.shown(job, "RestartCnt") == "0"
    assert "Error: Rank 3 has ended" in log.read_text() and "Traceback" not in log.read_text()
    assert not RunFolder(tmp_path / "run").lock_file.exists()


def test_an_arrays_tasks_are_requeued_and_cancelled_apart(cluster, corpus, tmp_path):
    """The last task's job id is the array's own."""
    holds = [put(tmp_path / f"run-{n}.hold", "") for n in (0, 1)]
    own_folder = ["sh", "-c", f'exec "$@" out={tmp_path}/run-$SLURM_ARRAY_TASK_ID', "sh"]
    array = cluster.submit(tmp_path / "%a.out", "--array=0-1", *own_folder, *training(corpus, "unused"))
    for hold in holds:
        held_ranks(cluster, hold, 1)
    first, last = f"{array}_0", f"{array}_1"
    assert cluster.shown(last, "JobID") == array
    cluster.run("scancel", "--signal=USR1", last)
    assert cluster.ending_of(last) == "COMPLETED" and epochs_of(tmp_path / "run-1") == [1, 2]
    assert [cluster.shown(task, "RestartCnt") for task in (first, last)] == ["0", "1"]
    cluster.run("scancel", first)
    assert cluster.ending_of(first) == "CANCELLED" and "Stopped." in (tmp_path / "0.out").read_text()


def test_a_sweep_of_both_families_from_inside_a_job_with_a_trial_that_runs_out_of_time(cluster, corpus, tmp_path, log):
    folder = tmp_path / "sweep"
    hold = put(folder / "trial-000.hold", "")
    slurm = ["launcher=slurm", "slurm.gpus=0", "slurm.cpus=1", "slurm.minutes=30", "slurm.warning_seconds=600"]
    arguments = [f"data={corpus.folder}", f"out={folder}", *HELD, "space.model.weights=[lite, yolo11n.yaml]", *slurm]
    job = cluster.submit(log, "--cpus-per-task=2", *KOMATRAIN, "sweep", "text", *arguments, "--overwrite")
    held_ranks(cluster, hold, 1)
    trial = cluster.run("squeue", "--noheader", "--name=komatrain-trial-000", "--format=%i")
    cluster.run("scontrol", "update", f"JobId={trial}", "TimeLimit=10")  # which makes the warning due
    assert cluster.ending_of(job) == "COMPLETED" and log.read_text().count(" complete: ready") == 2
    said = (folder / "jobs" / "slurm" / f"{trial}_0_log.out").read_text()
    assert f"Requeueing job {trial}, which is out of time" in said and "Resuming after epoch 1" in said
    runs = [RunFolder(folder / f"trial-00{n}") for n in (0, 1)]
    assert [run.model_file.name for run in runs] == ["best.safetensors", "best.pt"]
    assert [epochs_of(run.path) for run in runs] == [[1, 2]] * 2


@pytest.mark.parametrize("partition", ["requeuing", "cancelling", "warning"])
def test_however_a_job_is_pre_empted_it_runs_again_until_it_is_cancelled(cluster, log, partition):
    job = cluster.submit(log, f"--partition={partition}", sys.executable, "-c", WATCHING)
    cluster.wait_for(lambda: "watching\n" in log.read_text())
    cluster.pre_empt()
    cluster.wait_for(lambda: log.read_text().count("watching\n") == 2)
    cluster.run("scancel", job)
    assert cluster.ending_of(job) == "CANCELLED" and cluster.shown(job, "RestartCnt") == "1"


def test_torchrun_on_two_nodes_passes_the_time_warning_on(cluster, corpus, tmp_path, log):
    hold = put(tmp_path / "run.hold", "")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=node1"]
    torchrun.append("--signals-to-handle=SIGTERM,SIGINT,SIGUSR1")
    on_each_node = ["sh", "-c", f'exec {" ".join(torchrun)} --node-rank=$SLURM_NODEID "$@"', "sh"]
    command = [*on_each_node, *training(corpus, tmp_path / "run")[1:], "trainer.num_nodes=2"]
    job = cluster.submit(log, "--nodes=2", *command)
    assert [node for _, node in held_ranks(cluster, hold, 2)] == ["node1", "node2"]
    cluster.run("scancel", "--signal=USR1", job)
    cluster.wait_for(lambda: cluster.shown(job, "RestartCnt") == "1")
