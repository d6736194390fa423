"""What an export may say of how its model was made. Titles and the names of files and runs stay in the run."""

from typing import Protocol, TypeVar

from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Source
from komatrain.runs.lineage import GENERATED, Lineage, Stage
from komatrain.runs.shipping import needs_credit


class _Info(Protocol):
    @property
    def lineage(self) -> Lineage: ...


Info = TypeVar("Info", bound=_Info)


def _public_source(source: Source, number: int) -> Source:
    """Built from what may be told, so that a field that `Source` gains is private until it is listed here."""
    named_by_komatrain = {GENERATED.format: GENERATED.name, "weights": source.name}
    return Source(
        name=named_by_komatrain.get(source.format, f"source {number}"),
        format=source.format,
        licence=source.licence,
        credit=source.credit if needs_credit(source) else None,
        text_boxes=source.text_boxes,
    )


def public_lineage(lineage: Lineage) -> Lineage:
    """Licences, the credits that they ask for, and digests. Stages and sources are numbered, in the run's order."""
    stages = []
    for number, stage in enumerate(lineage.stages, 1):
        sources = tuple(_public_source(source, n) for n, source in enumerate(stage.sources, 1))
        stages.append(Stage(f"stage {number}", sources, stage.corpus_fingerprints))
    return Lineage(tuple(stages), lineage.pages)


def for_publishing(info: Info) -> Info:
    """A `DetectorInfo` or a `RankerInfo` that can go into a file for others."""
    return replace(info, lineage=public_lineage(info.lineage))  # type: ignore[type-var]


def uncredited(lineage: Lineage) -> list[str]:
    """The sources whose licences ask for a credit that isn't recorded, so that an export can't carry it."""
    sources = (source for stage in lineage.stages for source in stage.sources if source.format != "weights")
    return list(dict.fromkeys(source.name for source in sources if needs_credit(source) and not source.credit))
