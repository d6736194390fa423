import os

import pytest

from komatrain.configs.sweep import load_sweep
from komatrain.errors import UserError
from komatrain.sweeps.launchers import Local, Slurm
from komatrain.sweeps.trial import TrialFiles
from tests.support import stand_in, wait_for

OF_THE_SWEEPS_JOB = ["SLURM_JOB_ID", "SLURM_ARRAY_JOB_ID", "SLURM_CPU_BIND", "SLURM_MEM_PER_NODE", "RANK"]
OF_THE_USER = ["SLURM_CONF", "SBATCH_QOS"]


def first_trial(*settings):
    sweep = load_sweep("text", settings)
    return sweep.options, sweep.config(next(sweep.corners()))


@pytest.fixture
def trial(tmp_path, monkeypatch):
    for name in (*OF_THE_SWEEPS_JOB, *OF_THE_USER):
        monkeypatch.setenv(name, "7")
    (tmp_path / "jobs").mkdir()
    return TrialFiles(tmp_path, 0)


def names_in(listing):
    return {line.partition("=")[0] for line in listing.read_text().splitlines()}


def test_a_trials_job_gets_its_cores_and_nothing_of_the_sweeps_own_job(trial, tmp_path, monkeypatch):
    stand_in(monkeypatch, tmp_path, "sbatch", f"env > {tmp_path}/env; cp $1 {tmp_path}/script; echo job 8")
    stand_in(monkeypatch, tmp_path, "srun", "")
    options, config = first_trial("launcher=slurm", "slurm.cpus=6", "slurm.gpus=2", "trainer.devices=2")
    assert Slurm(options, config).start(trial, config, 0).id == "8"
    assert names_in(tmp_path / "env") & {*OF_THE_SWEEPS_JOB, *OF_THE_USER} == set(OF_THE_USER)
    lines = (tmp_path / "script").read_text().splitlines()
    assert {"#SBATCH --gpus-per-node=2", "#SBATCH --ntasks-per-node=2", "#SBATCH --requeue"} <= set(lines)
    assert " --cpus-per-task=6 " in next(line for line in lines if line.startswith("srun"))
    assert os.environ["SLURM_JOB_ID"] == "7"


def test_a_local_trial_is_no_part_of_the_sweeps_job(trial, tmp_path, monkeypatch):
    options, config = first_trial()
    launcher = Local(options, config)
    stand_in(monkeypatch, tmp_path, "python", "env")
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    job = launcher.start(trial, config, 0)
    wait_for(lambda: not launcher.is_alive(job), 20)
    assert names_in(trial.file(".log")) & {*OF_THE_SWEEPS_JOB, *OF_THE_USER} == set(OF_THE_USER)


@pytest.mark.parametrize(
    ("settings", "mend"),
    [
        ("launcher=slurm trainer.devices=4", "Set slurm.gpus=4"),
        ("launcher=slurm slurm.gpus=0 trainer.accelerator=cuda", "Set slurm.gpus=1"),
        ("launcher=slurm slurm.minutes=1", "slurm.warning_seconds=90"),
        ("trainer.num_nodes=2", "launcher=slurm"),
        ("train.folds=3", "one validation split"),
        ("space.train.folds=[0,2]", "one validation split"),
    ],
)
def test_trials_that_could_not_run_or_be_compared_are_refused_before_queueing(settings, mend):
    with pytest.raises(UserError, match=mend):
        first_trial(*settings.split())


def test_trials_do_not_cross_validate_and_on_cpus_need_no_gpus():
    _, config = first_trial("launcher=slurm", "slurm.gpus=0", "trainer.devices=2")
    assert config.train.folds == 0
