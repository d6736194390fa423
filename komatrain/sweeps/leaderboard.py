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
from komatrain.configs.yaml_text import parse_yaml
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import UserError
from komatrain.evaluation.results import CandidateResult, LabelResult
from komatrain.evaluation.tables import Table, percent, span
from komatrain.files import read_text, write_csv, write_file, write_json
from komatrain.labels import Label
from komatrain.sweeps.trial import TrialFiles


@dataclass(frozen=True)
class Standing:
    trial: str
    state: str
    settings: dict[str, Any]
    ready: float | None = None
    interval_low: float | None = None
    interval_high: float | None = None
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
                return ["-"] * 6
            marks = ["yes" * one.tied_with_leader, "yes" * one.on_front]
            return [
                percent(one.ready),
                span((one.interval_low, one.interval_high)),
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
        headings = ["trial", "state", "ready", "95% interval", "ms", "MB", "tied with leader", "on front", "settings"]
        errors = [f"{one.trial}: {one.error}" for one in self.standings if one.error]
        return Table(
            "Leaderboard, on the validation pages that each trial was tuned on", headings, rows, [*errors, *self.notes]
        )


def _tested(folder: Path, winner: TrialFiles, corpus: Corpus, label: Label) -> str:
    if not any(page.labelled(label) for page in corpus.split("test")):
        return "The corpus has no test pages, so the winner's figure flatters it. Hold some out with `prepare --test`."
    if not (path := folder / "test.json").exists():
        (result,) = Bakeoff(winner.run.path, corpus.folder, "test").results()
        write_json(path, msgspec.structs.replace(result, candidate=winner.name))
    result = msgspec.json.decode(read_text(path), type=CandidateResult)
    score = result.labels[label]
    earlier = "" if result.candidate == winner.name else " It was the winner then, and the test books are used once."
    return (
        f"On the test books, {result.candidate} has ready {score.ready:.1%} {span(score.interval)}, "
        f"ceiling {score.ceiling:.1%}.{earlier}"
    )


def _selected_on(score: LabelResult) -> float:
    return sum(score.styles.values()) / len(score.styles) if score.styles else score.ready


def finish_sweep(folder: Path, trials: Sequence[FrozenTrial], corpus: Corpus) -> Leaderboard:
    done = [trial for trial in trials if trial.state in (TrialState.COMPLETE, TrialState.PRUNED)]
    failed = [
        Standing(TrialFiles(folder, t.number).name, "failed", t.params, error=t.user_attrs.get("error", ""))
        for t in trials
        if t.state == TrialState.FAIL
    ]
    if not done:
        raise UserError(f"No trial finished. {failed[0].trial}: {failed[0].error}")
    files = [TrialFiles(folder, trial.number) for trial in done]
    bakeoff = Bakeoff([one.run.path for one in files], corpus.folder)
    results, label = bakeoff.results(), bakeoff.candidates[0].labels[0]
    scores = [result.labels[label] for result in results]
    times = [
        milliseconds_a_page(candidate.network, bakeoff.pages) for candidate in bakeoff.candidates if candidate.network
    ]
    standings = [
        Standing(
            one.name,
            trial.state.name.lower(),
            trial.params,
            _selected_on(score),
            *score.interval,
            milliseconds=time,
            megabytes=one.run.best.stat().st_size / 1e6,
            tied_with_leader=score.against_leader is None or score.against_leader.interval[1] >= 0,
            on_front=not any(
                _selected_on(other) >= _selected_on(score) and faster < time
                for other, faster in zip(scores, times, strict=True)
            ),
        )
        for trial, one, score, time in zip(done, files, scores, times, strict=True)
    ]
    winner = files[max(range(len(files)), key=lambda n: (scores[n].leader, _selected_on(scores[n])))]
    standings.sort(key=lambda one: (one.trial != winner.name, -(one.ready or 0)))
    recipe = parse_yaml(read_text(winner.run.config_file), winner.run.config_file)
    recipe = {name: value for name, value in recipe.items() if name not in ("data", "out", "wandb")}
    write_file(folder / "winner.yaml", yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True))
    notes = [
        f"The winner is {winner.run.path}, and {folder / 'winner.yaml'} is its recipe.",
        _tested(folder, winner, corpus, label),
    ]
    board = Leaderboard([*standings, *failed], notes)
    write_csv(
        folder / "leaderboard.csv",
        [{k: v for k, v in asdict(one).items() if k != "settings"} | one.settings for one in board.standings],
    )
    bakeoff.write_report(folder / "report.html", results, [board.table()])
    return board
