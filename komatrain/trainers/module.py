"""The LightningModule around any family's network and loss."""

import math
from typing import Any

import pytorch_lightning as pl
import torch

from komatrain.callbacks.state import RunState
from komatrain.errors import UserError
from komatrain.models.family import Family, Loss, OptimizerPlan
from komatrain.models.runtimes.pytorch import as_input
from komatrain.trainers.data import TensorBatch
from komatrain.trainers.optimizers import build_optimizer

GRADIENT_NORM = 10.0
MOST_SKIPPED_UPDATES = 20


def batch_loss(model: torch.nn.Module, loss: Loss, batch: TensorBatch, progress: float = 0) -> torch.Tensor:
    if batch.problem:
        raise UserError(batch.problem)
    height, width = batch.pixels.shape[1:3]
    return loss(model(as_input(batch.pixels)), (width, height), batch.boxes, batch.unknown, progress)


class DetectorModule(pl.LightningModule):
    loss: Loss

    def __init__(self, family: Family, model: torch.nn.Module, state: RunState, lr: float, precision: str) -> None:
        super().__init__()
        self.precision = precision
        self.family = family
        self.state = state
        self.lr = lr
        self.model: torch.nn.Module = model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._loss_sum = torch.zeros(())
        self._skipped = 0
        for norm in model.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.momentum = state.config.norm_momentum
                norm.train(not state.config.freeze_norm)

    def on_fit_start(self) -> None:
        self.loss = self.family.loss(self.model, shared=self.trainer.world_size > 1)
        self._loss_sum = self._loss_sum.to(self.device)

    def optimizer_plan(self) -> OptimizerPlan:
        config = self.state.config
        updates = (config.epochs or 0) * self.state.updates_per_epoch
        asked = OptimizerPlan(config.optimizer, self.lr, config.momentum)
        return self.family.plan_optimizer(self.model, asked, updates)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return build_optimizer(self.model, self.optimizer_plan(), self.state.config.weight_decay, self.precision)

    def training_step(self, batch: TensorBatch, _: int) -> torch.Tensor:
        loss = batch_loss(self.model, self.loss, batch, self.state.progress)
        passes = self.trainer.accumulate_grad_batches
        if not self.loss.is_sum:
            self._loss_sum += loss.detach() / passes
            return loss
        self._loss_sum += loss.detach() / len(batch.pixels) / passes
        return loss * self.trainer.world_size * passes  # Lightning averages over both

    def set_rates(self, optimizer: torch.optim.Optimizer) -> None:
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * self.state.lr_factor

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        self.set_rates(optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self._trained, GRADIENT_NORM, foreach=self.device.type != "mps")
        norm_value, loss = torch.stack([norm, self._loss_sum]).tolist()
        self._loss_sum.zero_()
        self.state.updates += 1
        self.state.update_was_finite = math.isfinite(norm_value)
        if not self.state.update_was_finite:
            optimizer.zero_grad()
        self.record(norm_value, loss)

    def record(self, norm: float, loss: float) -> None:
        """How an update went. The gradients are every rank's, so all agree."""
        if math.isfinite(norm):
            self.state.losses.append(loss)
            self._skipped = 0
            return
        self._skipped += 1
        if self._skipped >= MOST_SKIPPED_UPDATES:
            raise UserError(
                f"The loss wasn't finite for {MOST_SKIPPED_UPDATES} updates in a row; none of them was applied. "
                "Lower train.lr, or set trainer.precision=fp32."
            )

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        if self.state.config.minutes and (batch_idx + 1) % self.trainer.accumulate_grad_batches == 0:
            clock = torch.tensor(self.state.read_clock())
            if self.trainer.world_size > 1:
                torch.distributed.broadcast(clock, 0)  # between the hosts, so that none waits for its GPU
            self.state.seconds = float(clock)
            if self.state.progress >= 1:
                self.trainer.should_stop = True
