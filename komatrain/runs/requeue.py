"""Going back into SLURM's queue, when a stop was SLURM's doing."""

import os
import re
import signal
import subprocess
from typing import Literal

from komatrain.console import say
from komatrain.runs.signals import TIME_WARNINGS, slurm_job, times_requeued

Cause = Literal["requeued", "pre-empted", "out of time", "cancelled", "signalled"]
_ANSWER_SECONDS = 20


def cause_of(signal_number: int, job_description: str) -> Cause:
    """`job_description` is what `scontrol show job` prints. SLURM sends SIGTERM for all of these."""
    fields = dict(re.findall(r"(\w+)=(\S*)", job_description))
    state = fields.get("JobState")
    if int(fields.get("Restarts", 0)) > times_requeued():
        return "requeued"
    if state == "PREEMPTED" or fields.get("PreemptTime", "None") != "None":
        return "pre-empted"
    if signal_number in TIME_WARNINGS or state == "TIMEOUT" or fields.get("Reason") == "TimeLimit":
        return "out of time"
    return "cancelled" if state in ("CANCELLED", "COMPLETING") else "signalled"


def _own_job() -> str | None:
    """One task of an array has the array's own number, which to scontrol means all of them."""
    array, task = os.environ.get("SLURM_ARRAY_JOB_ID"), os.environ.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{task}" if array and task else slurm_job()


def _scontrol(*arguments: str) -> subprocess.CompletedProcess[str]:
    """SLURM signals every process of a job that it ends, so a scontrol that was killed is run again."""
    for _ in range(3):
        result = subprocess.run(
            ["scontrol", *arguments], capture_output=True, text=True, timeout=_ANSWER_SECONDS, check=False
        )
        if result.returncode >= 0:
            break
    return result


def _cause(job: str, signal_number: int) -> Cause:
    shown = _scontrol("show", "job", job)
    shown.check_returncode()
    return cause_of(signal_number, shown.stdout)


def requeue_if_due(signal_number: int, advanced: bool) -> bool | None:
    """Whether the job will run again. None if SLURM didn't end it, or can't be asked."""
    if not (job := _own_job()) or signal_number == signal.SIGINT:
        return None
    try:
        cause = _cause(job, signal_number)
        if cause == "signalled":
            return None
        if cause == "cancelled":
            return False
        if cause == "out of time" and not advanced:
            say(f"Job {job} saved no progress, so it isn't requeued. Give it more time.")
            return False
        if cause == "requeued":
            say(f"SLURM has requeued job {job}.")
            return True
        say(f"Requeueing job {job}, which is {cause}.")
        asked = _scontrol("requeue", job)
        # It is refused if SLURM, or another task of the job, got there first.
        if asked.returncode and _cause(job, signal_number) != "requeued":
            asked.check_returncode()
        return True
    except (OSError, subprocess.SubprocessError) as error:
        reason = error.stderr.strip() if isinstance(error, subprocess.CalledProcessError) else error
        say(f"Job {job} isn't requeued, because scontrol failed ({reason}). Submit it again to continue.")
        return None
