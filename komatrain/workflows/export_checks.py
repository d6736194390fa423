"""The pages that an export is checked on, and how much of their ready it may lose."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from komatrain.comparison.entrants import people_labelled
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import UserError
from komatrain.evaluation.ready import Truth
from komatrain.labels import LabelSpec
from komatrain.pages import Page
from komatrain.workflows.generate import generate

GENERATED_BOOKS, GENERATED_PAGES = 4, 3
REGIONS_FORGIVEN = 3
SHARE_FORGIVEN = 0.05


def survives(reference_ready: int, ready: int, precision: str) -> bool:
    """Rounding can tip a few regions over. They are forgiven only if they are a small part of the ready ones."""
    forgiven = min(REGIONS_FORGIVEN, SHARE_FORGIVEN * reference_ready)
    return reference_ready - ready <= max(forgiven, (0.01 if precision == "int8" else 0.005) * reference_ready)


def truths_for(
    specs: Sequence[LabelSpec], own: Sequence[Corpus | None], given: Corpus | None, scratch: Path
) -> list[Truth]:
    """For each detector's main label: the validation pages of `given`, else its own, else generated ones."""

    @cache
    def generated() -> Sequence[Page]:
        return generate(scratch, books=GENERATED_BOOKS, pages=GENERATED_PAGES, height=1170).pages

    def truth_in(corpus: Corpus | None, spec: LabelSpec) -> Truth:
        return Truth.where_annotated(people_labelled(corpus, "val") if corpus else [], spec)

    if given and not any(len(truth_in(given, spec)) for spec in specs):
        labels = " or ".join(spec.name for spec in specs)
        raise UserError(f"{given.folder} has no validation {labels} to check the export on. Give another --data.")
    truths = [
        truth_in(given, spec) or truth_in(corpus, spec) or Truth.where_annotated(generated(), spec)
        for spec, corpus in zip(specs, own, strict=True)
    ]
    for truth in truths:
        if not len(truth):
            raise UserError(f"There are no pages with {truth.label} to check the export on. Give some with --data.")
    return truths
