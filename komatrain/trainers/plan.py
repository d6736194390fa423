"""What a detector run trains and validates on, worked out and checked before any work starts."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from msgspec.structs import replace

from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.corpus.corpus import Corpus, identity
from komatrain.datasets.io.images import address_of, load_page
from komatrain.errors import UserError
from komatrain.labels import BUILT_IN, Label, LabelSpec
from komatrain.models.family import Start
from komatrain.models.info import FORMAT_VERSION, DetectorInfo
from komatrain.pages import Page
from komatrain.trainers.replay import old_corpus, with_replay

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


def check_images(pages: Sequence[Page]) -> None:
    """Preparing decoded every image, so only those whose size has changed since need decoding again."""
    for page in pages:
        address = address_of(page)
        try:
            unchanged = page.content is not None and page.content.file_size == address.file_size()
        except OSError:
            unchanged = False
        if not unchanged:
            load_page(page, 1 / 8)


def _spec(config: DetectorConfig, corpus: Corpus, start: DetectorInfo | None, label: Label) -> LabelSpec:
    """An own label keeps the tolerances of the starting weights, unless the recipe sets others."""
    given = {name: value for name, value in asdict(config.ready).items() if value is not None}
    if label in BUILT_IN:
        return replace(BUILT_IN[label], area_budget=given.get("area_budget", BUILT_IN[label].area_budget))
    return replace(start.spec(label) if start and label in start.labels else corpus.spec(label), **given)


def make_plan(config: DetectorConfig, given: Corpus, starting: Start) -> Plan:
    labels = config.labels
    start = starting.info
    main, corpus, generated, caveats = labels[0], given, config.train.generated, []
    _require_labels(given, main)
    continues = bool(start and main in start.labels)
    formats = {source.format for stage in starting.lineage.stages for source in stage.sources}
    if continues and config.train.replay and "generated" in formats:
        generated = max(generated, STARTER_SHARE)
    if continues and config.train.replay and (old := old_corpus(config.model.weights)):
        corpus = with_replay(given, old)
        old_val = corpus.split("val")[len(given.split("val")) :]
        if corpus is not given and not any(page.labelled(main) for page in old_val):
            caveats.append("No validation page of the old style is left, so forgetting wasn't measured.")
    elif continues and formats - {"generated"}:
        generated = max(generated, STAND_IN_SHARE * config.train.replay)
        caveats.append("The starting weights' own pages aren't in this run, so forgetting wasn't measured.")
    if not BUILT_IN.keys() & labels:
        generated = 0  # they are unknown for every one of these labels
    train, val = ([page for page in corpus.split(side) if main in page.annotated] for side in ("train", "val"))
    if given.splits_inside_a_book("val"):
        caveats.append("Validation pages come from a book that also trained: expect less on other books.")
    if start and (seen := len(set(start.lineage.pages) & {identity(page) for page in val})):
        caveats.append(f"The starting weights trained on {seen} of the validation pages, so the figure flatters them.")
    taught = {label for page in train for label in page.annotated if page.labelled(label)} | set(
        start.labels if start else ()
    )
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
    )
    return Plan(train, val, generated, info, continues, tuple(caveats), corpus)


def _require_labels(corpus: Corpus, label: Label) -> None:
    if label not in (*BUILT_IN, *corpus.labels):
        raise UserError(
            f"{corpus.folder} has no label {label!r}, only {', '.join(corpus.labels)}. "
            f"Keep that class with `prepare --label {label}`."
        )
    for side, name, mend in (
        ("train", "training", "Add pages that label it"),
        ("val", "validation", "Choose pages that have some with `prepare --val`"),
    ):
        if not any(label in page.annotated and page.labelled(label) for page in corpus.split(side)):
            raise UserError(f"The {name} split of {corpus.folder} has no {label} region. {mend}.")
