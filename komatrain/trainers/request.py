"""A `train` command, and what it does to its run folder: begin a run there, resume one, or finish it."""

import dataclasses
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Generic

from msgspec.structs import replace

from komatrain.console import say
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.runs.card import write_card
from komatrain.runs.changes import fixed_settings
from komatrain.runs.folder import FORMAT_VERSION, Record, RunFolder
from komatrain.runs.job_folder import Origin
from komatrain.runs.lineage import Lineage, Terms
from komatrain.runs.signals import slurm_job
from komatrain.trainers.inputs import Config, checked_corpus, input_files, start_digest, with_absolute_paths


class Request(Generic[Config]):
    def __init__(self, config: Config, overwrite: bool, recipes: Sequence[Path]) -> None:
        config = with_absolute_paths(config)
        self.run = RunFolder(config.out).home
        self.config: Config = dataclasses.replace(config, out=str(self.run.path))
        self.overwrite = overwrite
        self.corpus = checked_corpus(config)
        self._start_digest = start_digest(config)
        own_recipes = (self.run.config_file, self.run.replacement.config_file)
        self._inputs = [*input_files(config, self.corpus), *(path for path in recipes if path not in own_recipes)]

    def _changes_in(self, run: RunFolder) -> list[str]:
        return run.changes(self.config, self.corpus, self._start_digest)

    def guard(self, more_inputs: Sequence[str | None] = ()) -> None:
        self.run.guard([*self._inputs, *more_inputs], self.overwrite)

    def is_done_already(self) -> bool:
        """Told without the lock, so that it works in a folder that can't be written."""
        if self.overwrite or not self.run.finished or self.run.is_being_replaced:
            return False
        self.run.require_unchanged(self._changes_in(self.run))
        return True

    def run_to_continue(self) -> RunFolder | None:
        """From here on the caller holds the run's lock."""
        return self.run.to_continue(self._changes_in, self.overwrite)

    def new_record(self, lineage: Lineage) -> Record:
        return Record(
            format_version=FORMAT_VERSION,
            task=self.config.task,
            id=uuid.uuid4().hex[:12],
            corpus_fingerprint=self.corpus.fingerprint,
            lineage=lineage,
            start_digest=self._start_digest,
            origin=Origin(self.overwrite, slurm_job()),
            settings=fixed_settings(self.config),
        )

    def open(self, resumed: RunFolder | None, record: Record, seen: Corpus, terms: Terms) -> RunFolder:
        """The folder to train in. `record` is used if no run is `resumed`."""
        run = resumed or self.run.make_room(record.file_names)
        run.claim_names(record.file_names)
        run.describe(self.config, seen)
        if not resumed:
            run.write_record(record)
        write_card(run, terms)
        if run.path != self.run.path:
            say(f"{self.run.path} keeps its model until the new run, in {run.path}, has finished.")
        return run

    def finish(self, run: RunFolder, record: Record, terms: Terms) -> None:
        run.write_record(record)
        write_card(run, terms)
        run.release_unwritten()
        run.write_record(replace(record, finished=True))
        self.run.finish_replacing()
