"""Starting a sweep's trials here or on SLURM, and knowing whether they live, even from a later process."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Protocol

import psutil
from msgspec import Struct

from komatrain.configs.schema import DetectorConfig
from komatrain.configs.sweep import SweepConfig
from komatrain.environment import variables
from komatrain.errors import UserError
from komatrain.parallel import cores
from komatrain.runs.signals import slurm_job
from komatrain.sweeps.trial import TrialFiles, run_trial


class Job(Struct, frozen=True):
    launcher: str
    id: str
    slot: int
    started: float = 0.0
    """With the process id, this tells a local job from a later process that got its number."""
    fruitless_starts: int = 0
    epochs_at_start: int = 0


class Launcher(Protocol):
    slots: int

    def start(self, trial: TrialFiles, config: DetectorConfig, slot: int) -> Job: ...
    def is_alive(self, job: Job) -> bool: ...
    def leave(self, job: Job) -> None:
        """The sweep was interrupted."""


_OF_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "TORCHELASTIC_")
_OF_A_RANK = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
_OF_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


def _outside_this_job() -> AbstractContextManager[None]:
    """A trial would take the sweep's own job, its array, memory and CPU binding for its own.

    submitit's `clean_env` also drops SLURM_CONF, without which sbatch may find no cluster, and the user's SBATCH_*.
    """
    inherited = [name for name in os.environ if name.startswith(_OF_A_JOB) and name not in _OF_THE_CLUSTER]
    return variables({}, without=[*_OF_A_RANK, *(inherited if slurm_job() else ())])


class Local:
    def __init__(self, options: SweepConfig, config: DetectorConfig) -> None:
        import torch

        count = torch.cuda.device_count() if config.trainer.accelerator in ("auto", "cuda") else 0
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        self._gpus = (visible.split(",") if visible else [str(n) for n in range(count)])[:count]
        self.slots = options.parallel or max(1, count // config.trainer.devices if count else cores() // 4)
        self._children: list[subprocess.Popen[bytes]] = []

    def start(self, trial: TrialFiles, config: DetectorConfig, slot: int) -> Job:
        own = {"KOMATRAIN_CORES": str(max(1, cores() // self.slots))}
        devices = config.trainer.devices
        if self._gpus:
            if devices > len(self._gpus):
                raise UserError(f"trainer.devices={devices}, but the sweep sees {len(self._gpus)} of this node's GPUs.")
            own["CUDA_VISIBLE_DEVICES"] = ",".join(
                self._gpus[(slot * devices + n) % len(self._gpus)] for n in range(devices)
            )
        with trial.file(".log").open("ab") as log, _outside_this_job():
            command = [sys.executable, "-m", "komatrain.sweeps.trial", str(trial.file(".yaml"))]
            child = subprocess.Popen(
                command, env=os.environ | own, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self._children.append(child)
        return Job("local", str(child.pid), slot, psutil.Process(child.pid).create_time())

    def _process(self, job: Job) -> psutil.Process | None:
        self._children = [child for child in self._children if child.poll() is None]
        with suppress(psutil.Error):
            process = psutil.Process(int(job.id))
            if abs(process.create_time() - job.started) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def is_alive(self, job: Job) -> bool:
        return self._process(job) is not None

    def leave(self, job: Job) -> None:
        if process := self._process(job):
            with suppress(psutil.Error):
                process.terminate()


class Slurm:
    def __init__(self, options: SweepConfig, _: DetectorConfig) -> None:
        if not shutil.which("sbatch"):
            raise UserError(
                "launcher=slurm needs SLURM's commands, and there is no sbatch here. Run it on a login node."
            )
        self.slots = options.parallel or 4
        self._options = options.slurm
        self._queued: set[str] = set()
        self._asked_at = -float("inf")

    def start(self, trial: TrialFiles, config: DetectorConfig, slot: int) -> Job:
        import submitit

        slurm = self._options
        executor = submitit.SlurmExecutor(trial.file("").parent / "slurm")
        wanted = {
            "partition": slurm.partition,
            "account": slurm.account,
            "gpus_per_node": slurm.gpus,
            "mem": slurm.memory_gb and f"{slurm.memory_gb}G",
        }
        executor.update_parameters(
            job_name=f"komatrain-{trial.name}",
            time=slurm.minutes,
            signal_delay_s=slurm.warning_seconds,
            nodes=config.trainer.num_nodes,
            ntasks_per_node=config.trainer.devices,
            cpus_per_task=slurm.cpus,
            stderr_to_stdout=True,
            # From SLURM 22.05 to 23.02, srun doesn't inherit the job's cores a task.
            srun_args=[f"--cpus-per-task={slurm.cpus}", "--kill-on-bad-exit=1"],
            additional_parameters={"requeue": True},
            **{name: value for name, value in wanted.items() if value},
        )
        try:
            with _outside_this_job():
                job = executor.submit(run_trial, str(trial.file(".yaml")), True)
        except submitit.core.utils.FailedJobError as error:
            raise UserError(f"SLURM refused the job: {str(error).strip()}. Check the slurm.* settings.") from None
        self._queued.add(job.job_id)
        return Job("slurm", job.job_id, slot)

    def is_alive(self, job: Job) -> bool:
        """squeue is asked, since without accounting submitit never sees a crashed job as done."""
        if time.monotonic() - self._asked_at > 5:
            listed = subprocess.run(
                ["squeue", "--me", "--all", "--noheader", "--format=%i"], capture_output=True, text=True, check=False
            )
            if listed.returncode:
                return True  # a controller that is down says nothing about its jobs
            self._queued = set(listed.stdout.split())
            self._asked_at = time.monotonic()
        return job.id in self._queued

    def leave(self, job: Job) -> None:
        """Its place in the queue is worth keeping: the next run of the sweep adopts it."""


LAUNCHERS: dict[str, Callable[[SweepConfig, DetectorConfig], Launcher]] = {"local": Local, "slurm": Slurm}
