"""komatrain's own callbacks for a fit, in the order in which they must run."""

import pytorch_lightning as pl
import torch

from komatrain.callbacks.after_folds import FoldResults, StartFromFolds
from komatrain.callbacks.averaging import Averaging
from komatrain.callbacks.epochs import CountEpochs
from komatrain.callbacks.free_cores import KeepToFreeCores
from komatrain.callbacks.metrics import LogResults
from komatrain.callbacks.progress import ShowProgress
from komatrain.callbacks.ready import ReadySelection
from komatrain.callbacks.tracking import WandbTracking
from komatrain.callbacks.validation import Validation
from komatrain.configs.loading import settings_of
from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.training.cache import PageCache
from komatrain.runs.folder import RunFolder
from komatrain.trainers.module import DetectorModule
from komatrain.trainers.plan import Plan


def own_callbacks(
    config: DetectorConfig,
    plan: Plan,
    module: DetectorModule,
    cache: PageCache,
    folds: FoldResults | None,
    is_first: bool,
) -> list[pl.Callback]:
    run, state = RunFolder(config.out), module.state
    averaging = Averaging(module.model, state)
    callbacks: list[pl.Callback] = [averaging, CountEpochs(state)]
    if config.train.minutes and torch.get_num_threads() > 1:
        callbacks.append(KeepToFreeCores(torch.get_num_threads()))
    if plan.is_a_fold:
        return [*callbacks, ShowProgress(state, f"fold {run.path.name}")] if is_first else callbacks
    validation = Validation(plan.val, cache, folds.held_out if folds else ())
    selection = ReadySelection(run, state, averaging, plan.info, validation, plan.start, plan.old_styles)
    callbacks += [selection, LogResults(state, settings_of(config))]
    if folds:
        callbacks.append(StartFromFolds(state, averaging, folds))
    if is_first:
        callbacks.append(ShowProgress(state))
    if is_first and config.wandb.project:
        callbacks.append(WandbTracking(config, selection))
    return callbacks
