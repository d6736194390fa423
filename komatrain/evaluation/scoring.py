"""From a candidate's crops of one label to its figures, alone and against the leader."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from komatrain.evaluation.bootstrap import Resampler
from komatrain.evaluation.evidence import too_few
from komatrain.evaluation.figures import UNTAGGED, figure_of, figures_by_style
from komatrain.evaluation.mean_ap import mean_ap, precision_recall
from komatrain.evaluation.operating_point import CAPS, CONFIDENCES, OperatingPoint, Scored, judge_at
from komatrain.evaluation.ready import READY, VERDICTS, Judgement, Truth, stacked
from komatrain.evaluation.report import Card, Chart
from komatrain.evaluation.results import BookResult, Difference, LabelResult
from komatrain.geometry import Array


@dataclass(frozen=True)
class Entrant:
    """One candidate's output for one label, on each of `truth`'s pages."""

    name: str
    truth: Truth
    found: Sequence[Scored]
    point: OperatingPoint | None
    """None if the crops are its own."""
    crops: Sequence[Array]
    missing_pages: int = 0
    tuned_here: bool = False
    too_few_to_tune: bool = False

    @cached_property
    def judged(self) -> Judgement:
        return self.truth.judge(*stacked(self.crops))

    @property
    def emitted(self) -> list[Scored]:
        return [one.above(self.point.confidence) if self.point else one for one in self.found]

    @property
    def over_budget(self) -> bool:
        return self.judged.over_crop_budget or self.judged.over_area_budget

    def cards(self) -> Iterator[Card]:
        truth = self.truth
        for number, page in enumerate(truth.pages):
            own = truth.on_page(number)
            if (failed := self.judged.verdict[own] != READY).any():
                verdicts = [VERDICTS[verdict] for verdict in self.judged.verdict[own][failed]]
                yield Card(self.name, truth.label, page, self.crops[number], truth.boxes[own][failed], verdicts)


def _book_result(judged: Judgement, book: str, seed: int) -> BookResult:
    truth = judged.truth
    pages = np.array([page.book == book for page in truth.pages])
    figure = figure_of(truth, judged.is_ready, pages, seed=seed)
    area = judged.median_area_ratio_of(pages[truth.page])
    return BookResult(figure.ready, figure.regions, area, figure.pages, figure.interval)


def _result(entrant: Entrant, resampler: Resampler) -> LabelResult:
    truth, judged = entrant.truth, entrant.judged
    styles = truth.styles if len(truth.styles) > 1 else {}
    books = {book: _book_result(judged, book, resampler.seed) for book in resampler.books}
    precision, recall = precision_recall(truth, entrant.emitted)
    average_precision = mean_ap(truth, entrant.found)
    return LabelResult(
        ready=judged.balanced_ready,
        ceiling=truth.ceiling,
        regions=len(truth),
        pages=len(truth.pages),
        crops=judged.crops,
        verdicts=judged.counts,
        verdict_shares={name: truth.balanced_mean(judged.verdict == n) for n, name in enumerate(VERDICTS)},
        interval=resampler.interval(judged.is_ready),
        resampled=resampler.unit,
        crops_per_region=judged.crops / len(truth),
        median_area_ratio=judged.median_area_ratio,
        over_budget=entrant.over_budget,
        over_crop_budget=judged.over_crop_budget,
        over_area_budget=judged.over_area_budget,
        crop_budget=truth.spec.crop_budget,
        area_budget=truth.spec.area_budget,
        operating_point=entrant.point,
        tuned_on_these_pages=entrant.tuned_here,
        too_few_to_tune=entrant.too_few_to_tune,
        too_few_regions=too_few(truth),
        missing_pages=entrant.missing_pages,
        books=books,
        styles={style or UNTAGGED: judged.ready_by_style[style] for style in styles},
        style_figures=figures_by_style(truth, judged.is_ready, seed=resampler.seed),
        style_area_ratios={style or UNTAGGED: judged.median_area_ratio_of(own) for style, own in styles.items()},
        map50=average_precision.at_50,
        map50_95=average_precision.at_50_to_95,
        precision=precision,
        recall=recall,
    )


def _difference(entrant: Entrant, leader: Entrant, resampler: Resampler) -> Difference:
    gain = entrant.judged.is_ready.astype(int) - leader.judged.is_ready
    by_book = [mean for mean, _ in resampler.by_book(gain).values()]
    return Difference(
        leader=leader.name,
        difference=entrant.truth.balanced_mean(gain),
        interval=resampler.interval(gain, lowest=-1),
        books_won=sum(mean > 0 for mean in by_book),
        books_lost=sum(mean < 0 for mean in by_book),
        books=len(by_book),
    )


def compare(entrants: Sequence[Entrant], seed: int = 0, contaminated: Collection[str] = ()) -> list[LabelResult]:
    """The leader has the highest ready, styles weighing equally, of those within both budgets.

    One that is named as `contaminated` leads only if all of those are.
    """
    truth = entrants[0].truth
    resampler = Resampler.over([page.book for page in truth.pages], truth.page, seed, truth.styles.values())
    eligible = [entrant for entrant in entrants if not entrant.over_budget]
    leader = max(eligible, key=lambda one: (one.name not in contaminated, one.judged.balanced_ready), default=None)
    results = []
    for entrant in entrants:
        result = replace(_result(entrant, resampler), leader=entrant is leader)
        if leader and entrant is not leader:
            result = replace(result, against_leader=_difference(entrant, leader, resampler))
        results.append(result)
    return results


def _curve(entrant: Entrant, points: Iterable[OperatingPoint]) -> tuple[list[float], list[float | None]]:
    """Ready and the crop area at each point."""
    ready, areas = [], []
    for point in points:
        judged = judge_at(point, entrant.truth, entrant.found)
        ready.append(judged.balanced_ready)
        areas.append(judged.median_area_ratio)
    return ready, areas


def sensitivity_charts(entrants: Sequence[Entrant]) -> list[Chart]:
    """Ready as one part of each operating point moves. Confidences over the crop budget are left off."""
    truth = entrants[0].truth
    by_confidence = Chart(f"{truth.label}: ready against confidence", "confidence", {})
    by_cap = Chart(f"{truth.label}: ready against padding", "cap", {})
    for entrant in entrants:
        point = entrant.point or OperatingPoint(0, truth.spec.policy, truth.spec.cap)
        scores = np.concatenate([one.scores for one in entrant.found])
        levels = [float(level) for level in CONFIDENCES[:-1] if truth.fits_crop_budget(int((scores >= level).sum()))]
        ready, areas = _curve(entrant, (OperatingPoint(level, point.policy, point.cap) for level in levels))
        by_confidence.add(entrant.name, levels, ready, areas)
        ready, areas = _curve(entrant, (OperatingPoint(point.confidence, point.policy, cap) for cap in CAPS))
        by_cap.add(f"{entrant.name} ({point.policy})", CAPS, ready, areas)
    return [by_confidence, by_cap]
