"""A sweep's loop: ask Optuna for a trial, start it, watch it, and restart or end it."""

import json
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import optuna
from msgspec.structs import replace
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from komatrain.configs.loading import Settings, keys_of, to_yaml
from komatrain.configs.schema import DetectorConfig
from komatrain.configs.sweep import Range, Sweep
from komatrain.console import say
from komatrain.errors import UserError
from komatrain.files import read_text, write_file, write_json
from komatrain.sweeps.folder import SweepFolder
from komatrain.sweeps.launchers import LAUNCHERS, Job
from komatrain.sweeps.trial import TrialFiles
from komatrain.trainers.inputs import with_absolute_paths

ALIKE_FAILURES = 3
FRUITLESS_STARTS = 3


def _open_study(journal: Path, plan: Sweep, seed: int) -> optuna.Study:
    """Only the holder of the sweep's lock writes the journal, so what a dead one left half-done can be cleared."""
    Path(f"{journal}.lock").unlink(missing_ok=True)
    whole = []
    for line in journal.read_bytes().splitlines() if journal.exists() else []:
        with suppress(ValueError):
            if isinstance(json.loads(line), dict):
                whole.append(line + b"\n")
    write_file(journal, b"".join(whole))
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # A restart with the first seed would repeat the first trials.
    sampler = (optuna.samplers.RandomSampler if plan.options.sampler == "random" else optuna.samplers.TPESampler)(
        seed=seed + len(whole)
    )
    return optuna.create_study(
        storage=JournalStorage(JournalFileBackend(str(journal), JournalFileOpenLock(str(journal)))),
        study_name="sweep",
        direction="maximize",
        sampler=sampler,
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=3)
        if plan.options.prune
        else optuna.pruners.NopPruner(),
        load_if_exists=True,
    )


def _point(trial: optuna.Trial, plan: Sweep) -> Settings:
    """Asked again after a restart, a trial gives the values that it has already."""
    point: Settings = {}
    whole = {name for name, field in keys_of(DetectorConfig) if field.type in (int, int | None)}
    for name, values in plan.space.items():
        if not isinstance(values, Range):
            point[name] = trial.suggest_categorical(name, values)
        elif name in whole:
            step = 32 if name in ("model.size", "train.window") else 1
            point[name] = trial.suggest_int(
                name, int(values.low), int(values.high), step=step, log=values.log and step == 1
            )
        else:
            point[name] = trial.suggest_float(name, values.low, values.high, log=values.log)
    return point


class Controller:
    def __init__(self, folder: SweepFolder, plan: Sweep, first: DetectorConfig) -> None:
        self.folder = folder.path
        self.group = folder.home.path.name
        self.plan = plan
        self.study = _open_study(folder.journal, plan, first.seed)
        self.launcher = LAUNCHERS[plan.options.launcher](plan.options, first)
        self.wanted = plan.trial_count
        if plan.is_grid:
            for point in list(plan.corners())[len(self.study.trials) : self.wanted]:
                self.study.enqueue_trial(point)
        unfinished = self.study.get_trials(states=(TrialState.RUNNING,))
        self.running = {one.number: optuna.Trial(self.study, one._trial_id) for one in unfinished}
        self.reported = {one.number: set(one.intermediate_values) for one in unfinished}
        self.failed_here = False
        self.advanced = plan.options.launcher == "slurm"
        """Whether the sweep's own job is worth requeueing. Trials in jobs of their own go on without it."""

    def job(self, number: int) -> Job | None:
        path = TrialFiles(self.folder, number).file(".job")
        job = msgspec.json.decode(path.read_bytes(), type=Job) if path.exists() else None
        return job if job and job.launcher == self.plan.options.launcher else None

    def run(self) -> None:
        while True:
            for number in list(self.running):
                self._look_after(number)
            self._require_hope()
            begun = sum(one.state != TrialState.WAITING for one in self.study.get_trials(deepcopy=False))
            if begun < self.wanted and len(self.running) < self.launcher.slots:
                trial = self.study.ask()
                self.running[trial.number] = trial
            elif self.running:
                time.sleep(0.5)
            else:
                return

    def _look_after(self, number: int) -> None:
        files = TrialFiles(self.folder, number)
        job = self.job(number)
        alive = job and self.launcher.is_alive(job)  # asked first, so that what a dead job wrote is all there
        ready = {int(row["epoch"]): row["val/ready"] for row in files.run.results()}
        for epoch in sorted(ready.keys() - self.reported.setdefault(number, set())):
            self.running[number].report(ready[epoch], epoch)
            self.reported[number].add(epoch)
            self.advanced |= epoch > 0
            if alive and self.running[number].should_prune():
                files.run.prune()
        if alive:
            return
        fruitless = job.fruitless_starts + 1 if job and len(ready) == job.epochs_at_start else 0
        if files.run.finished:
            pruned = files.run.stop_request.exists()
            self._end(files, TrialState.PRUNED if pruned else TrialState.COMPLETE, max(ready.values()))
        elif files.file(".error").exists():
            self._end(files, TrialState.FAIL, error=read_text(files.file(".error")))
        elif fruitless >= FRUITLESS_STARTS:
            self._end(
                files,
                TrialState.FAIL,
                error=f"Killed {fruitless} times without finishing an epoch; it may lack memory.",
            )
        else:
            self._start(files, fruitless, len(ready))

    def _start(self, files: TrialFiles, fruitless: int, epochs: int) -> None:
        point = _point(self.running[files.number], self.plan)
        try:
            config = with_absolute_paths(self.plan.config(point, files.run.path))
        except UserError as error:
            self._end(files, TrialState.FAIL, error=str(error))
            return
        config.wandb.group = config.wandb.group or self.group
        if not files.run.exists:
            files.run.claim([files.run.record_file])  # or a user's file in its folder would keep the trial out
        write_file(files.file(".yaml"), to_yaml(config))
        busy = {job.slot for number in self.running if number != files.number and (job := self.job(number))}
        job = self.launcher.start(files, config, min(set(range(len(busy) + 1)) - busy))
        write_json(files.file(".job"), replace(job, fruitless_starts=fruitless, epochs_at_start=epochs))
        say(
            f"{files.name} {'resumed' if epochs else 'started'} as job {job.id}: "
            f"{' '.join(f'{k}={v}' for k, v in point.items())}"
        )

    def _end(self, files: TrialFiles, state: TrialState, ready: float | None = None, error: str | None = None) -> None:
        trial = self.running.pop(files.number)
        if error:
            trial.set_user_attr("error", error.replace(str(files.run.path), "the trial's folder"))
            self.failed_here = True
        self.study.tell(trial, ready if state == TrialState.COMPLETE else None, state)
        say(f"{files.name} failed: {error}" if error else f"{files.name} {state.name.lower()}: ready {ready:.1%}")

    def _require_hope(self) -> None:
        ended = [one for one in self.study.get_trials(deepcopy=False) if one.state.is_finished()]
        errors = {one.user_attrs.get("error") for one in ended}
        hopeless = len(ended) >= ALIKE_FAILURES and len(errors) == 1 and None not in errors
        if hopeless and self.failed_here:
            raise UserError(
                f"The first {len(ended)} trials all failed alike: {errors.pop()} Their logs "
                f"are in {self.folder / 'jobs'}."
            )

    def leave(self) -> None:
        for job in filter(None, map(self.job, self.running)):
            self.launcher.leave(job)
