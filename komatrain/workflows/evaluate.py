"""`komatrain evaluate`: a bake-off, with each candidate at its own operating point."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from komatrain.comparison.bakeoff import Bakeoff, PointOptions
from komatrain.errors import UserError, require_choice
from komatrain.evaluation.results import CandidateResult
from komatrain.files import PathLike, refuse_existing
from komatrain.geometry import POLICIES
from komatrain.labels import Policy


def _padding(text: str) -> tuple[Policy, float]:
    policy, _, cap = text.partition(":")
    require_choice("The policy in --pad POLICY:CAP", policy, POLICIES)
    try:
        if 0 <= float(cap) < math.inf:
            return msgspec.convert(policy, Policy), float(cap)
    except ValueError:
        pass
    raise UserError(f"--pad {text} needs a cap of 0 or more after the colon, such as {policy}:0.3.")


def evaluate(
    candidates: PathLike | Sequence[PathLike],
    data: PathLike,
    *,
    split: str = "val",
    order: PathLike | None = None,
    tune: bool = False,
    conf: float | None = None,
    pad: str | None = None,
    merge_fragments: bool = False,
    stress: bool = False,
    class_map: Mapping[str, str] | None = None,
    report: PathLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> list[CandidateResult]:
    """Score models and prediction files on one split of a corpus. The results are in the order given."""
    if report:
        refuse_existing(Path(report), overwrite)
    bakeoff = Bakeoff(
        candidates,
        data,
        split,
        PointOptions(tune, conf, _padding(pad) if pad else None, merge_fragments),
        class_map or {},
    )
    results = bakeoff.results(order, stress, seed)
    if report:
        bakeoff.write_report(Path(report), results)
    return results
