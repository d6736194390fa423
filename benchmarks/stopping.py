"""How long a run's processes take to end, after one of its ranks is signalled or killed at a random moment.

Every trial resumes the run that the one before it stopped. It needs no data, and no SLURM.
"""

import argparse
import itertools
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random

import psutil

from benchmarks.setting import KOMATRAIN
from komatrain.runs.folder import RunFolder
from komatrain.workflows.generate import generate

LIMIT_SECONDS = 20
STARTING_SECONDS = 600
SIGNALS = (signal.SIGTERM, signal.SIGKILL, signal.SIGUSR1, signal.SIGINT, signal.SIGHUP)
"""A rank dies of SIGKILL and SIGHUP, and handles the others."""
TINY = (
    "model.weights=lite model.size=128 train.window=64 train.repeats=8 train.generated=0 train.folds=0 "
    "train.epochs=99999 train.patience=0 trainer.accelerator=cpu trainer.precision=fp32"
)


@dataclass(frozen=True)
class Trial:
    side_by_side: bool
    """Whether the ranks are started apart, as a launcher does, but with none to end them. Or rank 0 starts the rest."""
    victim: int
    signal: signal.Signals

    def __str__(self) -> str:
        return f"{self.signal.name} to rank {self.victim}, {'side by side' if self.side_by_side else 'own ranks'}"


def trials(ranks: int) -> list[Trial]:
    return [Trial(*one) for one in itertools.product((False, True), range(ranks), SIGNALS)]


def _placements(ranks: int) -> list[dict[str, str]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = {"MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": str(ranks)}
    return [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(ranks)]


def _family(started: Sequence[psutil.Popen]) -> list[psutil.Process]:
    return [one for first in started if first.poll() is None for one in (first, *first.children(recursive=True))]


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _kill(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def _started(command: Sequence[str], placements: Sequence[dict[str, str]], log: Path) -> Iterator[list[psutil.Popen]]:
    # Inside a job, SIGUSR1 would requeue it.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_")}
    with log.open("w") as file:
        started = [psutil.Popen(command, env=env | own, stdout=file, stderr=subprocess.STDOUT) for own in placements]
    try:
        yield started
    finally:
        _kill(_family(started))
        for process in started:
            process.wait()


def seconds_to_end(trial: Trial, command: Sequence[str], ranks: int, run: RunFolder, delay: float) -> float:
    """Until every process has gone, loader workers too. Infinite if one is left at three times the limit."""
    log, epochs = run.path.with_suffix(".log"), len(run.results())
    with _started(command, _placements(ranks) if trial.side_by_side else [{}], log) as started:
        deadline = time.monotonic() + STARTING_SECONDS
        while len(run.results()) <= epochs + 1:  # a resume may first write a row that the last trial hadn't
            if time.monotonic() > deadline or any(process.poll() is not None for process in started):
                sys.exit(f"The run didn't train:\n{log.read_text()}")
            time.sleep(0.2)
        time.sleep(delay)
        everyone = _family(started)
        # Parents come before their children, and rank 0 may have no RANK as it starts.
        victim = next(one for one in everyone if one.environ().get("RANK", "0") == str(trial.victim))
        victim.send_signal(trial.signal)
        began = time.monotonic()
        while any(map(_is_alive, everyone)):
            if time.monotonic() > began + 3 * LIMIT_SECONDS:
                _kill(everyone)
                return float("inf")
            time.sleep(0.05)
        return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="such as trainer.accelerator=cuda")
    parser.add_argument("--ranks", type=int, default=2, help="there are ten trials a rank")
    parser.add_argument("--only", type=int, nargs="+", metavar="N", help="the trials to run, counted from 1")
    options = parser.parse_args()
    chosen = {n: one for n, one in enumerate(trials(options.ranks), 1) if not options.only or n in options.only}
    passed, slowest = 0, 0.0
    with tempfile.TemporaryDirectory() as folder:
        corpus = generate(Path(folder) / "corpus", books=2, pages=2, val_books=1, seed=3)
        run = RunFolder(Path(folder) / "run")
        command = [*KOMATRAIN, "train", "text-lite", f"data={corpus.folder}", f"out={run.path}", *TINY.split()]
        command += [f"trainer.devices={options.ranks}", f"train.batch={options.ranks}", f"cache.dir={folder}"]
        for number, trial in chosen.items():
            seconds = seconds_to_end(trial, [*command, *options.settings], options.ranks, run, Random(number).random())
            said = run.path.with_suffix(".log").read_text()
            is_clean = "Traceback" not in said and run.checkpoint() is not None
            passed += is_clean and seconds <= LIMIT_SECONDS
            slowest = max(slowest, seconds)
            print(
                f"{number:2}. {trial}: {seconds:.1f} s" + ("" if is_clean else f", but not cleanly:\n{said}"),
                flush=True,
            )
    print(f"{passed} of {len(chosen)} ended cleanly within {LIMIT_SECONDS} s. The slowest took {slowest:.1f} s.")
    sys.exit(passed < len(chosen))


if __name__ == "__main__":
    main()
