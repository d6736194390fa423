"""Whether a run cross-validates, and which pages each of its folds holds out."""

from collections import Counter
from collections.abc import Collection, Sequence

from komatrain.datasets.corpus.corpus import Corpus, identity
from komatrain.evaluation.evidence import too_few
from komatrain.evaluation.ready import Truth
from komatrain.labels import Label, LabelSpec
from komatrain.pages import Page

FEWEST_PAGES, MOST_PAGES = 4, 200
FEWEST_BOOKS = 4
"""From this many on, a fold holds out whole books."""


def scorable_pages(corpus: Corpus, label: Label, trained_before: Collection[str] = ()) -> list[Page]:
    """Those that people labelled, and that the starting weights never saw."""
    pages = [page.as_people_labelled_it() for page in corpus.split("train", "val")]
    return [page for page in pages if label in page.annotated and identity(page) not in trained_before]


def suits_cross_validation(corpus: Corpus, spec: LabelSpec, trained_before: Collection[str] = ()) -> bool:
    validated = Truth.where_annotated(corpus.split("val"), spec)
    if corpus.val_was_named or (len(validated) and not too_few(validated)):
        return False
    pages = scorable_pages(corpus, spec.name, trained_before)
    return (
        len({identity(page) for page in pages if page.labelled(spec.name)}) >= FEWEST_PAGES and len(pages) <= MOST_PAGES
    )


def dealt(pages: Sequence[Page], label: Label, folds: int) -> list[int]:
    """Each page's fold. The folds get about equal numbers of each style's regions, and none is empty."""
    by_book = len({page.book for page in pages}) >= max(FEWEST_BOOKS, folds)
    groups = [page.book if by_book else identity(page) for page in pages]
    regions: Counter[str] = Counter()
    for group, page in zip(groups, pages, strict=True):
        regions[group] += len(page.labelled(label)) + 1  # so that empty pages are spread too
    style_of = {group: page.style for group, page in zip(groups, pages, strict=True)}
    held: list[Counter[str | None]] = [Counter() for _ in range(folds)]
    fold_of = {}
    for group, count in regions.most_common():
        fold_of[group] = min(range(folds), key=lambda fold: (held[fold][style_of[group]], held[fold].total()))
        held[fold_of[group]][style_of[group]] += count
    return [fold_of[group] for group in groups]
