import os

import pytest
import pytorch_lightning as pl

from komatrain.configs.schema import TrainerConfig
from komatrain.errors import UserError
from komatrain.trainers.placement import find_placement, require_fit, share_of_cores, warn_of_deaf_torchrun
from komatrain.trainers.ranks import leave_signals_alone

TWO_BY_FOUR = TrainerConfig(devices=4, num_nodes=2)
SRUN = {
    "SLURM_JOB_ID": 7,
    "SLURM_STEP_ID": 0,
    "SLURM_STEP_NUM_TASKS": 8,
    "SLURM_STEP_TASKS_PER_NODE": "4(x2)",
    "SLURM_STEP_NODELIST": "gpu[07-08]",
    "SLURM_NODELIST": "gpu[01-08]",
    "SLURM_PROCID": 5,
    "SLURM_LOCALID": 1,
    "SLURM_NODEID": 1,
    "SLURM_CPUS_ON_NODE": 48,
}
"""Of `srun -n 8`, on a part of its allocation."""
TORCHRUN = {"RANK": 0, "LOCAL_RANK": 0, "WORLD_SIZE": 8, "LOCAL_WORLD_SIZE": 4, "MASTER_PORT": 1}


@pytest.fixture
def placed(monkeypatch):
    monkeypatch.delenv("KOMATRAIN_CORES")
    monkeypatch.setattr(os, "isatty", lambda _: False)

    def among(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return find_placement(TWO_BY_FOUR)

    return among


def test_srun_needs_no_tasks_per_node_and_steps_meet_apart(placed):
    placement = placed(SRUN)
    require_fit(placement, TWO_BY_FOUR, gpus=4)
    assert (placement.rank, placement.local_rank, placement.node, placement.host) == (5, 1, 1, "gpu07")
    assert placed({"SLURM_STEP_ID": 1}).port != placement.port


def test_a_command_typed_in_an_interactive_step_awaits_no_other_task(placed, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    assert placed(SRUN | {"SLURM_TASK_PID": os.getppid()}).count == 1
    assert placed(SRUN | {"SLURM_TASK_PID": os.getpid()}).count == 8


def test_lightning_still_has_the_signal_handling_that_is_turned_off():
    """They are private, and setting one that has been renamed would do nothing."""
    stock, ours = (pl.Trainer(accelerator="cpu", logger=False) for _ in range(2))
    leave_signals_alone(ours)
    for part in (lambda trainer: trainer._signal_connector, lambda trainer: trainer.fit_loop.epoch_loop):
        (replaced,) = vars(part(ours)).keys() - vars(part(stock)).keys()
        assert callable(getattr(part(stock), replaced))


@pytest.mark.parametrize(
    ("variables", "gpus", "mend"),
    [
        (SRUN | {"SLURM_STEP_TASKS_PER_NODE": "7,1"}, 4, r"\(7 \+ 1 by node\).*--ntasks-per-node"),
        (SRUN | {"SLURM_STEP_TASKS_PER_NODE": "8"}, 8, "Set trainer.devices=8 trainer.num_nodes=1"),
        (SRUN, 1, "--gpus-per-node=4"),
        ({"SLURM_JOB_ID": 7, "SLURM_NTASKS": 8}, 4, "needs `srun --nodes=2 --ntasks-per-node=4`"),
        (TORCHRUN | {"MASTER_PORT": ""}, 4, "MASTER_PORT"),
    ],
)
def test_a_launch_that_cannot_work_is_told_the_mend(placed, variables, gpus, mend):
    with pytest.raises(UserError, match=mend):
        require_fit(placed(variables), TWO_BY_FOUR, gpus)


@pytest.mark.parametrize(
    ("variables", "bound", "share", "warned"),
    [
        (SRUN | {"SLURM_CPUS_PER_TASK": 12}, 12, 12, False),
        (SRUN | {"SLURM_CPUS_PER_TASK": 12, "SLURM_PROCID": 0}, 1, 1, True),
        (SRUN, 48, 12, False),
        (SRUN | TORCHRUN | {"SLURM_CPUS_PER_TASK": 48}, 48, 12, False),
        (TORCHRUN | {"KOMATRAIN_CORES": 8}, 48, 2, False),
    ],
)
def test_a_rank_takes_only_the_cores_that_it_has(placed, monkeypatch, capsys, variables, bound, share, warned):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(bound)), raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: bound)
    assert share_of_cores(placed(variables)) == share
    assert ("--cpus-per-task=12" in capsys.readouterr().err) is warned


@pytest.mark.parametrize(("handled", "warned"), [("SIGTERM,SIGINT", True), ("SIGTERM,SIGUSR1", False)])
def test_a_torchrun_that_the_time_warning_would_kill_is_noticed(placed, capsys, handled, warned):
    warn_of_deaf_torchrun(placed(SRUN | TORCHRUN | {"TORCHELASTIC_SIGNALS_TO_HANDLE": handled}))
    assert ("--signals-to-handle" in capsys.readouterr().err) is warned
