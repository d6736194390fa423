"""The operating points of a model in training: one that its styles share, and one for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from komatrain.evaluation.operating_point import OperatingPoint, Scored, judge_at, search
from komatrain.evaluation.ready import Truth

MOST_COST_TO_AN_OLD_STYLE = 0.01


@dataclass(frozen=True)
class Points:
    shared: OperatingPoint
    by_style: dict[str, OperatingPoint]


class PointChoice:
    """For one label."""

    def __init__(self, truth: Truth, start: Points, little_evidence: bool, least: tuple[float, float]) -> None:
        """`least` is the lowest confidence and the smallest cap."""
        self.truth = truth
        self.start = start
        self.little_evidence = little_evidence
        self.least = least
        self._styles = {
            style: Truth(list(compress(truth.pages, truth.pages_of(style))), truth.spec) for style in truth.styles
        }

    def _of_style(
        self, style: str, found: Sequence[Scored], prior: OperatingPoint, before: float = 0
    ) -> tuple[OperatingPoint, float]:
        """Its own point, and its ready there. It keeps the ready that it had `before`, if any setting does."""
        truth, own = self._styles[style], list(compress(found, self.truth.pages_of(style)))
        floors = [{style: before - MOST_COST_TO_AN_OLD_STYLE}, {style: 0.0}]
        point = search(truth, own, *self.least, prior=self.start.by_style.get(style, prior), floors=floors)
        return point, judge_at(point, truth, own).ready

    def __call__(self, found: Sequence[Scored], old_styles: Mapping[str, float]) -> Points:
        """`old_styles` has the ready that each had before training."""
        prior = self.start.shared if self.little_evidence else None
        if len(self._styles) == 1:
            shared = search(self.truth, found, *self.least, prior=prior)
            return Points(shared, {style: shared for style in self._styles if style})
        own = {style: self._of_style(style, found, self.start.shared, before) for style, before in old_styles.items()}
        # If the new weights can't give an old style what it had, sharing at least costs it little more.
        readies = [old_styles, {style: own[style][1] for style in old_styles}] if old_styles else []
        floors = [{style: ready - MOST_COST_TO_AN_OLD_STYLE for style, ready in one.items()} for one in readies]
        shared = search(self.truth, found, *self.least, prior=prior, floors=floors)
        own |= {style: self._of_style(style, found, shared) for style in self._styles if style not in own}
        return Points(shared, {style: point for style, (point, _) in own.items() if style})
