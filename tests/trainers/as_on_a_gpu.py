"""Named in `trainer.callbacks`, this makes every rank of a CPU's run update as a GPU does."""

import pytorch_lightning as pl

from komatrain.models.yolo.family import Yolo
from komatrain.models.yolo.static_loss import StaticLoss
from komatrain.trainers import detector
from komatrain.trainers.queued_module import QueuedModule


class AsOnAGpu(pl.Callback):
    def __init__(self):
        detector.can_queue = lambda *_: True
        Yolo.loss = lambda _, model, shared: StaticLoss(model, shared)

    def on_train_end(self, trainer, pl_module):
        assert isinstance(pl_module, QueuedModule) and not pl_module.graphs
