"""Each row of `results.csv`, handed to Lightning's loggers and to callbacks that monitor a metric."""

import pytorch_lightning as pl
import torch

from komatrain.callbacks.state import RunState
from komatrain.configs.loading import Settings


class LogResults(pl.Callback):
    def __init__(self, state: RunState, settings: Settings) -> None:
        self.state = state
        self.settings = settings

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        for logger in trainer.loggers:
            logger.log_hyperparams(self.settings)
        if self.state.history and not self.state.epochs:  # the starting weights' row
            self.on_train_epoch_end(trainer, pl_module)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        numbers = {key: value for key, value in self.state.history[-1].items() if isinstance(value, int | float)}
        trainer.callback_metrics.update({key: torch.tensor(float(value)) for key, value in numbers.items()})
        for logger in trainer.loggers:
            logger.log_metrics(numbers, step=self.state.updates)
            logger.save()
