"""What a detector run trains and validates on, worked out and checked before any work starts."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.corpus.corpus import Corpus, identity
from komatrain.errors import UserError
from komatrain.evaluation.evidence import effective_regions, too_few
from komatrain.evaluation.ready import Truth
from komatrain.labels import BUILT_IN, Label, LabelSpec
from komatrain.models.family import Start
from komatrain.models.info import FORMAT_VERSION, DetectorInfo
from komatrain.pages import Page
from komatrain.runs.folder import RunFolder
from komatrain.trainers.folds import dealt, scorable_pages, suits_cross_validation
from komatrain.trainers.inputs import require_images, starting_run
from komatrain.trainers.replay import as_first_seen, old_corpus, with_replay

STAND_IN_SHARE = 0.4
"""How much of training is generated pages, when they stand in for an old corpus that is gone."""
STARTER_SHARE = 0.15
"""The same for weights that descend from a starter. It keeps their other styles, and their sound effects."""


@dataclass(frozen=True)
class Plan:
    train: Sequence[Page]
    val: Sequence[Page]
    generated: float
    info: DetectorInfo
    continues: bool
    """The starting weights already find the main label, so they are scored as epoch 0."""
    caveats: tuple[str, ...]
    corpus: Corpus
    """All that the run saw, replayed pages included, for the run folder to keep."""
    replays: bool
    """The starting weights' own corpus was there to be mixed in."""
    start: DetectorInfo | None = None
    old_styles: frozenset[str] = frozenset()
    """Those of the validation pages that the starting weights were made for."""
    fold_of: Sequence[int] = ()
    """If the run cross-validates, `val` begins with pages that also train, and this is the fold that holds each out."""

    @property
    def folds(self) -> int:
        return len(set(self.fold_of))

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.val, self.info.spec(self.info.labels[0]))

    @property
    def is_a_fold(self) -> bool:
        return not self.val

    @property
    def few_pages(self) -> int | None:
        return len(self.train) if self.folds or self.is_a_fold else None

    @property
    def few_regions(self) -> float | None:
        """See `RunState`. Cross-validation scores the folds, so it can't tell epochs apart on any number of them."""
        return effective_regions(self.truth) if self.folds or too_few(self.truth) else None


def _spec(config: DetectorConfig, corpus: Corpus, start: DetectorInfo | None, label: Label) -> LabelSpec:
    """An own label keeps the tolerances of the starting weights, unless the recipe sets others."""
    given = {name: value for name, value in asdict(config.ready).items() if value is not None}
    if label in BUILT_IN:
        return replace(BUILT_IN[label], area_budget=given.get("area_budget", BUILT_IN[label].area_budget))
    return replace(start.spec(label) if start and label in start.labels else corpus.spec(label), **given)


def _seen(config: DetectorConfig, given: Corpus, continues: bool, resumed: RunFolder | None) -> tuple[Corpus, bool]:
    """The corpus with the pages that are replayed, and whether the starting weights' own corpus was found."""
    if not (continues and config.train.replay):
        return given, False
    weights = config.model.weights
    if resumed is None:
        old = old_corpus(weights)
        return (with_replay(given, old), True) if old else (given, False)
    corpus = as_first_seen(resumed, given, weights)
    replays = resumed.record.replays
    if replays is None:  # format version 1
        replays = corpus is not given or starting_run(weights) is not None
    return corpus, replays


def _generated_share(config: DetectorConfig, starting: Start, continues: bool, replays: bool) -> float:
    if not BUILT_IN.keys() & config.labels:
        return 0  # generated pages are unknown for every one of these labels
    shares = [config.train.generated]
    if continues and config.train.replay:
        formats = _formats(starting)
        if "generated" in formats:
            shares.append(STARTER_SHARE)
        if not replays and formats - {"generated"}:
            shares.append(STAND_IN_SHARE)
    return max(shares)


def _formats(starting: Start) -> set[str]:
    return {source.format for stage in starting.lineage.stages for source in stage.sources}


def _old_val(corpus: Corpus, given: Corpus) -> list[Page]:
    return corpus.split("val")[len(given.split("val")) :]


def _cross_validates(config: DetectorConfig, given: Corpus, starting: Start, resumed: RunFolder | None) -> bool:
    """Not from weights that don't find the label yet: a short fit of those says nothing of a long one."""
    if resumed:
        return resumed.record.folds > 0
    main, start = config.labels[0], starting.info
    if config.train.folds < 2 or not start or main not in start.labels:
        return False
    return suits_cross_validation(given, start.spec(main), set(start.lineage.pages))


