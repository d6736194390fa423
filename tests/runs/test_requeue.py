import signal

import pytest

from komatrain.runs.requeue import requeue_if_due
from tests.support import stand_in

TERM, USR1 = signal.SIGTERM, signal.SIGUSR1


@pytest.fixture(autouse=True)
def in_a_job(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")


@pytest.fixture
def scontrol(monkeypatch, tmp_path):
    """Gives a function that sets what `show job` prints, and returns the file of the jobs that were requeued."""

    def showing(job):
        asked = tmp_path / "requeued"
        asked.touch()
        stand_in(monkeypatch, tmp_path, "scontrol", f'if [ $1 = show ]; then echo "{job}"; else echo $2 >> {asked}; fi')
        return asked

    return showing


@pytest.mark.parametrize(
    ("number", "job", "advanced", "runs_again", "asks"),
    [
        (USR1, "JobState=RUNNING Reason=None", True, True, True),
        (USR1, "JobState=RUNNING Reason=None", False, False, False),
        (TERM, "JobState=COMPLETING Reason=TimeLimit", True, True, True),
        (TERM, "JobState=RUNNING PreemptTime=2027-01-01T10:00:00", False, True, True),
        (TERM, "JobState=COMPLETING Reason=BeginTime Restarts=1", False, True, False),
        (TERM, "JobState=COMPLETING Reason=None PreemptTime=None", True, False, False),
        (TERM, "JobState=RUNNING Reason=None PreemptTime=None", True, None, False),
        (signal.SIGINT, "JobState=COMPLETING Reason=TimeLimit", True, None, False),
    ],
)
def test_when_a_job_requeues(scontrol, number, job, advanced, runs_again, asks):
    asked = scontrol(job)
    assert requeue_if_due(number, advanced) is runs_again and asked.read_text() == "7\n" * asks


def test_an_arrays_task_requeues_itself_alone(scontrol, monkeypatch):
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "7")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "0")
    asked = scontrol("JobState=RUNNING")
    assert requeue_if_due(USR1, True) and asked.read_text() == "7_0\n"


@pytest.mark.parametrize("script", [None, "echo no controller >&2; exit 1"])
def test_without_a_working_scontrol_it_says_to_submit_again(monkeypatch, tmp_path, capsys, script):
    monkeypatch.setenv("PATH", str(tmp_path))
    if script:
        stand_in(monkeypatch, tmp_path, "scontrol", script)
    assert requeue_if_due(USR1, True) is None and "Submit it again" in capsys.readouterr().err
