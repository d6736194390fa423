"""What a detector run trains and validates on, worked out and checked before any work starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.corpus import Corpus, identity
from komatrain.datasets.images import address_of, load_page
from komatrain.datasets.samples import TASK_LABELS
from komatrain.datasets.splits import as_entries
from komatrain.errors import UserError
from komatrain.models.info import FORMAT_VERSION, DetectorInfo
from komatrain.pages import Label, Page
from komatrain.runs.folder import RunFolder
from komatrain.runs.lineage import Lineage

STAND_IN_SHARE = 0.4
"""How much of training is generated pages, when they stand in for an old corpus that is gone."""
STARTER_SHARE = 0.15
"""The same for weights that knew only generated pages. It keeps their other styles, and their sound effects."""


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


def _old_corpus(weights: str) -> Corpus | None:
    run = RunFolder(Path(weights).parent if Path(weights).name == "best.pt" else weights)
    if not run.exists or not (run.corpus / "corpus.json").is_file():
        return None
    corpus = Corpus.load(run.corpus)
    return corpus if all(Path(image).exists() for image in {page.image for page in corpus.pages} if image) else None


def _with_replay(new: Corpus, old: Corpus) -> Corpus:
    """One corpus of both. A page that today's corpus has, on any side, is taken from there alone."""

    def marks(page: Page) -> set[object]:
        return {identity(page), (page.image, page.member, page.bounds)}

    current = {mark for page in new.pages for mark in marks(page)}
    held_out = {(page.image, page.member) for page in new.split("val", "test")}
    kept = [
        (page, side)
        for page, side in zip(old.pages, old.sides, strict=True)
        if side in ("train", "val") and not marks(page) & current and (page.image, page.member) not in held_out
    ]
    if not kept:
        return new
    taken, styles = {page.book for page in new.pages}, {page.style for page, _ in kept}
    renamed = {page.book: unused_name(page.book, taken) for page, _ in kept}
    new_style = unused_name("new", {style or "" for style in styles})
    pages = [replace(page, style=page.style or new_style) for page in new.pages]
    pages += [replace(page, book=renamed[page.book], style=page.style or "old") for page, _ in kept]
    sources = [replace(s, books=tuple(renamed[b] for b in s.books)) for s in old.sources_of([page for page, _ in kept])]
    return Corpus(
        new.folder, pages, as_entries(pages, [*new.sides, *(side for _, side in kept)]), [*new.sources, *sources]
    )


def unused_name(name: str, taken: set[str]) -> str:
    return next(option for n in range(1, len(taken) + 2) if (option := name if n == 1 else f"{name}-{n}") not in taken)


def make_plan(config: DetectorConfig, given: Corpus, start: DetectorInfo | None) -> Plan:
    labels = TASK_LABELS[config.task]
    main, corpus, generated, caveats = labels[0], given, config.train.generated, []
    _require_labels(given, main)
    continues = bool(start and main in start.labels)
    saw_real_pages = start and any(
        s.format not in ("generated", "weights") for stage in start.lineage.stages for s in stage.sources
    )
    if continues and config.train.replay and (old := _old_corpus(config.model.weights)):
        corpus = _with_replay(given, old)
        if corpus is not given and not any(
            page.labelled(main) for page in corpus.split("val")[len(given.split("val")) :]
        ):
            caveats.append("No validation page of the old style is left, so forgetting wasn't measured.")
    elif continues:
        stand_in = STAND_IN_SHARE if saw_real_pages else STARTER_SHARE
        generated = max(generated, stand_in * config.train.replay)
        if saw_real_pages:
            caveats.append("The starting weights' own pages aren't in this run, so forgetting wasn't measured.")
    train, val = ([page for page in corpus.split(side) if main in page.annotated] for side in ("train", "val"))
    if given.splits_inside_a_book("val"):
        caveats.append("Validation pages come from a book that also trained: expect less on other books.")
    if start and (seen := len(set(start.lineage.pages) & {identity(page) for page in val})):
        caveats.append(f"The starting weights trained on {seen} of the validation pages, so the figure flatters them.")
    taught = {label for page in train for label in page.annotated if page.labelled(label)} | set(
        start.labels if start else ()
    )
    directions = {page.direction for page in train}
    used = [(corpus, [*train, *val])]
    info = DetectorInfo(
        format_version=FORMAT_VERSION,
        classes=tuple(label if label in taught else None for label in labels),
        size=config.model.size,
        iou=config.model.iou,
        lineage=(start.lineage if start else Lineage()).then(
            Path(config.out).resolve().name, used, train, generated > 0
        ),
        direction=directions.pop() if len(directions) == 1 else None,
        tuned_on=tuple(identity(page) for page in val),
    )
    return Plan(train, val, generated, info, continues, tuple(caveats), corpus)


def _require_labels(corpus: Corpus, label: Label) -> None:
    for side, name, mend in (
        ("train", "training", "Add pages that label it"),
        ("val", "validation", "Choose pages that have some with `prepare --val`"),
    ):
        if not any(label in page.annotated and page.labelled(label) for page in corpus.split(side)):
            raise UserError(f"The {name} split of {corpus.folder} has no {label} region. {mend}.")
