"""`--conf` and `--pad`: the user's changes to detectors' stored operating points."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from komatrain.errors import UserError, nearest
from komatrain.evaluation.operating_point import OperatingPoint, parse_padding
from komatrain.labels import Label, Policy

T = TypeVar("T")
PerLabel = float | str | Sequence[float | str] | Mapping[Label, float | str] | None
"""A value for all labels, `LABEL=VALUE`, a list of those, or values by label."""


def _confidence(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise UserError(f"--conf can't be {text!r}. Give a number from 0 to 1, such as 0.3 or text=0.3.")


def _by_label(given: PerLabel, parse: Callable[[str], T]) -> dict[Label | None, T]:
    if isinstance(given, Mapping):
        return {label: parse(str(value)) for label, value in given.items()}
    if given is None:
        return {}
    items = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
    pairs = (str(item).rpartition("=") for item in items)
    return {label.strip() or None: parse(value.strip()) for label, _, value in pairs}


@dataclass(frozen=True)
class Overrides:
    """The key None stands for every label that has no value of its own."""

    confidences: Mapping[Label | None, float]
    paddings: Mapping[Label | None, tuple[Policy, float]]

    @classmethod
    def parse(cls, conf: PerLabel = None, pad: PerLabel = None) -> "Overrides":
        return cls(_by_label(conf, _confidence), _by_label(pad, parse_padding))

    def require_among(self, labels: Sequence[Label]) -> None:
        for option, given in (("--conf", self.confidences), ("--pad", self.paddings)):
            if given and not labels:
                raise UserError(f"{option} is for detectors, and none of the models is one.")
            for label in given:
                if label is not None and label not in labels:
                    raise UserError(
                        f"{option} names {label!r}, which none of the models finds. {nearest(label, labels)}"
                    )

    def applied(self, label: Label, point: OperatingPoint) -> OperatingPoint:
        confidence = self.confidences.get(label, self.confidences.get(None, point.confidence))
        policy, cap = self.paddings.get(label, self.paddings.get(None, (point.policy, point.cap)))
        return replace(point, confidence=confidence, policy=policy, cap=cap)
