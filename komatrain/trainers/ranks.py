"""The processes of one training run: started by `srun` or `torchrun`, or here."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import ClusterEnvironment

from komatrain.configs.loading import to_yaml
from komatrain.configs.schema import DetectorConfig, TrainerConfig
from komatrain.environment import variables
from komatrain.errors import UserError
from komatrain.runs.watch import RankLost, Watch
from komatrain.trainers.meeting import Meeting, interface_towards, serve_store
from komatrain.trainers.placement import (
    LOOPBACK,
    PlacedEnvironment,
    find_placement,
    require_fit,
    share_of_cores,
    warn_of_deaf_torchrun,
)

T = TypeVar("T")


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


def leave_signals_alone(trainer: pl.Trainer) -> pl.Trainer:
    """Lightning has no setting for this.

    Its SIGTERM handler runs before any other and broadcasts, which in mid-step pairs with another rank's all-reduce
    and hangs both. The broadcast that it expects, before every step, also makes the host wait for the GPU.
    """
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]
    return trainer


def starts_own_ranks(config: TrainerConfig) -> bool:
    return config.devices > 1 and not find_placement(config).launcher


@contextmanager
def _own_ranks(config: DetectorConfig) -> Iterator[list[subprocess.Popen[bytes]]]:
    """This process becomes rank 0, and starts the others on the resolved config, as torchrun would.

    Lightning's launcher can't do this. It runs `sys.argv` again, which from Python is the caller's whole script, and
    only once `fit` is called, after rank 0 has had to choose between starting and resuming.
    """
    count = config.trainer.devices
    store = serve_store()
    shared = {
        "MASTER_ADDR": LOOPBACK,
        "MASTER_PORT": str(store.port),
        "WORLD_SIZE": str(count),
        "LOCAL_WORLD_SIZE": str(count),
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        **dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), interface_towards(LOOPBACK)),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        variables(shared | {"RANK": "0", "LOCAL_RANK": "0"}),
        ExitStack() as stack,
    ):
        recipe = Path(folder) / "recipe.yaml"
        recipe.write_text(to_yaml(config), encoding="utf-8")
        # Only rank 0 acts on --overwrite. It keeps the others from judging the folder for themselves, and leaving.
        command = [sys.executable, "-m", "komatrain", "train", str(recipe), "--overwrite"]
        others = []
        for rank in map(str, range(1, count)):
            # Their stdout would only repeat rank 0's, and a pipe that nobody read would fill and stop them.
            other = subprocess.Popen(
                command, env=os.environ | {"RANK": rank, "LOCAL_RANK": rank}, stdout=subprocess.DEVNULL
            )
            stack.callback(other.wait)
            stack.callback(other.kill)
            others.append(other)
        yield others


def _require_alive(others: Sequence[subprocess.Popen[bytes]]) -> None:
    for rank, other in enumerate(others, 1):
        if other.poll() is not None:
            raise RankLost(f"Rank {rank} ended as it started, with status {other.returncode}. It may lack memory.")


def _leave_group() -> None:
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@contextmanager
def joined(config: DetectorConfig, device: str, watch: Watch | None = None) -> Iterator[Ranks]:
    """Join the process group before anything is written, so that rank 0 alone decides whether to start or resume.

    `watch` is the caller's, if it has one running already.
    """
    placement = find_placement(config.trainer)
    require_fit(placement, config.trainer, torch.cuda.device_count() if device == "cuda" else None)
    warn_of_deaf_torchrun(placement)
    with ExitStack() as stack:
        if watch is None:
            watch = Watch()
            stack.enter_context(watch.running())
        others = stack.enter_context(_own_ranks(config)) if starts_own_ranks(config.trainer) else []
        placement = find_placement(config.trainer)
        stack.enter_context(variables({"KOMATRAIN_CORES": str(share_of_cores(placement))}))
        if placement.count > 1:
            if device == "cuda":
                torch.cuda.set_device(placement.local_rank)
            stack.callback(_leave_group)  # after the others have been told to end, since NCCL may wait for them
            stack.enter_context(watch.as_rank(placement.rank))
            meeting = Meeting(placement, watch, lambda: _require_alive(others))
            # gloo would listen on what the host's name means here, which on Debian no other node can reach.
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface_towards(meeting.attend(device)))
            torch.distributed.init_process_group(
                "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo",
                store=meeting.store,
                rank=placement.rank,
                world_size=placement.count,
                timeout=timedelta(minutes=30),
            )
        yield Ranks(PlacedEnvironment(placement), placement.rank, placement.count)
