"""One training run: start it, continue it, or find it finished."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from komatrain.configs.schema import DetectorConfig, RankerConfig
from komatrain.console import say
from komatrain.errors import Stopped, UserError, first_few
from komatrain.files import write_csv
from komatrain.models.family import Start
from komatrain.runs.folder import RunFolder
from komatrain.runs.lineage import RANKER_TERMS
from komatrain.runs.watch import STOPPED, Watch
from komatrain.trainers.extras import NO_EXTRAS, Extras
from komatrain.trainers.inputs import changed_images, check_licences, start_of
from komatrain.trainers.plan import Plan, make_plan
from komatrain.trainers.request import Request


def train_config(
    config: DetectorConfig | RankerConfig,
    *,
    overwrite: bool = False,
    extras: Extras = NO_EXTRAS,
    recipes: Sequence[Path] = (),
) -> RunFolder:
    """`recipes` are the files that the config was read from."""
    started = time.monotonic()
    watch = Watch()
    try:
        with watch.running():
            if isinstance(config, DetectorConfig):
                return _train_detector(Request(config, overwrite, recipes), started, extras, watch)
            if extras != NO_EXTRAS:
                raise UserError("The ranker isn't trained with Lightning, so it takes no callbacks or loggers.")
            return _train_ranker(Request(config, overwrite, recipes))
    except Stopped:
        if watch.rank == 0:
            say(STOPPED)
        raise


def _left_alone(run: RunFolder) -> RunFolder:
    say(f"{run.path} has finished already.")
    return run


def _train_ranker(request: Request[RankerConfig]) -> RunFolder:
    if request.is_done_already():
        return _left_alone(request.run)
    request.guard()
    from komatrain.trainers.ranker_run import fit_ranker, ranker_lineage

    lineage = ranker_lineage(request.config, request.corpus)
    check_licences(request.config, lineage, RANKER_TERMS)
    with request.run.locked():
        resumed = request.run_to_continue()
        if resumed and resumed.finished:
            return _left_alone(resumed)
        run = request.open(resumed, request.new_record(lineage), request.corpus, RANKER_TERMS)
        summary = fit_ranker(request.config, request.corpus, run, lineage)
        request.finish(run, replace(run.record, summary=tuple(summary)), RANKER_TERMS)
    return request.run


@dataclass(frozen=True)
class _Opened:
    """What rank 0 tells the others."""

    run: RunFolder
    plan: Plan
    checkpoint: Path | None


def _require_same_images(run: RunFolder, now: dict[str, str]) -> None:
    before = run.record.changed_images
    if before is not None and before != now:
        pages = [name for name in before | now if before.get(name) != now.get(name)]
        raise UserError(
            f"{run.path} can't resume, because the images of {first_few(pages)} have changed since it began. "
            "Put them back, or prepare the corpus again and start anew with --overwrite."
        )


def _open_detector_run(request: Request[DetectorConfig], start: Start, lock: ExitStack) -> _Opened | None:
    """None if the run has finished."""
    request.guard()
    lock.enter_context(request.run.locked())
    resumed = request.run_to_continue()
    if resumed and resumed.finished:
        _left_alone(resumed)
        return None
    plan = make_plan(request.config, request.corpus, start, resumed)
    if plan.corpus is not request.corpus:
        request.guard([page.image for page in plan.corpus.pages])
    check_licences(request.config, plan.info.lineage, start.family.terms)
    images = changed_images([*plan.train, *plan.val])
    if resumed:
        _require_same_images(resumed, images)
    record = replace(
        request.new_record(plan.info.lineage),
        weights_file=f"best{start.family.suffix}",
        replays=plan.replays,
        generated_share=plan.generated,
        changed_images=images,
        folds=plan.folds,
    )
    run = request.open(resumed, record, plan.corpus, start.family.terms)
    return _Opened(run, plan, run.checkpoint())


def _saved_at(run: RunFolder, folds: int) -> dict[Path, int]:
    """When the run, and each of its folds, last finished an epoch."""
    times = {}
    for folder in (run, *map(run.fold, range(folds))):
        with suppress(FileNotFoundError):
            times[folder.path] = folder.last.stat().st_mtime_ns
    return times


def _train_detector(request: Request[DetectorConfig], started: float, extras: Extras, watch: Watch) -> RunFolder:
    if request.is_done_already():
        return _left_alone(request.run)
    from komatrain.models.hardware import choose_hardware
    from komatrain.trainers.cross_validation import fit_run
    from komatrain.trainers.outcome import with_outcome
    from komatrain.trainers.ranks import joined

    config = request.config
    hardware = choose_hardware(config.trainer.accelerator, config.trainer.precision)
    start = start_of(config)
    added = extras.joined_by(config.trainer)
    with joined(config, hardware.device, watch) as ranks, ExitStack() as lock:
        opened = ranks.from_first(lambda: _open_detector_run(request, start, lock))
        if opened is None:
            return request.run
        run = opened.run
        if ranks.rank == 0:
            saved_before = _saved_at(run, opened.plan.folds)
            watch.advanced = lambda: _saved_at(run, opened.plan.folds) != saved_before
        in_place = dataclasses.replace(config, out=str(run.path))
        state = fit_run(in_place, opened.plan, start, hardware, ranks, opened.checkpoint, started, added)

        def finish() -> None:
            write_csv(run.results_file, state.history)
            run.remove_folds()
            request.finish(run, with_outcome(run.record, opened.plan, state), start.family.terms)

        ranks.from_first(finish)
    return request.run
