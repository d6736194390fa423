"""One trial of a sweep, as the job that a launcher starts."""

import sys
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from komatrain.configs.loading import load_config
from komatrain.console import say
from komatrain.errors import Stopped, UserError
from komatrain.files import write_file
from komatrain.runs.folder import RunFolder
from komatrain.runs.lock import Busy
from komatrain.runs.watch import RankLost
from komatrain.trainers.run import train_config


@dataclass(frozen=True)
class TrialFiles:
    sweep: Path
    number: int

    @property
    def name(self) -> str:
        return f"trial-{self.number:03d}"

    @property
    def run(self) -> RunFolder:
        return RunFolder(self.sweep / self.name)

    def file(self, suffix: str) -> Path:
        """Its recipe (.yaml), its job (.job), its log (.log) or why it failed (.error)."""
        return self.sweep / "jobs" / f"{self.name}{suffix}"


def _train_in_turn(recipe: str) -> None:
    """A sweep that was killed before it recorded a job starts a second one, which waits for the first."""
    while True:
        try:
            train_config(load_config(recipe))
            return
        except Busy:
            time.sleep(2)


def run_trial(recipe: str, cancelling_is_final: bool = False) -> None:
    """The sweep learns the outcome from the run folder, or from the error file beside the recipe."""
    error_file = Path(recipe).with_suffix(".error")
    try:
        _train_in_turn(recipe)
    except Stopped as stop:
        if cancelling_is_final and stop.requeued is False:
            write_file(error_file, "The job was cancelled, or its time limit is too short for one epoch.")
        sys.exit(128 + stop.signal_number)
    except RankLost as error:  # the sweep starts it again, like any trial that was killed
        say(f"Error: {error}")
        sys.exit(2)
    except Exception as error:
        write_file(error_file, str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}")
        traceback.print_exc()
        sys.exit(1)


if __name__ == "__main__":
    run_trial(sys.argv[1])
