"""Put the detector's module, data and callbacks together, and fit."""

import copy
import errno
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy

from komatrain.callbacks.averaging import Averaging
from komatrain.callbacks.checkpoints import Checkpoints, KeepingPrevious
from komatrain.callbacks.progress import ShowProgress
from komatrain.callbacks.ready import ReadySelection
from komatrain.callbacks.state import RunState
from komatrain.callbacks.tracking import WandbTracking
from komatrain.configs.schema import DetectorConfig
from komatrain.console import say
from komatrain.datasets.training.batches import TASK_LABELS, BatchMaker
from komatrain.datasets.training.sampler import DrawOrder
from komatrain.errors import UserError, counted
from komatrain.models.hardware import Hardware, verified
from komatrain.models.yolo.loss import DetectionLoss
from komatrain.models.yolo.network import build_model
from komatrain.models.yolo.upstream import DetectionModel
from komatrain.models.yolo.weights import Weights
from komatrain.parallel import cores
from komatrain.runs.folder import RunFolder
from komatrain.trainers.data import Batches, DetectorData, Draws, TensorBatch, parts_per_batch
from komatrain.trainers.module import DetectorModule, batch_loss
from komatrain.trainers.plan import Plan
from komatrain.trainers.ranks import Ranks

_PRECISIONS = {"fp32": "32-true", "bf16": "bf16-mixed", "fp16": "16-mixed"}


def loss_on(hardware: Hardware, model: DetectionModel, batch: TensorBatch) -> float:
    model = copy.deepcopy(model).to(hardware.device)
    pixels, boxes, unknown = (tensor.to(hardware.device) for tensor in batch[:3])
    with torch.no_grad(), hardware.autocast():
        return float(batch_loss(model, DetectionLoss(model), TensorBatch(pixels, boxes, unknown, batch.problem)))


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


def fit_detector(
    config: DetectorConfig,
    plan: Plan,
    start: Weights | None,
    hardware: Hardware,
    ranks: Ranks,
    checkpoint: Path | None,
    clock_start: float,
) -> RunState:
    run, first = RunFolder(config.out), ranks.rank == 0
    order = DrawOrder(plan.train, config.train, plan.generated, config.seed)
    state = RunState(config.train, order.updates, clock_start)
    if checkpoint and (saved := torch.load(checkpoint, "cpu", weights_only=True, mmap=True)["run_state"])["done"]:
        state.restore(saved)
        return state
    torch.set_num_threads(cores())
    torch.manual_seed(config.seed)
    model = build_model(config.model.weights, start, TASK_LABELS[config.task], config.model.first_reach)
    maker = BatchMaker(plan.train, config)
    if ranks.count == 1 or ranks.environment.local_rank() == 0:
        maker.cache.make_room(maker.cache.key(page, config.model.size) for page in (*plan.train, *plan.val))
    batches, draws = Batches(maker), Draws(config, order, state, ranks.rank)
    with _explaining_failures(config), _quiet_lightning():
        hardware = ranks.from_first(
            lambda: verified(hardware, lambda one: loss_on(one, model, batches[next(iter(draws))]))
        )
        lr = config.train.finetune_lr if start and config.train.finetune_lr is not None else config.train.lr
        module, averaging = DetectorModule(model, state, lr, hardware.precision), Averaging(model, state)
        selection = ReadySelection(run, state, averaging, plan.info, plan.val, maker.cache, plan.continues)
        callbacks: list[pl.Callback] = [averaging, selection, Checkpoints(run, state)]
        if first:
            say(
                f"Training on {ranks.count} x {hardware}, threads: {cores()}. {counted(len(plan.train), 'page')}, "
                f"and {len(plan.val)} to validate."
            )
            callbacks += [ShowProgress(state), *([WandbTracking(config, selection)] if config.wandb.project else [])]
        trainer = pl.Trainer(
            accelerator=hardware.device,
            devices=config.trainer.devices,
            num_nodes=config.trainer.num_nodes,
            strategy=DDPStrategy() if ranks.count > 1 else "auto",
            precision=_PRECISIONS[hardware.precision],  # type: ignore[arg-type]
            plugins=[ranks.environment, KeepingPrevious(run)],
            callbacks=callbacks,
            accumulate_grad_batches=config.train.accumulate * draws.parts,
            max_epochs=-1,
            benchmark=hardware.device == "cuda",
            default_root_dir=run.path,
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        on_cpu = hardware.device == "cpu"
        workers = (0 if on_cpu else min(12, cores() - 1)) if config.trainer.workers is None else config.trainer.workers
        trainer.fit(
            module,
            datamodule=DetectorData(batches, draws, workers, hardware.device == "cuda"),
            ckpt_path=checkpoint,
            weights_only=True,
        )
    return state
