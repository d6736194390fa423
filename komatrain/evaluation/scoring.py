"""From a candidate's crops of one label to its figures, alone and against the leader."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from komatrain.evaluation.bootstrap import Resampler
from komatrain.evaluation.mean_ap import mean_ap, precision_recall
from komatrain.evaluation.operating_point import CAPS, CONFIDENCES, OperatingPoint, Scored, judge_at
from komatrain.evaluation.ready import VERDICTS, Judgement, Truth, stacked
from komatrain.evaluation.report import Card, Chart
from komatrain.evaluation.results import BookResult, Difference, LabelResult
from komatrain.geometry import Array, as_box


@dataclass(frozen=True)
class Entrant:
    """One candidate's output for one label, on each of `truth`'s pages."""

    name: str
    truth: Truth
    found: Sequence[Scored]
    point: OperatingPoint | None
    crops: Sequence[Array]
    tuned_here: bool
    missing_pages: int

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
        truth, failed = self.truth, np.flatnonzero(~self.judged.is_ready)
        for page in np.unique(truth.page[failed]):
            failures = [
                (VERDICTS[self.judged.verdict[n]], as_box(truth.boxes[n], 1))
                for n in failed[truth.page[failed] == page]
            ]
            yield Card(
                self.name, truth.label, truth.pages[page], [as_box(crop, 1) for crop in self.crops[page]], failures
            )


def _result(entrant: Entrant, resampler: Resampler) -> LabelResult:
    truth, judged = entrant.truth, entrant.judged
    precision, recall = precision_recall(truth, entrant.emitted)
    average_precision = mean_ap(truth, entrant.found)
    return LabelResult(
        ready=judged.ready,
        ceiling=truth.ceiling,
        regions=len(truth),
        crops=judged.crops,
        verdicts=judged.counts,
        interval=resampler.interval(judged.is_ready),
        resampled=resampler.unit,
        crops_per_region=judged.crops / len(truth),
        median_area_ratio=judged.median_area_ratio,
        over_budget=entrant.over_budget,
        operating_point=entrant.point,
        tuned_on_these_pages=entrant.tuned_here,
        missing_pages=entrant.missing_pages,
        books={book: BookResult(*own) for book, own in resampler.by_book(judged.is_ready).items()},
        styles={style or "untagged": ready for style, ready in judged.ready_by_style.items() if len(truth.styles) > 1},
        map50=average_precision.at_50,
        map50_95=average_precision.at_50_to_95,
        precision=precision,
        recall=recall,
    )


def compare(entrants: Sequence[Entrant], seed: int = 0) -> list[LabelResult]:
    """The leader has the highest ready, styles weighing equally, of those within the crop budget."""
    truth = entrants[0].truth
    resampler = Resampler.over([page.book for page in truth.pages], truth.page, seed)
    eligible = [entrant for entrant in entrants if not entrant.over_budget]
    leader = max(eligible, key=lambda entrant: entrant.judged.balanced_ready, default=None)
    results = []
    for entrant in entrants:
        result = replace(_result(entrant, resampler), leader=entrant is leader)
        if leader and entrant is not leader:
            gain = entrant.judged.is_ready.astype(int) - leader.judged.is_ready
            books = np.array([mean for mean, _ in resampler.by_book(gain).values()])
            won, lost = int((books > 0).sum()), int((books < 0).sum())
            difference = Difference(
                leader.name, float(gain.mean()), resampler.interval(gain, lowest=-1), won, lost, len(books)
            )
            result = replace(result, against_leader=difference)
        results.append(result)
    return results


def sensitivity_charts(entrants: Sequence[Entrant]) -> list[Chart]:
    """Ready as one part of each operating point moves. Confidences over the crop budget are left off."""
    by_confidence, by_cap = {}, {}
    for entrant in entrants:
        truth, found = entrant.truth, entrant.found
        point = entrant.point or OperatingPoint(0, "contact", 0.3)
        scores = np.concatenate([one.scores for one in found])
        levels = [float(level) for level in CONFIDENCES[:-1] if truth.fits_crop_budget(int((scores >= level).sum()))]
        by_confidence[entrant.name] = (
            levels,
            [judge_at(OperatingPoint(c, point.policy, point.cap), truth, found).ready for c in levels],
        )
        ready = [judge_at(OperatingPoint(point.confidence, point.policy, cap), truth, found).ready for cap in CAPS]
        by_cap[f"{entrant.name} ({point.policy})"] = CAPS, ready
    label = entrants[0].truth.label
    return [
        Chart(f"{label}: ready against confidence", "confidence", by_confidence),
        Chart(f"{label}: ready against padding", "cap", by_cap),
    ]