def _caveats(plan: Plan, given: Corpus, starting: Start) -> Iterator[str]:
    if warning := too_few(plan.truth):
        yield warning
    if plan.corpus is not given and not any(
        page.labelled(plan.info.labels[0]) for page in _old_val(plan.corpus, given)
    ):
        yield "No validation page of the old style is left, so forgetting wasn't measured."
    if plan.continues and not plan.replays and _formats(starting) - {"generated"}:
        yield "The starting weights' own pages aren't in this run, so forgetting wasn't measured."
    books_in_folds = set(zip((page.book for page in plan.val), plan.fold_of, strict=False))
    parts_a_book = len(books_in_folds) > len({book for book, _ in books_in_folds})
    if parts_a_book or (not plan.folds and given.splits_inside_a_book("val")):
        yield "Validation pages come from a book that also trained: expect less on other books."
    if seen := len(set(starting.lineage.pages) & {identity(page) for page in plan.val}):
        yield f"The starting weights trained on {seen} of the validation pages, so the figure flatters them."


def make_plan(config: DetectorConfig, given: Corpus, starting: Start, resumed: RunFolder | None = None) -> Plan:
    """For a run that is `resumed`, the pages and the generated share are those that it began with."""
    labels = config.labels
    main = labels[0]
    start = starting.info
    _require_known(given, main)
    cross_validates = _cross_validates(config, given, starting, resumed)
    if not cross_validates:
        _require_regions(given, main)
    require_images([page for page in given.split("train", "val") if main in page.annotated], given.folder)
    continues = bool(start and main in start.labels)
    corpus, replays = _seen(config, given, continues, resumed)
    generated = resumed.record.generated_share if resumed else None
    if generated is None:
        generated = _generated_share(config, starting, continues, replays)
    train, val = ([page for page in corpus.split(split) if main in page.annotated] for split in ("train", "val"))
    old_val = [page for page in _old_val(corpus, given) if main in page.annotated]
    old_styles = {page.style or "" for page in old_val} | set(start.style_points if start else ())
    fold_of: list[int] = []
    if cross_validates:
        own = dataclasses.replace(corpus, pages=corpus.pages[: len(given.pages)])
        train += [page for page in own.split("val") if main in page.annotated]
        scored = scorable_pages(own, main, set(starting.lineage.pages))
        val, fold_of = [*scored, *old_val], dealt(scored, main, config.train.folds)
    taught = {label for page in train for label in page.annotated if page.labelled(label)}
    taught.update(start.labels if start else ())
    for label in labels:
        if label not in taught and label not in BUILT_IN:
            raise UserError(f"No training page of {given.folder} that is labelled for {main} has a {label} region.")
    directions = {page.direction for page in train}
    info = DetectorInfo(
        format_version=FORMAT_VERSION,
        classes=tuple(label if label in taught else None for label in labels),
        size=config.model.size,
        iou=config.model.iou,
        lineage=starting.lineage.then(Path(config.out).resolve().name, corpus, train, val, generated > 0),
        direction=directions.pop() if len(directions) == 1 else None,
        tuned_on=tuple(identity(page) for page in val),
        label_specs=tuple(_spec(config, given, start, label) for label in labels),
        family=starting.family.name,
        # Only generated pages teach it which lettering to leave to a coarser look.
        any_size=config.model.any_size and main in BUILT_IN and (generated > 0 or bool(start and start.any_size)),
    )
    plan = Plan(train, val, generated, info, continues, (), corpus, replays, start, frozenset(old_styles), fold_of)
    return dataclasses.replace(plan, caveats=tuple(_caveats(plan, given, starting)))


def _require_known(corpus: Corpus, label: Label) -> None:
    if label not in (*BUILT_IN, *corpus.labels):
        raise UserError(
            f"{corpus.folder} has no label {label!r}, only {', '.join(corpus.labels)}. "
            f"Keep that class with `prepare --label {label}`."
        )


def _require_regions(corpus: Corpus, label: Label) -> None:
    for split, name, mend in (
        ("train", "training", "Add pages that label it"),
        ("val", "validation", "Choose pages that have some with `prepare --val`"),
    ):
        if not any(label in page.annotated and page.labelled(label) for page in corpus.split(split)):
            raise UserError(f"The {name} split of {corpus.folder} has no {label} region. {mend}.")
