"""Fitting a run: on few pages, first a short fit for each fold, which scores the pages that it didn't see."""

import dataclasses
import math
import time
from pathlib import Path

import torch

from komatrain.callbacks.after_folds import FoldResults
from komatrain.callbacks.state import RunState
from komatrain.callbacks.validation import found_by
from komatrain.configs.schema import DetectorConfig
from komatrain.console import say
from komatrain.datasets.corpus.corpus import identity
from komatrain.datasets.training.cache import PageCache
from komatrain.errors import counted
from komatrain.evaluation.operating_point import judge_at, untuned
from komatrain.evaluation.ready import Truth
from komatrain.inference.views import Found
from komatrain.models.checkpoint import averaged_weights, read_checkpoint
from komatrain.models.family import Start, Weights
from komatrain.models.hardware import Hardware
from komatrain.models.weights import as_stored
from komatrain.runs.folder import RunFolder
from komatrain.trainers.detector import fit_detector
from komatrain.trainers.extras import NO_EXTRAS, Extras
from komatrain.trainers.plan import Plan
from komatrain.trainers.ranks import Ranks

FOLDS_SHARE = 0.36
"""Of a time budget, for all the folds together. With a number of epochs, they take that share of it besides."""
LONGER_EPOCHS = 4
"""Under a time budget. An epoch of ten pages takes little longer than scoring and saving it does."""
GENTLEST_RATE = 0.2
"""As a part of `train.finetune_lr`."""
PAGES_FOR_RATE = 12
Tensors = dict[str, torch.Tensor]


def _with_train(config: DetectorConfig, **changes: object) -> DetectorConfig:
    return dataclasses.replace(config, train=dataclasses.replace(config.train, **changes))  # type: ignore[arg-type]


def part_of_rate(config: DetectorConfig, plan: Plan, weights: Weights, hardware: Hardware) -> float:
    """It is the share of regions that the start fails.

    A few pages teach a model that is mostly wrong on them. One that is mostly right forgets more than it learns.
    """
    own, main = plan.val[: len(plan.fold_of)], plan.info.labels[0]
    pages = sorted(own, key=lambda page: -len(page.labelled(main)))[:PAGES_FOR_RATE]
    copied = Weights(as_stored(weights.model), weights.info)
    found = found_by(copied, hardware.device, pages, PageCache(config.cache), shown=False)
    truth = Truth(pages, plan.info.spec(main))
    point = weights.info.points.get(main) or untuned(truth.spec)
    return max(GENTLEST_RATE, truth.ceiling - judge_at(point, truth, [one[main] for one in found]).balanced_ready)


class _Folds:
    def __init__(self, config: DetectorConfig, plan: Plan, start: Start, hardware: Hardware, ranks: Ranks) -> None:
        self.config = config
        self.plan = plan
        self.start = start
        self.hardware = hardware
        self.ranks = ranks
        self.seconds = 0.0
        """Spent on them, over all attempts."""

    def _held_out(self, number: int) -> list[int]:
        return [index for index, fold in enumerate(self.plan.fold_of) if fold == number]

    def _fit(self, number: int) -> Tensors:
        folder, train = RunFolder(self.config.out).fold(number), self.config.train
        share = FOLDS_SHARE / self.plan.folds
        config = _with_train(
            dataclasses.replace(self.config, out=str(folder.path)),
            minutes=train.minutes and train.minutes * share,
            epochs=train.epochs and math.ceil(train.epochs * share),
            repeats=train.repeats * 2,  # it has fewer pages
        )
        # By name too: a page with no picture of its own is known by its boxes, of which a model may have made some.
        unseen = {mark for n in self._held_out(number) for mark in (identity(self.plan.val[n]), self.plan.val[n].name)}
        pages = [page for page in self.plan.train if unseen.isdisjoint((identity(page), page.name))]
        plan = dataclasses.replace(self.plan, train=pages, val=(), fold_of=())
        checkpoint = self.ranks.from_first(folder.checkpoint)
        state = fit_detector(
            config, plan, self.start, self.hardware, self.ranks, checkpoint, time.monotonic(), NO_EXTRAS
        )
        self.seconds += state.seconds
        # On a shared disk, another node may still see the epoch before.
        return self.ranks.from_first(
            lambda: averaged_weights(read_checkpoint(folder.last if folder.last.exists() else folder.previous))
        )

    def _found(self, fitted: list[Tensors]) -> list[Found]:
        model = self.start.family.build(self.config.model, self.start, self.plan.info.label_specs)
        found: dict[int, Found] = {}
        for number, tensors in enumerate(fitted):
            model.load_state_dict(tensors)
            weights, held_out = Weights(as_stored(model), self.plan.info), self._held_out(number)
            pages = [self.plan.val[index] for index in held_out]
            own = found_by(weights, self.hardware.device, pages, PageCache(self.config.cache), shown=True)
            found.update(zip(held_out, own, strict=True))
        return [found[index] for index in sorted(found)]

    def results(self) -> FoldResults:
        fitted = [self._fit(number) for number in range(self.plan.folds)]
        mean = {
            name: torch.stack([own[name] for own in fitted]).mean(0) if tensor.is_floating_point() else tensor.clone()
            for name, tensor in fitted[0].items()
        }
        return FoldResults(self.ranks.from_first(lambda: self._found(fitted)), mean)


def fit_run(
    config: DetectorConfig,
    plan: Plan,
    start: Start,
    hardware: Hardware,
    ranks: Ranks,
    checkpoint: Path | None,
    clock_start: float,
    extras: Extras,
) -> RunState:
    if not plan.folds or (checkpoint and read_checkpoint(checkpoint)["run_state"]["done"]):
        return fit_detector(config, plan, start, hardware, ranks, checkpoint, clock_start, extras)
    if ranks.rank == 0 and not checkpoint:
        say(f"Too few regions validate, so {counted(len(plan.fold_of), 'page')} take turns, in {plan.folds} folds.")
    if not config.train.epochs:
        config = _with_train(config, repeats=config.train.repeats * LONGER_EPOCHS)
    if (weights := start.weights) and (rate := config.train.finetune_lr):
        part = ranks.from_first(lambda: part_of_rate(config, plan, weights, hardware))
        config = _with_train(config, finetune_lr=rate * part, freeze_norm=config.train.freeze_norm or part < 0.5)
    folds = _Folds(config, plan, start, hardware, ranks)
    results = folds.results()
    clock_start = min(clock_start, time.monotonic() - folds.seconds)
    return fit_detector(config, plan, start, hardware, ranks, checkpoint, clock_start, extras, results)
