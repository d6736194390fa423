"""Counting epochs, and ending the fit."""

import pytorch_lightning as pl

from komatrain.callbacks.state import RunState


class CountEpochs(pl.Callback):
    """It comes before the callbacks that record an epoch."""

    def __init__(self, state: RunState) -> None:
        self.state = state

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.state.epochs += 1
        if self.state.progress >= 1:
            trainer.should_stop = True
