"""The sweep folder: its record, its trials and its results."""

import re
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from komatrain.configs.loading import Settings
from komatrain.errors import UserError
from komatrain.files import PathLike, read_text, write_json
from komatrain.runs.job_folder import JobFolder, Origin
from komatrain.sweeps.trial import TrialFiles

_EVERY_SWEEPS = ["sweep.json", "journal.log", "test.json", "winner.yaml", "leaderboard.csv", "report.html"]
_JOB_SUFFIXES = (".yaml", ".job", ".log", ".error")
Stage = Literal["training", "trained", "finished"]


class SweepState(Struct, frozen=True):
    stage: Stage = "training"
    origin: Origin = Origin()
    start_digests: list[str | None] | None = None
    """Of each of the starting weights that its trials may use."""


class SweepFolder(JobFolder):
    kind = "sweep"
    own_names = re.compile("|".join([*map(re.escape, _EVERY_SWEEPS), r"jobs/trial-\d+\.\w+", r"trial-\d+/run\.json"]))

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self.journal = self.path / "journal.log"
        self.test_result = self.path / "test.json"
        self.winner = self.path / "winner.yaml"
        self.leaderboard = self.path / "leaderboard.csv"
        self.report = self.path / "report.html"

    def _read_record(self) -> dict[str, Any]:
        try:
            stored = msgspec.json.decode(read_text(self.record_file), type=dict[str, Any])
        except msgspec.DecodeError:
            stored = {}
        if "the corpus" not in stored:
            raise UserError(f"{self.record_file} isn't the record of a sweep, or is damaged.")
        return stored

    @property
    def settings(self) -> Settings:
        """The recipe's fixed settings, `the space`, `the corpus` and `grid`."""
        return {name: value for name, value in self._read_record().items() if name != "state"}

    @property
    def state(self) -> SweepState:
        return msgspec.convert(self._read_record().get("state", {}), SweepState)

    def write_record(self, settings: Settings, state: SweepState) -> None:
        write_json(self.record_file, settings | {"state": state})

    def reach(self, stage: Stage) -> None:
        self.write_record(self.settings, replace(self.state, stage=stage))

    @property
    def origin(self) -> Origin:
        return self.state.origin

    @property
    def finished(self) -> bool:
        return self.state.stage == "finished"

    @property
    def is_whole(self) -> bool:
        return self.state.stage != "training"

    @property
    def holds_a_model(self) -> bool:
        return any(trial.run.holds_a_model for trial in self.trials)

    @property
    def trials(self) -> list[TrialFiles]:
        matches = (re.fullmatch(r"trial-(\d+)/run\.json", name) for name in self._written())
        return [TrialFiles(self.path, int(match[1])) for match in matches if match]

    def file_names(self, numbers: Iterable[int]) -> list[str]:
        """Of a sweep with these trials. A trial's run.json stands for its folder, which keeps its own record."""
        names = list(_EVERY_SWEEPS)
        for trial in (TrialFiles(self.path, number) for number in numbers):
            paths = [trial.run.record_file, *map(trial.file, _JOB_SUFFIXES)]
            names += [path.relative_to(self.path).as_posix() for path in paths]
        return names

    def _vouched_for(self) -> list[str]:
        self._read_record()
        matches = (re.fullmatch(r"trial-(\d+)", recipe.stem) for recipe in self.path.glob("jobs/*.yaml"))
        return self.file_names(int(match[1]) for match in matches if match)

    def require_idle(self) -> None:
        """Refuse while a job of this sweep still writes in it."""
        for trial in self.trials:
            with trial.run.locked():
                pass

    def clear(self) -> None:
        self.require_idle()
        for trial in self.trials:
            trial.run.clear()
        super().clear()

    def _rewrite_from(self, source: "SweepFolder") -> list[str]:
        for trial in source.trials:
            if trial.run.exists:
                TrialFiles(self.path, trial.number).run.take_over(trial.run)
        return []
