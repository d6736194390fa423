"""Stopping cleanly on a signal, and going back into SLURM's queue when it was SLURM's doing."""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from komatrain.console import say
from komatrain.errors import Stopped

TIME_WARNINGS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]
"""What `sbatch --signal` and submitit send before the time limit. Windows has neither."""


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Every file is written atomically, so a run can stop anywhere, and a handler has nothing to save."""
    stopping = False

    def stop(number: int, _: FrameType | None) -> None:
        nonlocal stopping
        if not stopping or number == signal.SIGINT:
            stopping = True
            raise Stopped(number)

    numbers = (
        [signal.SIGINT, signal.SIGTERM, *TIME_WARNINGS] if threading.current_thread() is threading.main_thread() else []
    )
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def slurm_job() -> str | None:
    return os.environ.get("SLURM_JOB_ID") or None


def was_requeued() -> bool:
    return os.environ.get("SLURM_RESTART_COUNT", "0") not in ("", "0")


def should_requeue(signal_number: int, job_description: str, advanced: bool) -> bool:
    """`job_description` is what `scontrol show job` prints. `scancel` sends SIGTERM too, and must be obeyed."""
    if re.search(r"JobState=PREEMPTED|PreemptTime=\d", job_description):
        return True
    timed_out = signal_number in TIME_WARNINGS or re.search(r"JobState=TIMEOUT|Reason=TimeLimit", job_description)
    return bool(timed_out) and advanced


def requeue_if_due(signal_number: int, advanced: bool) -> bool:
    if not (job := slurm_job()) or signal_number == signal.SIGINT:
        return False
    shown = subprocess.run(["scontrol", "show", "job", job], capture_output=True, text=True, check=False)
    if should_requeue(signal_number, shown.stdout, advanced):
        say(f"Requeueing job {job}.")
        # SLURM then ends the job, and may end scontrol with it.
        return subprocess.run(["scontrol", "requeue", job], check=False).returncode <= 0
    if not advanced:
        say("This job finished no epoch, so it isn't requeued. If it ran out of time, give it more.")
    return False
