"""The LightningModule for a GPU. It queues many updates before it asks how they went."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from komatrain.callbacks.state import RunState
from komatrain.configs.schema import DetectorConfig
from komatrain.errors import UserError
from komatrain.models.family import Family
from komatrain.models.hardware import DTYPES, Hardware
from komatrain.trainers.data import TensorBatch
from komatrain.trainers.graphs import Replayed
from komatrain.trainers.module import GRADIENT_NORM, DetectorModule
from komatrain.trainers.optimizers import build_optimizer
from komatrain.trainers.queued_optimizer import QueuedOptimizer

UPDATES_PER_SYNC = 32
OFF_THE_CANVAS = (-1000, -1000, -999, -999)


def can_queue(config: DetectorConfig, hardware: Hardware) -> bool:
    """fp16's loss scaling reads each update's gradients on the host."""
    return hardware.device == "cuda" and hardware.precision != "fp16" and config.train.optimizer in ("Muon", "AdamW")


class Padding:
    """Adds boxes off the canvas, so that a graph meets few shapes. The number of rows only ever doubles."""

    def __init__(self, per_sample: int) -> None:
        self._per_sample = per_sample
        self._filler: Tensor | None = None

    def __call__(self, boxes: Tensor, samples: int) -> Tensor:
        if self._filler is None or len(self._filler) < len(boxes):
            rows = self._per_sample * samples if len(boxes) else 0
            while rows < len(boxes):
                rows *= 2
            self._filler = boxes.new_tensor([(n % samples, *OFF_THE_CANVAS, 0) for n in range(rows)]).view(rows, 6)
        return torch.cat([boxes, self._filler[len(boxes) :]])


class QueuedModule(DetectorModule):
    """With `graphs`, a pass and an update are each one CUDA graph."""

    _optimizer: QueuedOptimizer
    _pass: Callable[..., Tensor] | None
    _update: Callable[..., Tensor]

    def __init__(
        self, family: Family, model: torch.nn.Module, state: RunState, lr: float, precision: str, graphs: bool
    ) -> None:
        super().__init__(family, model, state, lr, precision)
        self.graphs = graphs
        self._pad_boxes, self._pad_unknown = Padding(per_sample=12), Padding(per_sample=2)
        self._unread: list[Tensor] = []

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = build_optimizer(
            self.model, self.optimizer_plan(), self.state.config.weight_decay, self.precision, queued=True
        )
        assert isinstance(optimizer, QueuedOptimizer)
        self._optimizer = optimizer
        return optimizer

    def on_fit_start(self) -> None:
        super().on_fit_start()
        self._statistics = [buffer.view(-1) for buffer in self.model.buffers() if buffer.is_floating_point()]
        self._finite_statistics = torch.cat(self._statistics)
        self._pass = Replayed(self._forward_and_backward) if self.graphs and self.loss.is_static else None
        self._update = Replayed(self._apply_gradients) if self.graphs else self._apply_gradients

    def zero_grad(self, set_to_none: bool = False) -> None:
        """The gradients are views of the optimizer's one tensor, and must stay so."""
        super().zero_grad(set_to_none=False)

    def _forward_and_backward(self, pixels: Tensor, boxes: Tensor, unknown: Tensor) -> Tensor:
        device, mixed = self.device.type, self.precision != "fp32"
        # Autocast's cache would keep its copies of the weights out of the recording.
        with torch.autocast(device, DTYPES[self.precision] if mixed else None, mixed, cache_enabled=False):
            loss = super().training_step(TensorBatch(pixels, boxes, unknown), 0) / self.trainer.accumulate_grad_batches
        with torch.autocast(device, enabled=False):
            gradients = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        torch._foreach_add_([parameter.grad for parameter in self._trained], gradients)  # type: ignore[misc,arg-type]
        return loss.detach() * self.trainer.accumulate_grad_batches

    def training_step(self, batch: TensorBatch, _: int) -> Tensor:
        if self._pass is None:
            return super().training_step(batch, _)
        if batch.problem:
            raise UserError(batch.problem)
        samples = len(batch.pixels)
        return self._pass(
            batch.pixels, self._pad_boxes(batch.boxes, samples), self._pad_unknown(batch.unknown, samples)
        )

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self._pass is None:
            super().backward(loss, *args, **kwargs)

    def _apply_gradients(self, lr_factor: Tensor) -> Tensor:
        outcome = torch.stack([self._optimizer.update(lr_factor, GRADIENT_NORM), self._loss_sum])
        self._loss_sum.zero_()
        # A pass that wasn't finite has spoilt BatchNorm's statistics too.
        now, finite = torch.cat(self._statistics), self._finite_statistics
        finite.copy_(torch.where(now.isfinite(), now, finite))
        torch._foreach_copy_(self._statistics, finite.split([len(own) for own in self._statistics]))
        return outcome

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        self.set_rates(optimizer)
        self._unread.append(self._update(torch.full((), self.state.lr_factor, device=self.device)))
        self.state.updates += 1

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_end(outputs, batch, batch_idx)
        epoch_ends = self.trainer.is_last_batch or self.trainer.should_stop
        if len(self._unread) >= (1 if epoch_ends else UPDATES_PER_SYNC):
            for norm, loss in torch.stack(self._unread).tolist():
                self.record(norm, loss)
            self._unread.clear()
