"""After each epoch: search the operating point on the averaged weights, log ready, and keep the best weights."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pytorch_lightning as pl
import torch
from msgspec.structs import replace

from komatrain.callbacks.averaging import Averaging
from komatrain.callbacks.state import Row, RunState
from komatrain.console import track
from komatrain.datasets.training.cache import PageCache
from komatrain.errors import UserError, counted
from komatrain.evaluation.mean_ap import mean_ap
from komatrain.evaluation.operating_point import FEWEST_REGIONS, OperatingPoint, judge_at, search, untuned
from komatrain.evaluation.ready import Truth
from komatrain.inference.detection import detect
from komatrain.inference.views import Found
from komatrain.labels import Label
from komatrain.models.family import Weights
from komatrain.models.hardware import inference_hardware
from komatrain.models.info import DetectorInfo
from komatrain.models.runtimes.pytorch import TorchNetwork
from komatrain.models.weights import as_stored, read_weights, write_weights
from komatrain.pages import Page
from komatrain.runs.folder import RunFolder

FEWEST_MAIN_REGIONS = 10
"""Fewer than other labels need: epochs are compared by the main label, each at the point that suits it."""


class ReadySelection(pl.Callback):
    def __init__(
        self,
        run: RunFolder,
        state: RunState,
        averaging: Averaging,
        info: DetectorInfo,
        pages: Sequence[Page],
        cache: PageCache,
        score_start: bool,
        starting_points: Mapping[Label, OperatingPoint],
    ) -> None:
        self.run = run
        self.state = state
        self.averaging = averaging
        self.info = info
        self.pages = pages
        self.cache = cache
        self.score_start = score_start
        self.known = {label: [n for n, page in enumerate(pages) if label in page.annotated] for label in info.labels}
        self.truths = {label: Truth([pages[n] for n in known], info.spec(label)) for label, known in self.known.items()}
        self.kept_points: dict[Label, OperatingPoint] = {}
        for label, truth in self.truths.items():
            needed = FEWEST_MAIN_REGIONS if label == info.labels[0] else FEWEST_REGIONS
            if len(truth) < needed:
                self.kept_points[label] = point = starting_points.get(label) or untuned(truth.spec)
                state.caveats.append(
                    f"{label} has {counted(len(truth), 'validation region')}, and it takes {needed} to choose an "
                    f"operating point, so it keeps its starting one: {point}."
                )
        self.points: dict[Label, OperatingPoint] = {}
        self.found: list[Found] = []
        self._on_disk = (-1.0, 0.0)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # A killed attempt may have saved better weights than its checkpoint knows of.
        if trainer.is_global_zero and self.run.best.exists():
            with suppress(UserError):
                stored = read_weights(self.run.best).info
                self._on_disk = (stored.ready, stored.mean_share)
        if self.score_start and not self.state.history:
            self._score(trainer, pl_module)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        state = self.state
        state.epochs += 1
        self._score(trainer, pl_module)
        best = state.best
        stale = bool(best and best["val/ready"] > 0 and 0 < state.config.patience <= state.epochs - best["epoch"])
        if trainer.strategy.broadcast(state.progress >= 1 or stale or self.run.stop_request.exists()):
            trainer.should_stop = True

    def _detect(self, trainer: pl.Trainer, model: torch.nn.Module, device: str) -> list[Found]:
        """Each rank takes every n-th page, so that each is scored once however they divide."""
        network = TorchNetwork(Weights(model, self.info), inference_hardware(device))
        threads = torch.get_num_threads()
        ranks = trainer.world_size
        pages = self.pages[trainer.global_rank :: ranks]
        found = detect(network, pages, self.cache.pixels)
        own = list(track(found, "validating", len(pages)) if trainer.is_global_zero else found)
        torch.set_num_threads(threads)
        if ranks == 1:
            return own
        shares: list[list[Found]] = [[] for _ in range(ranks)]
        torch.distributed.all_gather_object(shares, own)
        return [shares[n % ranks][n // ranks] for n in range(len(self.pages))]

    def _score(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        state = self.state
        started = time.monotonic()
        model = as_stored(self.averaging.model(trainer))
        self.found = self._detect(trainer, model, module.device.type)
        row: Row = {"epoch": state.epochs, "updates": state.updates, "seconds": 0.0}
        row["train/loss"] = round(float(np.mean(state.losses)), 4) if state.losses else None
        row |= self.measure(self.found)
        state.losses.clear()
        state.seconds, state.scoring_seconds = trainer.strategy.broadcast(
            (state.read_clock(), time.monotonic() - started)
        )
        row["seconds"] = round(state.seconds, 1)
        state.history.append(row)
        result = (row["val/ready"], row["val/mean_share"])
        if trainer.is_global_zero and result > self._on_disk:
            info = replace(self.info, points=self.points, epoch=state.epochs, ready=result[0], mean_share=result[1])
            write_weights(self.run.best, Weights(model, info))
            self._on_disk = result

    def measure(self, found: Sequence[Found]) -> Row:
        by_label = {label: [found[n][label] for n in known] for label, known in self.known.items()}
        least = self.state.config.least_confidence, self.state.config.least_cap
        self.points = {
            label: self.kept_points.get(label) or search(truth, by_label[label], *least)
            for label, truth in self.truths.items()
        }
        main = self.info.labels[0]
        truth, point = self.truths[main], self.points[main]
        judged = judge_at(point, truth, by_label[main])
        row: Row = {
            "val/ready": judged.balanced_ready,
            "val/mean_share": judged.mean_share,
            "val/ceiling": truth.ceiling,
        }
        row |= {f"val/{verdict}": count / len(truth) for verdict, count in judged.counts.items() if verdict != "ready"}
        row |= {"val/crops_per_region": judged.crops / len(truth), "val/area_ratio": judged.median_area_ratio}
        row |= {"val/confidence": point.confidence, "val/policy": point.policy, "val/cap": point.cap}
        if len(truth.styles) > 1:
            row |= {f"val/ready/{style or 'untagged'}": ready for style, ready in judged.ready_by_style.items()}
        if self.state.config.log_map:
            scores = mean_ap(truth, by_label[main])
            row |= {"val/mAP50": scores.at_50, "val/mAP50-95": scores.at_50_to_95}
        return row
