"""Weights & Biases. Whatever goes wrong with it, training goes on."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
from msgspec.structs import replace

from komatrain.callbacks.ready import ReadySelection
from komatrain.configs.schema import DetectorConfig
from komatrain.console import say
from komatrain.inference.detection import as_regions
from komatrain.inference.overlay import draw_regions


class WandbTracking(pl.Callback):
    def __init__(self, config: DetectorConfig, selection: ReadySelection) -> None:
        self.config = config
        self.selection = selection
        self.session: Any = None

    @contextmanager
    def _harmless(self, then: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            say(f"W&B failed ({error}). {then}")

    def _open(self, offline: bool) -> None:
        import wandb

        options, run = self.config.wandb, self.selection.run
        self.session = wandb.init(
            project=options.project,
            entity=options.entity,
            group=options.group,
            name=run.home.path.name,
            id=run.record.id,
            resume=None if offline else "allow",
            dir=run.path,
            config=dataclasses.asdict(self.config),
            mode="offline" if offline else None,
            settings=wandb.Settings(
                silent=True, console="off", init_timeout=20, login_timeout=10, disable_git=True, finish_timeout=30
            ),
        )
        # Offline, W&B restarts its own step at each resume.
        self.session.define_metric("*", step_metric="epoch")

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if not self.config.wandb.offline:
            with self._harmless("Logging offline instead: `wandb sync` can send it later."):
                self._open(offline=False)
        if self.session is None:
            with self._harmless("results.csv still has every figure."):
                self._open(offline=True)
        if self.selection.state.history and not self.selection.state.epochs:
            self.on_train_epoch_end(trainer, pl_module)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if self.session is not None:
            with self._harmless("results.csv still has every figure."):
                images = {"val/pages": self._pictures()} if self.config.wandb.images else {}
                self.session.log(self.selection.state.history[-1] | images)

    def _pictures(self) -> list[Any]:
        import wandb

        selection, pictures = self.selection, []
        for page, found in zip(selection.validation.pages[:4], selection.found, strict=False):
            regions = [
                r for label, own in selection.points.items() for r in as_regions(label, found[label], own.shared, page)
            ]
            pixels = selection.validation.cache.pixels(page, selection.info.size)
            pictures.append(wandb.Image(draw_regions(replace(page, regions=tuple(regions)), pixels), caption=page.name))
        return pictures

    def on_train_end(self, *_: Any) -> None:
        if self.session is not None:
            with self._harmless("results.csv still has every figure."):
                self.session.finish()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
