"""`komatrain evaluate`: a bake-off, with each candidate at its own operating point."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from komatrain.comparison.bakeoff import Bakeoff, PointOptions
from komatrain.evaluation.operating_point import parse_padding
from komatrain.evaluation.results import CandidateResult
from komatrain.files import PathLike, refuse_existing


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
        PointOptions(tune, conf, parse_padding(pad) if pad else None, merge_fragments),
        class_map or {},
    )
    results = bakeoff.results(order, stress, seed)
    if report:
        bakeoff.write_report(Path(report), results)
    return results
