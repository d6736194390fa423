"""One training run: start it, continue it, or find it finished."""

import dataclasses
import importlib.util
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import xxhash
from msgspec.structs import replace

from komatrain.configs.schema import DetectorConfig, RankerConfig, RunConfig
from komatrain.console import say
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import Stopped, UserError
from komatrain.files import write_csv
from komatrain.models.locating import SHIPPED_FOLDER, model_file
from komatrain.runs.card import write_card
from komatrain.runs.folder import FORMAT_VERSION, Record, RunFolder
from komatrain.runs.lineage import RANKER_TERMS, Lineage, Terms
from komatrain.runs.signals import requeue_if_due, stopping_on_signals
from komatrain.trainers.extras import NO_EXTRAS, Extras


def train_config(
    config: DetectorConfig | RankerConfig, *, overwrite: bool = False, extras: Extras = NO_EXTRAS
) -> RunFolder:
    started = time.monotonic()
    corpus = checked_corpus(config)
    config = dataclasses.replace(config, data=str(corpus.folder.resolve()), out=str(Path(config.out).resolve()))
    run = RunFolder(config.out)
    if not overwrite and run.exists and run.record.finished:
        run.require_same(config, corpus, _start_digest(config))
        say(f"{run.path} has finished already.")
        return run
    with stopping_on_signals():
        if isinstance(config, RankerConfig):
            if extras != NO_EXTRAS:
                raise UserError("The ranker isn't trained with Lightning, so it takes no callbacks or loggers.")
            _train_ranker(config, corpus, run, overwrite)
        else:
            _train_detector(config, corpus, run, overwrite, started, extras)
    return run


def checked_corpus(config: RunConfig) -> Corpus:
    for name, value, example in (("data", config.data, "CORPUS"), ("out", config.out, "RUN")):
        if not value:
            raise UserError(f"{name} isn't set. Add {name}={example} to the command.")
    data, out = Path(config.data), Path(config.out)
    if data.resolve() in (out.resolve(), RunFolder(out).corpus.resolve()):
        raise UserError(f"out={config.out} would write over data={config.data}. Give the run a folder of its own.")
    if isinstance(config, DetectorConfig) and config.wandb.project and not importlib.util.find_spec("wandb"):
        raise UserError("wandb.project needs the wandb package: pip install wandb.")
    return Corpus.load(data)


def check_licences(config: RunConfig, lineage: Lineage, terms: Terms) -> None:
    if config.commercial:
        say(f"commercial=true checks the licences of the data only. {terms.notice}")
        lineage.require_commercial()


def _start_digest(config: RunConfig) -> str | None:
    path = model_file(config.model.weights) if isinstance(config, DetectorConfig) else None
    # The shipped weights may change with a release, but their lineage doesn't, so a run may go on.
    return xxhash.xxh3_64_hexdigest(path.read_bytes()) if path and path.parent != SHIPPED_FOLDER else None


def _record(config: RunConfig, corpus: Corpus, lineage: Lineage) -> Record:
    return Record(
        FORMAT_VERSION, config.task, uuid.uuid4().hex[:12], corpus.fingerprint, lineage, _start_digest(config)
    )


def _open(run: RunFolder, config: RunConfig, given: Corpus, seen: Corpus, record: Record, overwrite: bool) -> None:
    if run.exists and not overwrite:
        run.require_same(config, given, _start_digest(config))
        run.describe(config, seen)
    else:
        if not overwrite:
            run.require_unused()
        run.start(config, seen, record)


def _finish(run: RunFolder, summary: Sequence[str], terms: Terms) -> None:
    record = replace(run.record, summary=tuple(summary))
    run.write_record(record)
    write_card(run, terms)
    run.write_record(replace(record, finished=True))


def _train_ranker(config: RankerConfig, corpus: Corpus, run: RunFolder, overwrite: bool) -> None:
    from komatrain.trainers.ranker_run import fit_ranker, ranker_lineage

    lineage = ranker_lineage(config, corpus)
    check_licences(config, lineage, RANKER_TERMS)
    with run.locked():
        _open(run, config, corpus, corpus, _record(config, corpus, lineage), overwrite)
        write_card(run, RANKER_TERMS)
        _finish(run, fit_ranker(config, corpus, run, lineage), RANKER_TERMS)


def _train_detector(
    config: DetectorConfig, corpus: Corpus, run: RunFolder, overwrite: bool, started: float, extras: Extras
) -> None:
    from komatrain.callbacks.progress import describe
    from komatrain.models.hardware import choose_hardware
    from komatrain.models.weights import starting_point
    from komatrain.trainers.detector import fit_detector
    from komatrain.trainers.plan import check_images, make_plan
    from komatrain.trainers.ranks import joined

    if Path(config.model.weights).resolve() in (run.path, *([run.best] if run.exists else [])):
        raise UserError(f"model.weights={config.model.weights} is this run itself. Give the new run another `out`.")
    hardware = choose_hardware(config.trainer.accelerator, config.trainer.precision)
    start = starting_point(config)
    terms = start.family.terms
    added = extras.joined_by(config.trainer)
    plan = make_plan(config, corpus, start)
    with joined(config, hardware.device) as ranks, ExitStack() as lock:

        def open_run() -> Path | None:
            check_licences(config, plan.info.lineage, terms)
            check_images([*plan.train, *plan.val])
            lock.enter_context(run.locked())
            record = replace(_record(config, corpus, plan.info.lineage), weights_file=f"best{start.family.suffix}")
            _open(run, config, corpus, plan.corpus, record, overwrite)
            write_card(run, terms)
            return run.checkpoint()

        checkpoint = ranks.from_first(open_run)
        epochs_before = len(run.results())
        try:
            state = fit_detector(config, plan, start, hardware, ranks, checkpoint, started, added)
        except Stopped as stop:
            if ranks.rank == 0:
                lock.close()
                say(f"Stopped. Run the same command again to continue {run.path}.")
                stop.requeued = requeue_if_due(
                    stop.signal_number, advanced=any(row["epoch"] for row in run.results()[epochs_before:])
                )
            raise

        def finish() -> None:
            write_csv(run.results_file, state.history)
            best, first = state.best or {}, state.history[0]
            summary = [
                f"Best epoch {best['epoch']} of {state.epochs}, on the validation pages "
                f"that chose it: {describe(best)}."
            ]
            summary += [f"Before training: {describe(first)}."] * plan.continues
            summary += ["No epoch beat the starting weights, so they were kept."] * (best["epoch"] == 0)
            _finish(run, [*summary, *plan.caveats, *state.caveats], terms)

        ranks.from_first(finish)
