"""A `sweep` command, checked, and what it does to its folder: begin a sweep there, or continue one."""

import dataclasses
import json
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from komatrain.configs.loading import Settings
from komatrain.configs.schema import DetectorConfig
from komatrain.configs.sweep import Sweep
from komatrain.console import say
from komatrain.errors import UserError
from komatrain.runs.changes import config_changes, differences, fixed_settings
from komatrain.runs.folder import detector_files
from komatrain.runs.job_folder import Origin
from komatrain.runs.signals import slurm_job
from komatrain.sweeps.folder import SweepFolder, SweepState
from komatrain.sweeps.trial import TrialFiles
from komatrain.trainers.inputs import (
    changed_images,
    check_licences,
    checked_corpus,
    input_files,
    start_digest,
    start_of,
    with_absolute_paths,
)
from komatrain.trainers.plan import make_plan


def _needing_own_checks(configs: Sequence[DetectorConfig]) -> list[DetectorConfig]:
    distinct = {
        (one.model.weights, one.train.optimizer, one.train.replay, one.commercial, *one.labels): one for one in configs
    }
    return list(distinct.values())


class SweepRequest:
    """Everything that could refuse a trial is tried here, and weights are fetched, since nodes may be offline."""

    def __init__(self, plan: Sweep, overwrite: bool) -> None:
        configs = [plan.config(corner) for corner in plan.corners()]
        if len({config.labels[0] for config in configs}) > 1:
            raise UserError("The recipes in the space train different detectors. Sweep text and panels apart.")
        self.plan = plan
        self.overwrite = overwrite
        self.first = with_absolute_paths(configs[0])
        self.folder = SweepFolder(self.first.out).home
        self.corpus = checked_corpus(self.first)
        self._digests = [start_digest(config) for config in {one.model.weights: one for one in configs}.values()]
        self._run_files: list[str] = []
        outputs = self.folder.guard(plan.files, overwrite)
        for config in _needing_own_checks(configs):
            outputs.protect(input_files(config, self.corpus))
            start = start_of(config)
            pages = make_plan(config, self.corpus, start)
            outputs.protect(pages.corpus.files)
            check_licences(config, pages.info.lineage, start.family.terms)
            changed_images([*pages.train, *pages.val])
            self._run_files += detector_files(f"best{start.family.suffix}")

    def _search(self, plan: Sweep) -> Settings:
        search = {"the space": plan.space, "the corpus": self.corpus.fingerprint, "grid": plan.is_grid}
        as_stored: Settings = json.loads(msgspec.json.encode(search))
        return as_stored

    def _plan_for(self, folder: SweepFolder) -> Sweep:
        """Optuna needs the choices that it began with, so weights that have only moved keep their old names."""
        before = folder.settings["the space"].get("model.weights", [])
        now = self.plan.space.get("model.weights")
        if not isinstance(now, list) or folder.state.start_digests != self._digests:
            return self.plan
        if not len(before) == len(now) == len(self._digests):
            return self.plan
        names = [old if digest else new for old, new, digest in zip(before, now, self._digests, strict=True)]
        space = self.plan.space | {"model.weights": names}
        return dataclasses.replace(self.plan, space=space, moved_weights=dict(zip(names, now, strict=True)))

    def _changes_in(self, folder: SweepFolder) -> list[str]:
        stored = folder.settings
        changes = differences(stored, self._search(self._plan_for(folder)))
        digests = folder.state.start_digests
        if digests is None:  # format version 1
            return changes + config_changes(stored, self.first, None, None)
        if not changes and digests[1:] != self._digests[1:]:
            changes.append("model.weights in the space holds other weights")
        return changes + config_changes(stored, self.first, digests[0], self._digests[0])

    def open(self) -> tuple[SweepFolder, Sweep]:
        """The folder to run the trials in, and the plan for it. The caller holds the lock."""
        resumed = self.folder.to_continue(self._changes_in, self.overwrite)
        numbers = range(self.plan.trial_count)
        names = self.folder.file_names(numbers)
        self.folder.require_free(names)
        for number in numbers:
            TrialFiles(self.folder.path, number).run.require_free(self._run_files)
        if resumed:
            resumed.claim_names(names)
            if resumed.finished:  # it may be given more trials, and --overwrite must then not take it for its own
                resumed.write_record(resumed.settings, replace(resumed.state, stage="training", origin=Origin()))
            return resumed, self._plan_for(resumed)
        self.folder.require_idle()
        folder = self.folder.make_room(names)
        state = SweepState(origin=Origin(self.overwrite, slurm_job()), start_digests=self._digests)
        folder.write_record(fixed_settings(self.first) | self._search(self.plan), state)
        if folder.path != self.folder.path:
            say(f"{self.folder.path} keeps its trials until the new sweep, in {folder.path}, has run all of its own.")
        return folder, self.plan
