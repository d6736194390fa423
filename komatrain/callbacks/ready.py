"""After each epoch: search the operating point on the averaged weights, log ready, and keep the best weights."""

import time
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pytorch_lightning as pl
from msgspec.structs import replace

from komatrain.callbacks.averaging import Averaging
from komatrain.callbacks.state import Row, RunState
from komatrain.callbacks.validation import Validation
from komatrain.errors import UserError, counted
from komatrain.evaluation.figures import UNTAGGED
from komatrain.evaluation.mean_ap import mean_ap
from komatrain.evaluation.operating_point import FEWEST_REGIONS, OperatingPoint, Scored, judge_at, untuned
from komatrain.evaluation.point_choice import PointChoice, Points
from komatrain.evaluation.ready import Judgement, Truth
from komatrain.inference.views import Found
from komatrain.labels import Label, LabelSpec
from komatrain.models.family import Weights
from komatrain.models.info import DetectorInfo
from komatrain.models.weights import as_stored, read_weights, write_weights
from komatrain.runs.folder import RunFolder


def _starting_points(start: DetectorInfo | None, spec: LabelSpec) -> Points:
    if start is None or spec.name not in start.points:
        return Points(untuned(spec), {})
    by_style = {style: own[spec.name] for style, own in start.style_points.items() if spec.name in own}
    return Points(start.points[spec.name], by_style)


class ReadySelection(pl.Callback):
    def __init__(
        self,
        run: RunFolder,
        state: RunState,
        averaging: Averaging,
        info: DetectorInfo,
        validation: Validation,
        start: DetectorInfo | None,
        old_styles: Collection[str],
    ) -> None:
        self.run = run
        self.state = state
        self.averaging = averaging
        self.info = info
        self.validation = validation
        self.old_styles = old_styles
        self.main = info.labels[0]
        self.score_start = bool(start and self.main in start.labels)
        pages = validation.pages
        self.known = {label: [n for n, page in enumerate(pages) if label in page.annotated] for label in info.labels}
        self.starting_points = {label: _starting_points(start, info.spec(label)) for label in info.labels}
        self.choices: dict[Label, PointChoice] = {}
        least = state.config.least_confidence, state.config.least_cap
        for label, points in self.starting_points.items():
            truth = Truth([pages[n] for n in self.known[label]], info.spec(label))
            if label == self.main or len(truth) >= FEWEST_REGIONS:
                self.choices[label] = PointChoice(truth, points, bool(state.few_regions), least)
            else:
                state.caveats.append(
                    f"{label} has {counted(len(truth), 'validation region')}, and it takes {FEWEST_REGIONS} to choose "
                    f"an operating point, so it keeps its starting one: {points.shared}."
                )
        self.truth = self.choices[self.main].truth
        self.points = dict(self.starting_points)
        self.found: list[Found] = []
        self._on_disk = (-1.0, 0.0)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # A killed attempt may have saved better weights than its checkpoint knows of.
        if trainer.is_global_zero and self.run.best.exists():
            with suppress(UserError):
                stored = read_weights(self.run.best).info
                self._on_disk = (stored.ready, stored.mean_share)
        if self.score_start and not self.state.history:
            self._score(trainer)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        state = self.state
        self._score(trainer)
        best = state.best
        stale = bool(best and best["val/ready"] > 0 and 0 < state.config.patience <= state.epochs - best["epoch"])
        if trainer.strategy.broadcast(state.progress >= 1 or stale or self.run.stop_request.exists()):
            trainer.should_stop = True

    def _found_of(self, label: Label) -> list[Scored]:
        return [self.found[n][label] for n in self.known[label]]

    def _judged_at(self, point: OperatingPoint) -> Judgement:
        return judge_at(point, self.truth, self._found_of(self.main))

    def _choose_points(self) -> None:
        before = np.array(self.state.ready_before)
        old = {
            style: float(before[own].mean())
            for style, own in self.truth.styles.items()
            if style in self.old_styles and len(before)
        }
        for label, choice in self.choices.items():
            self.points[label] = choice(self._found_of(label), old if label == self.main else {})

    def _info_with(self, row: Row) -> DetectorInfo:
        style_points: dict[str, dict[Label, OperatingPoint]] = {}
        for label, points in self.points.items():
            for style, point in points.by_style.items():
                style_points.setdefault(style, {})[label] = point
        return replace(
            self.info,
            points={label: points.shared for label, points in self.points.items()},
            style_points=style_points,
            epoch=row["epoch"],
            ready=row["val/ready"],
            mean_share=row["val/mean_share"],
        )

    def _score(self, trainer: pl.Trainer) -> None:
        state = self.state
        started = time.monotonic()
        model = as_stored(self.averaging.model(trainer))
        self.found = self.validation.found(trainer, Weights(model, self.info), trained=state.epochs > 0)
        if not state.epochs:
            state.ready_before = self._judged_at(self.starting_points[self.main].shared).is_ready.tolist()
        self._choose_points()
        judged = self._judged_at(self.points[self.main].shared)
        row: Row = {"epoch": state.epochs, "updates": state.updates, "seconds": 0.0}
        row["train/loss"] = round(float(np.mean(state.losses)), 4) if state.losses else None
        row |= self._figures(judged)
        state.losses.clear()
        state.seconds, state.scoring_seconds = trainer.strategy.broadcast(
            (state.read_clock(), time.monotonic() - started)
        )
        row["seconds"] = round(state.seconds, 1)
        state.history.append(row)
        result = (row["val/ready"], row["val/mean_share"])
        if row is state.best:
            state.ready_kept = judged.is_ready.tolist()
            if trainer.is_global_zero and (state.few_regions or result > self._on_disk):
                write_weights(self.run.best, Weights(model, self._info_with(row)))
                self._on_disk = result

    def _figures(self, judged: Judgement) -> Row:
        truth, point = self.truth, self.points[self.main].shared
        row: Row = {
            "val/ready": judged.balanced_ready,
            "val/mean_share": judged.mean_share,
            "val/ceiling": truth.ceiling,
        }
        row |= {f"val/{verdict}": count / len(truth) for verdict, count in judged.counts.items() if verdict != "ready"}
        row |= {"val/crops_per_region": judged.crops / len(truth), "val/area_ratio": judged.median_area_ratio}
        row |= {"val/confidence": point.confidence, "val/policy": point.policy, "val/cap": point.cap}
        if len(truth.styles) > 1:
            row |= {f"val/ready/{style or UNTAGGED}": ready for style, ready in judged.ready_by_style.items()}
        if self.state.config.log_map:
            scores = mean_ap(truth, self._found_of(self.main))
            row |= {"val/mAP50": scores.at_50, "val/mAP50-95": scores.at_50_to_95}
        return row
