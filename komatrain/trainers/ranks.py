"""The processes of one training run: started by `srun` or `torchrun`, or here."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from komatrain.configs.loading import to_yaml
from komatrain.configs.schema import DetectorConfig, TrainerConfig
from komatrain.environment import variables
from komatrain.errors import UserError
from komatrain.parallel import cores

T = TypeVar("T")
_REPORTS = "KOMATRAIN_REPORTS_TO_FIRST"


@dataclass(frozen=True)
class Ranks:
    environment: ClusterEnvironment
    rank: int = 0
    count: int = 1

    def from_first(self, work: Callable[[], T]) -> T:
        """Rank 0 does the work, and every rank gets its result, or its refusal."""
        if self.count == 1:
            return work()
        box: list[Any] = [None]
        if self.rank == 0:
            try:
                box[0] = work()
            except UserError as error:
                box[0] = error
        torch.distributed.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], UserError):
            raise box[0]
        result: T = box[0]
        return result


def _launcher() -> ClusterEnvironment | None:
    if {"RANK", "WORLD_SIZE", "LOCAL_RANK"} <= os.environ.keys():
        return TorchElasticEnvironment()
    # A batch script has SLURM_NTASKS too, but only the tasks of a step run side by side.
    if int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        return SLURMEnvironment(auto_requeue=False)  # requeueing is ours, so that only one mechanism does it
    return None


def starts_own_ranks(config: TrainerConfig) -> bool:
    return _launcher() is None and config.devices > 1


@contextmanager
def _own_ranks(config: DetectorConfig) -> Iterator[None]:
    """This process becomes rank 0, and starts the others on the resolved config.

    Lightning's launcher can't do this. It runs `sys.argv` again, which from Python is the caller's whole script, and
    only once `fit` is called, after rank 0 has had to choose between starting and resuming.
    """
    count = config.trainer.devices
    # Left to itself, torch listens on every address, and takes pickles from whoever connects.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = torch.distributed.TCPStore(
        "127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "WORLD_SIZE": str(count),
        "GROUP_RANK": "0",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "TORCHELASTIC_RESTART_COUNT": "0",
    }
    if loopback := {"linux": "lo", "darwin": "lo0"}.get(sys.platform):
        shared |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    with (
        tempfile.TemporaryDirectory() as folder,
        variables(shared | {"RANK": "0", "LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": str(count)}),
    ):
        recipe = Path(folder) / "recipe.yaml"
        recipe.write_text(to_yaml(config), encoding="utf-8")
        # Only rank 0 acts on --overwrite. It keeps the others from judging the folder for themselves, and leaving.
        command = [sys.executable, "-m", "komatrain", "train", str(recipe), "--overwrite"]
        others = [
            subprocess.Popen(
                command, env=os.environ | {"RANK": str(n), "LOCAL_RANK": str(n), _REPORTS: "1"}, stdout=subprocess.PIPE
            )
            for n in range(1, count)
        ]
        try:
            # torch would wait out its whole timeout for a rank that died before joining.
            for rank, other in enumerate(others, 1):
                if other.stdout and not other.stdout.readline():
                    raise UserError(f"Rank {rank} ended as it started, with status {other.wait()}. It may lack memory.")
            yield
        finally:
            for other in others:
                with other:
                    other.kill()


@contextmanager
def joined(config: DetectorConfig, device: str) -> Iterator[Ranks]:
    """Join the process group before anything is written, so that rank 0 alone decides whether to start or resume."""
    devices = config.trainer.devices
    nodes = config.trainer.num_nodes
    if device == "cuda" and devices > torch.cuda.device_count():
        raise UserError(f"trainer.devices={devices}, but this node has {torch.cuda.device_count()} GPUs.")
    with ExitStack() as stack:
        if _launcher() is None and nodes > 1:
            raise UserError(f"trainer.num_nodes={nodes} needs `srun` or `torchrun` to start the processes.")
        if starts_own_ranks(config.trainer):
            stack.enter_context(_own_ranks(config))
        environment = _launcher()
        started = environment.world_size() if environment else 1
        if started != devices * nodes:
            raise UserError(
                f"{started} processes were started, but trainer.devices={devices} x trainer.num_nodes={nodes} "
                f"is {devices * nodes}. Make them agree."
            )
        if environment is None or started == 1:
            yield Ranks(LightningEnvironment())
            return
        if "SLURM_STEP_NUM_TASKS" not in os.environ or isinstance(environment, TorchElasticEnvironment):
            stack.enter_context(variables({"KOMATRAIN_CORES": str(max(1, cores() // devices))}))
        if device == "cuda":
            torch.cuda.set_device(environment.local_rank())
        os.environ.update(MASTER_ADDR=environment.main_address, MASTER_PORT=str(environment.main_port))
        if _REPORTS in os.environ:
            print("joining", flush=True)
        backend = "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo"
        torch.distributed.init_process_group(
            backend, rank=environment.global_rank(), world_size=started, timeout=timedelta(minutes=30)
        )
        stack.callback(torch.distributed.destroy_process_group)
        yield Ranks(environment, environment.global_rank(), started)
