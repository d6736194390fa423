"""How a sweep ends: its trials side by side, the winner as a recipe, and the winner alone on the test books."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml
from optuna.trial import FrozenTrial, TrialState

from komatrain.comparison.bakeoff import Bakeoff
from komatrain.comparison.latency import milliseconds_a_page
from komatrain.configs.loading import load_config
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.evaluation.results import CandidateResult
from komatrain.evaluation.tables import Table, area_ratio, percent, span
from komatrain.files import read_text, write_csv, write_file, write_json
from komatrain.labels import Label
from komatrain.models.hardware import inference_hardware
from komatrain.models.runtimes.pytorch import TorchNetwork
from komatrain.models.weights import read_weights
from komatrain.pages import Page
from komatrain.sweeps.folder import SweepFolder
from komatrain.sweeps.trial import TrialFiles


@dataclass(frozen=True)
class Standing:
    trial: str
    state: str
    settings: dict[str, Any]
    ready: float | None = None
    interval_low: float | None = None
    interval_high: float | None = None
    area_ratio: float | None = None
    """The median ready crop's area, over its region's."""
    milliseconds: float | None = None
    megabytes: float | None = None
    tied_with_leader: bool = False
    on_front: bool = False
    """No other trial is both readier and faster."""
    error: str = ""


@dataclass(frozen=True)
class Leaderboard:
    standings: list[Standing]
    """The winner first."""
    notes: list[str]

    def table(self) -> Table:
        def figures(one: Standing) -> list[str]:
            if one.interval_low is None or one.interval_high is None:
                return ["-"] * 7
            marks = ["yes" if mark else "" for mark in (one.tied_with_leader, one.on_front)]
            return [
                percent(one.ready),
                span((one.interval_low, one.interval_high)),
                area_ratio(one.area_ratio),
                f"{one.milliseconds:.0f}",
                f"{one.megabytes:.1f}",
                *marks,
            ]

        def shown(value: Any) -> str:
            return f"{value:.3g}" if isinstance(value, float) else str(value)

        rows = [
            [one.trial, one.state, *figures(one), " ".join(f"{k}={shown(v)}" for k, v in one.settings.items())]
            for one in self.standings
        ]
        headings = ["trial", "state", "ready", "95% interval", "crop area", "ms", "MB"]
        headings += ["tied with leader", "on front", "settings"]
        errors = [f"{one.trial}: {one.error}" for one in self.standings if one.error]
        return Table(
            "Leaderboard, on the validation pages that each trial was tuned on", headings, rows, [*errors, *self.notes]
        )


def _tested(folder: SweepFolder, winner: TrialFiles, corpus: Corpus, label: Label) -> str:
    if not any(page.labelled(label) for page in corpus.split("test")):
        return "The corpus has no test pages, so the winner's figure flatters it. Hold some out with `prepare --test`."
    path = folder.test_result
    if not path.exists():
        (result,) = Bakeoff(winner.run.path, corpus, "test").results()
        write_json(path, msgspec.structs.replace(result, candidate=winner.name).to_json())
    result = CandidateResult.from_json(read_text(path), path)
    score = result.labels[label]
    earlier = "" if result.candidate == winner.name else " It was the winner then, and the test books are used once."
    return (
        f"On the test books, {result.candidate} has ready {score.ready:.1%} {span(score.interval)}, "
        f"crop area {area_ratio(score.median_area_ratio)}, ceiling {score.ceiling:.1%}.{earlier}"
    )


def scored_trials(trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    return [trial for trial in trials if trial.state in (TrialState.COMPLETE, TrialState.PRUNED)]


def failed_standings(folder: SweepFolder, trials: Sequence[FrozenTrial]) -> list[Standing]:
    return [
        Standing(TrialFiles(folder.path, one.number).name, "failed", one.params, error=one.user_attrs.get("error", ""))
        for one in trials
        if one.state == TrialState.FAIL
    ]


def _write_recipe(path: Path, winner: TrialFiles) -> None:
    recipe = asdict(load_config(winner.run.config_file))
    recipe = {name: value for name, value in recipe.items() if name not in ("data", "out", "wandb")}
    write_file(path, yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True))


def milliseconds_on_a_core(weights: Path, pages: Sequence[Page]) -> float:
    """The bake-off's own networks are on the GPU, if there is one."""
    return milliseconds_a_page(TorchNetwork(read_weights(weights), inference_hardware("cpu")), pages)


def finish_sweep(folder: SweepFolder, trials: Sequence[FrozenTrial], corpus: Corpus) -> Leaderboard:
    done = scored_trials(trials)
    files = [TrialFiles(folder.path, trial.number) for trial in done]
    bakeoff = Bakeoff([one.run.path for one in files], corpus)
    results = bakeoff.results()
    label = bakeoff.candidates[0].labels[0]
    scores = [result.labels[label] for result in results]
    times = [milliseconds_on_a_core(one.run.best, bakeoff.pages) for one in files]
    standings = [
        Standing(
            trial=one.name,
            state=trial.state.name.lower(),
            settings=trial.params,
            ready=score.ready,
            interval_low=score.interval[0],
            interval_high=score.interval[1],
            area_ratio=score.median_area_ratio,
            milliseconds=time,
            megabytes=one.run.best.stat().st_size / 1e6,
            tied_with_leader=score.against_leader is None or score.against_leader.interval[1] >= 0,
            on_front=not any(
                other.ready >= score.ready and faster < time for other, faster in zip(scores, times, strict=True)
            ),
        )
        for trial, one, score, time in zip(done, files, scores, times, strict=True)
    ]
    winner = files[max(range(len(files)), key=lambda n: (scores[n].leader, scores[n].ready))]
    standings.sort(key=lambda one: (one.trial != winner.name, -(one.ready or 0)))
    _write_recipe(folder.winner, winner)
    notes = [
        f"The winner is {winner.run.path}, and {folder.winner} is its recipe.",
        _tested(folder, winner, corpus, label),
    ]
    board = Leaderboard([*standings, *failed_standings(folder, trials)], notes)
    write_csv(
        folder.leaderboard,
        [{k: v for k, v in asdict(one).items() if k != "settings"} | one.settings for one in board.standings],
    )
    bakeoff.write_report(folder.report, results, [board.table()])
    return board
