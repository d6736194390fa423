"""`komatrain sweep`: many runs, chosen by Optuna, that outlive the command that started them."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from komatrain.configs.loading import settings_of
from komatrain.configs.schema import DetectorConfig
from komatrain.configs.sweep import Sweep, load_sweep
from komatrain.console import say
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import Stopped, UserError
from komatrain.files import PathLike, read_text, refuse_existing, write_json
from komatrain.runs.folder import FREE_TO_CHANGE
from komatrain.runs.lock import held
from komatrain.runs.signals import stopping_on_signals
from komatrain.sweeps.controller import Controller
from komatrain.sweeps.leaderboard import Leaderboard, finish_sweep
from komatrain.sweeps.trial import TrialFiles
from komatrain.trainers.run import check_licences, checked_corpus

_OUTPUTS = ("journal.log", "sweep.json", "test.json", "winner.yaml", "leaderboard.csv", "report.html")


def _checked(plan: Sweep) -> tuple[DetectorConfig, Corpus]:
    """Everything that could refuse a trial is tried here, and weights are fetched, since nodes may be offline."""
    from komatrain.models.weights import starting_point
    from komatrain.trainers.plan import check_images, make_plan

    configs = [plan.config(corner) for corner in plan.corners()]
    if len({config.labels[0] for config in configs}) > 1:
        raise UserError("The recipes in the space train different detectors. Sweep text and panels apart.")
    corpus = checked_corpus(configs[0])
    for config in {(config.model.weights, config.train.optimizer): config for config in configs}.values():
        start = starting_point(config)
        pages = make_plan(config, corpus, start)
        check_licences(config, pages.info.lineage, start.family.terms)
        check_images([*pages.train, *pages.val])
    return configs[0], corpus


def _require_same(folder: Path, plan: Sweep, first: DetectorConfig, corpus: Corpus) -> None:
    fixed = {name: value for name, value in settings_of(first).items() if not name.startswith(FREE_TO_CHANGE)}
    now = json.loads(
        msgspec.json.encode(fixed | {"the space": plan.space, "the corpus": corpus.fingerprint, "grid": plan.is_grid})
    )
    before = json.loads(read_text(folder / "sweep.json")) if (folder / "sweep.json").exists() else now
    if changes := [
        f"{name}: {before[name]} -> {value}" for name, value in now.items() if before.get(name, value) != value
    ]:
        raise UserError(
            f"{folder} holds a different sweep ({', '.join(changes)}). Choose another `out`, or pass --overwrite."
        )
    write_json(folder / "sweep.json", now)


def _clear(folder: Path) -> None:
    """Only what a sweep writes is removed."""
    trials = [
        TrialFiles(folder, int(recipe.stem.removeprefix("trial-"))).run for recipe in folder.glob("jobs/trial-*.yaml")
    ]
    for run in trials:
        with run.locked():  # refuses while an old job still writes there
            pass
        shutil.rmtree(run.path, ignore_errors=True)
    if trials:
        shutil.rmtree(folder / "jobs")
    for name in _OUTPUTS:
        (folder / name).unlink(missing_ok=True)


def sweep(recipe: PathLike, overrides: Sequence[str] = (), *, overwrite: bool = False) -> Leaderboard:
    """Search a space for the highest validation ready. Calling it again continues, and adopts jobs still alive."""
    plan = load_sweep(recipe, overrides)
    first, corpus = _checked(plan)
    folder = Path(first.out).resolve()
    if not (folder / "sweep.json").exists() and not (folder / ".lock").exists():
        refuse_existing(folder, overwrite)
    with held(folder / ".lock"), stopping_on_signals():
        if overwrite:
            _clear(folder)
        _require_same(folder, plan, first, corpus)
        controller = Controller(folder, plan, first)
        try:
            controller.run()
        except (Stopped, UserError):
            controller.leave()
            say(f"The sweep stopped. The same command continues {folder}.")
            raise
        return finish_sweep(folder, controller.study.trials, corpus)
