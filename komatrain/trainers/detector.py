"""Put the detector's module, data and callbacks together, and fit."""

import copy
import dataclasses
import errno
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy

from komatrain.callbacks.after_folds import FoldResults
from komatrain.callbacks.checkpoints import Checkpoints, KeepingPrevious
from komatrain.callbacks.state import RunState
from komatrain.configs.schema import DetectorConfig
from komatrain.console import say
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.datasets.training.sampler import DrawOrder
from komatrain.errors import UserError, counted
from komatrain.models.checkpoint import read_checkpoint
from komatrain.models.family import Family, Start
from komatrain.models.hardware import Hardware, verified
from komatrain.parallel import cores
from komatrain.runs.folder import RunFolder
from komatrain.trainers.data import Batches, DetectorData, Draws, Loader, TensorBatch, parts_per_batch
from komatrain.trainers.extras import Extras
from komatrain.trainers.gpu_settings import adapted
from komatrain.trainers.module import DetectorModule, batch_loss
from komatrain.trainers.own_callbacks import own_callbacks
from komatrain.trainers.plan import Plan
from komatrain.trainers.queued_module import QueuedModule, can_queue
from komatrain.trainers.ranks import Ranks, leave_signals_alone

TRIAL_SAMPLES = 8
_PRECISIONS = {"fp32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}


def loss_on(hardware: Hardware, family: Family, model: torch.nn.Module, batch: TensorBatch) -> float:
    model = copy.deepcopy(model).to(hardware.device)
    pixels, boxes, unknown = (tensor.to(hardware.device) for tensor in batch[:3])
    with torch.no_grad(), hardware.autocast():
        return float(
            batch_loss(model, family.loss(model, shared=False), TensorBatch(pixels, boxes, unknown, batch.problem))
        )


def trial_loss(family: Family, model: torch.nn.Module, maker: BatchMaker, draw: Draw) -> Callable[[Hardware], float]:
    """The loss on some hardware of the first few samples, which are all that a CPU has time for."""

    @cache
    def batch() -> TensorBatch:
        return Batches(maker)[dataclasses.replace(draw, pages=draw.pages[:TRIAL_SAMPLES])]

    return lambda hardware: loss_on(hardware, family, model, batch())


@contextmanager
def _explaining_failures(config: DetectorConfig) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(
            words in str(error) for words in ("out of memory", "can't allocate memory")
        ):
            raise
        share = config.train.batch // (config.trainer.ranks * parts_per_batch(config))
        mend = (
            f"Run the same command with trainer.device_batch={share // 2}"
            if share > 1
            else "Lower model.size, or use a smaller network"
        )
        raise UserError(f"Out of memory at {share} samples a device. {mend}.") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise UserError(
            f"The disk that holds {config.out} is full. Free some space, or lower cache.gigabytes, "
            "and run the same command to resume."
        ) from None


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
        yield


def _trainer(
    config: DetectorConfig, hardware: Hardware, ranks: Ranks, callbacks: list[pl.Callback], loggers: Sequence[Any]
) -> pl.Trainer:
    return pl.Trainer(
        accelerator=hardware.device,
        devices=config.trainer.devices,
        num_nodes=config.trainer.num_nodes,
        strategy=DDPStrategy() if ranks.count > 1 else "auto",
        precision=_PRECISIONS[hardware.precision],  # type: ignore[arg-type]
        plugins=[ranks.environment, KeepingPrevious(RunFolder(config.out))],
        callbacks=callbacks,
        logger=list(loggers) or False,
        accumulate_grad_batches=config.train.accumulate * parts_per_batch(config),
        max_epochs=-1,
        benchmark=hardware.device == "cuda",
        default_root_dir=config.out,
        use_distributed_sampler=False,
        enable_progress_bar=any(isinstance(callback, pl.callbacks.ProgressBar) for callback in callbacks),
        enable_model_summary=False,
    )


def _workers(config: DetectorConfig, hardware: Hardware) -> int:
    if config.trainer.workers is not None:
        return config.trainer.workers
    return 0 if hardware.device == "cpu" else min(12, cores() - 1)


def _module(
    config: DetectorConfig, start: Start, model: torch.nn.Module, state: RunState, hardware: Hardware
) -> DetectorModule:
    gentle = config.train.finetune_lr if start.weights else None
    lr = config.train.lr if gentle is None else gentle
    if not can_queue(config, hardware):
        return DetectorModule(start.family, model, state, lr, hardware.precision)
    graphs = config.trainer.cuda_graphs and config.trainer.ranks == 1
    return QueuedModule(start.family, model, state, lr, hardware.precision, graphs)


def fit_detector(
    config: DetectorConfig,
    plan: Plan,
    start: Start,
    hardware: Hardware,
    ranks: Ranks,
    checkpoint: Path | None,
    clock_start: float,
    extras: Extras,
    folds: FoldResults | None = None,
) -> RunState:
    saved = read_checkpoint(checkpoint)["run_state"] if checkpoint else None
    config = adapted(config, plan, hardware, saved)
    order = DrawOrder(plan.train, config.train, plan.generated, config.seed)
    state = RunState(config.train, order.updates, clock_start, plan.few_regions, plan.few_pages)
    if saved and saved["done"]:
        state.restore(saved)
        return state
    on_thread = config.trainer.loader_core and hardware.device == "cpu" and cores() > 1 and not config.trainer.workers
    torch.set_num_threads(cores() - 1 if on_thread else cores())
    torch.manual_seed(config.seed)
    family = start.family
    model = family.build(config.model, start, plan.info.label_specs)
    maker = BatchMaker(plan.train, config, family.input_rules, plan.generated)
    if ranks.count == 1 or ranks.environment.local_rank() == 0:
        maker.cache.make_room(maker.cache.key(page, config.model.size) for page in (*plan.train, *plan.val))
    draws = Draws(config, order, state, ranks.rank)
    with (
        _explaining_failures(config),
        _quiet_lightning(),
        closing(Loader(maker, draws, _workers(config, hardware), on_thread)) as loader,
    ):
        hardware = ranks.from_first(lambda: verified(hardware, trial_loss(family, model, maker, next(iter(draws)))))
        if hardware.device == "cuda":
            loader.for_gpu = True
            torch.set_num_threads(1)  # idle ones spin, on the cores that the workers need
        module = _module(config, start, model, state, hardware)
        own = own_callbacks(config, plan, module, maker.cache, folds, is_first=ranks.rank == 0)
        callbacks = [*own, *extras.callbacks, Checkpoints(RunFolder(config.out), state)]
        if ranks.rank == 0 and not plan.is_a_fold:
            scored = "scored by cross-validation" if plan.folds else f"and {len(plan.val)} to validate"
            pace = f"batch: {config.train.batch}" if hardware.device == "cuda" else f"threads: {cores()}"
            pages = counted(len(plan.train), "page")
            say(f"Training on {ranks.count} x {hardware}, {pace}. {pages}, {scored}.")
        leave_signals_alone(_trainer(config, hardware, ranks, callbacks, extras.loggers)).fit(
            module, datamodule=DetectorData(loader), ckpt_path=checkpoint, weights_only=True
        )
    return state
