"""Where this process stands among those that `srun` or `torchrun` started, read from its environment."""

import os
import re
from dataclasses import dataclass

from pytorch_lightning.plugins.environments import ClusterEnvironment, SLURMEnvironment

from komatrain.configs.schema import TrainerConfig
from komatrain.console import say
from komatrain.errors import UserError
from komatrain.parallel import cores
from komatrain.runs.signals import slurm_job

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Placement:
    launcher: str = ""
    """`srun`, `torchrun`, or nothing for a process that is alone."""
    rank: int = 0
    local_rank: int = 0
    node: int = 0
    per_node: tuple[int, ...] = (1,)
    """How many processes each node has."""
    host: str = LOOPBACK
    port: int = 0
    """Where the ranks meet."""
    served: bool = False
    """Whether the launcher listens there already. Otherwise rank 0 will."""

    @property
    def count(self) -> int:
        return sum(self.per_node)

    @property
    def nodes(self) -> int:
        return len(self.per_node)


def _number(name: str) -> int:
    value = os.environ.get(name, "")
    if not value.isdecimal():
        raise UserError(f"{name} is {value!r}, and a process that is one of several needs a whole number there.")
    return int(value)


def _under_torchrun(devices: int) -> Placement:
    count = _number("WORLD_SIZE")
    here = _number("LOCAL_WORLD_SIZE") if "LOCAL_WORLD_SIZE" in os.environ else devices
    whole, rest = divmod(count, here)
    return Placement(
        launcher="torchrun",
        rank=_number("RANK"),
        local_rank=_number("LOCAL_RANK"),
        node=_number("RANK") // here,
        per_node=(here,) * whole + (rest,) * bool(rest),
        host=os.environ.get("MASTER_ADDR") or LOOPBACK,
        port=_number("MASTER_PORT") if count > 1 else 0,
        served=os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True",
    )


def _under_srun() -> Placement:
    """By the step's own variables: the job's describe the allocation, of which a step may use only a part."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_STEP_TASKS_PER_NODE"])  # such as 4(x2),3
    per_node = tuple(int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1)))
    first_node = SLURMEnvironment.resolve_root_node_address(os.environ["SLURM_STEP_NODELIST"])
    # Apart for jobs, and for steps of one job, that share a node; and below the ports that Linux hands out.
    port = 15000 + (_number("SLURM_JOB_ID") + 1009 * _number("SLURM_STEP_ID")) % 15000
    return Placement(
        launcher="srun",
        rank=_number("SLURM_PROCID"),
        local_rank=_number("SLURM_LOCALID"),
        node=_number("SLURM_NODEID"),
        per_node=per_node,
        host=(os.environ.get("MASTER_ADDR") or first_node) if len(per_node) > 1 else LOOPBACK,
        port=_number("MASTER_PORT") if "MASTER_PORT" in os.environ else port,
    )


def _typed_in_a_shell() -> bool:
    """As after `srun --pty --ntasks=4 bash`, whose other tasks run nothing. Only `--pty` gives a task a terminal."""
    return os.isatty(0) and os.environ.get("SLURM_TASK_PID") != str(os.getpid())


def find_placement(config: TrainerConfig) -> Placement:
    if {"RANK", "WORLD_SIZE", "LOCAL_RANK"} <= os.environ.keys():
        return _under_torchrun(config.devices)
    # A batch script has SLURM_NTASKS too, but only the tasks of a step run side by side.
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1 and not _typed_in_a_shell():
        return _under_srun()
    return Placement()


def require_fit(placement: Placement, config: TrainerConfig, gpus: int | None) -> None:
    """`gpus` is how many this process sees, or None if it trains without."""
    devices, nodes = config.devices, config.num_nodes
    if not placement.launcher and nodes > 1:
        raise UserError(
            f"trainer.num_nodes={nodes} needs `srun --nodes={nodes} --ntasks-per-node={devices}`, or `torchrun`, "
            "to start the processes."
        )
    if placement.launcher and placement.per_node != (devices,) * nodes:
        option = "--ntasks-per-node" if placement.launcher == "srun" else "--nproc-per-node"
        mend = (
            f"Set trainer.devices={placement.per_node[0]} trainer.num_nodes={placement.nodes}"
            if len(set(placement.per_node)) == 1
            else f"Give every node the same number, with {option}"
        )
        raise UserError(
            f"{placement.launcher} started {placement.count} processes ({' + '.join(map(str, placement.per_node))} "
            f"by node), but trainer.devices={devices} x trainer.num_nodes={nodes} is {devices * nodes}. {mend}."
        )
    if gpus is not None and devices > gpus:
        # NCCL needs to see a node's other GPUs, which --gpus-per-task hides.
        mend = (
            f"Ask for --gpus-per-node={devices}. With --gpus-per-task, add --gpu-bind=none to srun."
            if placement.launcher == "srun"
            else "Lower it, or ask for more GPUs."
        )
        raise UserError(f"trainer.devices={devices}, but this process sees {gpus} of the node's GPUs. {mend}")


def share_of_cores(placement: Placement) -> int:
    """`srun` gives each task its own cores. Other launchers' processes share this machine's."""
    sharing = placement.per_node[placement.node]
    if "SLURM_STEP_NUM_TASKS" not in os.environ or os.environ.get("KOMATRAIN_CORES", "").isdecimal():
        return max(1, cores() // (1 if placement.launcher == "srun" else sharing))
    asked, bound = cores(), len(os.sched_getaffinity(0))
    if "SLURM_CPUS_PER_TASK" in os.environ and bound < asked and placement.rank == 0:
        say(
            f"The job has {asked} cores a task, but this task may use {bound}. "
            f"Some versions of SLURM need --cpus-per-task={asked} on srun's own line too."
        )
    if placement.launcher != "srun":
        return max(1, min(asked, bound) // sharing)
    if "SLURM_CPUS_PER_TASK" not in os.environ:
        asked = _number("SLURM_CPUS_ON_NODE") // sharing
    return max(1, min(asked, bound))


def warn_of_deaf_torchrun(placement: Placement) -> None:
    handled = os.environ.get("TORCHELASTIC_SIGNALS_TO_HANDLE")
    if slurm_job() and placement.rank == 0 and handled and "SIGUSR" not in handled:
        say(
            "SLURM's warning of the time limit would kill torchrun before the job could requeue. "
            f"Give torchrun --signals-to-handle={handled},SIGUSR1."
        )


class PlacedEnvironment(ClusterEnvironment):
    """Tells Lightning the placement. Its own SLURM environment refuses `srun -n`, and resumes and requeues unasked."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        return self.placement.host

    @property
    def main_port(self) -> int:
        return self.placement.port

    @staticmethod
    def detect() -> bool:
        return False

    def world_size(self) -> int:
        return self.placement.count

    def global_rank(self) -> int:
        return self.placement.rank

    def local_rank(self) -> int:
        return self.placement.local_rank

    def node_rank(self) -> int:
        return self.placement.node

    def set_world_size(self, size: int) -> None:
        pass

    def set_global_rank(self, rank: int) -> None:
        pass
