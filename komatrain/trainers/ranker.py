"""Fitting the reading-order ranker: pairs of panels in, boosted trees out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from komatrain.configs.schema import OrderConfig
from komatrain.console import track
from komatrain.evaluation.order import Attempt, ordered_boxes
from komatrain.geometry import Array, boxes_of
from komatrain.models.ranker.features import FEATURES, cuts_agree, decode
from komatrain.models.ranker.grids import grid_columns
from komatrain.models.ranker.onnx_file import in_layout, ranker_inputs
from komatrain.models.ranker.tables import as_left_to_right
from komatrain.pages import Page
from komatrain.parallel import threaded_map
from komatrain.trainers.ranker_baseline import cut_places

DISTANT_PAIRS_KEPT = 0.2
"""Panels three or more places apart are easy and many, so the histogram booster trains on a sample of them."""
PLAIN_PAIRS_KEPT = 0.3
"""Most generated pairs are settled by plain cuts. A sample of those, weighted up, teaches as much in half the time."""
BINS = 64


@dataclass(frozen=True)
class Stack:
    """Pages with equally many panels, as the ranker's inputs. The boxes are in their labelled order."""

    pages: Array
    boxes: Array
    size: Array
    rtl: Array


def stacks_of(pages: Sequence[Page], jitter: float = 0.0, seed: int = 0) -> list[Stack]:
    """`jitter` is the standard deviation of each side's error, as a share of the page."""
    by_count = defaultdict(list)
    rng = np.random.default_rng(seed)
    for index, page in enumerate(pages):
        if (boxes := ordered_boxes(page)) is not None:
            extent = np.minimum(page.size, 1.6 * min(page.size))  # a strip's boxes err no more than a page's
            moved = np.sort((boxes + rng.normal(0, jitter, boxes.shape) * np.tile(extent, 2)).reshape(-1, 2, 2), axis=1)
            by_count[len(boxes)].append((index, *ranker_inputs(page, moved.reshape(-1, 4))))
    return [Stack(*map(np.array, zip(*rows, strict=True))) for rows in by_count.values()]


@dataclass(frozen=True)
class Pairs:
    features: Array
    a_first: Array
    page: Array
    weight: Array


def _settled_by_layout(pages: Sequence[Page], stack: Stack) -> Array:
    """Pairs in two columns of a grid that reads down. They would teach the ranker to read every book's grids so."""
    in_columns = np.array([pages[index].layout == "columns" for index in stack.pages])
    column, across = grid_columns(np, as_left_to_right(np, stack.boxes, stack.size, stack.rtl))
    in_grid = in_columns[:, None] & ~across
    return in_grid[:, :, None] & in_grid[:, None] & (column[:, :, None] != column[:, None])


def pairs_of(pages: Sequence[Page], config: OrderConfig, seed: int) -> Pairs:
    rng = np.random.default_rng(seed)
    parts = []
    for stack in (*stacks_of(pages), *(stacks_of(pages, config.jitter, seed) if config.jitter else ())):
        features = FEATURES[config.features](np, stack.boxes, stack.size, stack.rtl)
        page, a, b = np.indices(features.shape[:3])
        sampled = (abs(a - b) < 3) | (rng.random(a.shape) < DISTANT_PAIRS_KEPT) | (config.booster == "exact")
        kept = (a != b) & sampled & ~_settled_by_layout(pages, stack)
        parts.append((features[kept], (a < b)[kept], stack.pages[page[kept]], np.ones(kept.sum())))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _thinned(pairs: Pairs, generated: Array, seed: int) -> Pairs:
    plain = generated & cuts_agree(pairs.features, pairs.a_first)
    kept = ~plain | (np.random.default_rng(seed).random(len(plain)) < PLAIN_PAIRS_KEPT)
    weight = np.where(plain, pairs.weight / PLAIN_PAIRS_KEPT, pairs.weight)
    return Pairs(pairs.features[kept], pairs.a_first[kept], pairs.page[kept], weight[kept])


def _binned(column: Array) -> Array:
    """Each value as the nearest of a few. scikit-learn's own binning of weighted rows takes as long as the fit."""
    values = np.unique(column)
    if len(values) > BINS:
        values = np.unique(np.quantile(column, (np.arange(BINS) + 0.5) / BINS, method="lower"))
    return values[np.searchsorted((values[1:] + values[:-1]) / 2, column)]


def fit(pairs: Pairs, rows: Array, config: OrderConfig, seed: int) -> Any:
    common = {"learning_rate": config.lr, "max_depth": config.depth, "random_state": seed}
    features = pairs.features[rows]
    if config.booster == "exact":
        classifier = GradientBoostingClassifier(n_estimators=config.trees, **common)
    else:
        classifier = HistGradientBoostingClassifier(
            max_iter=config.trees, early_stopping=False, l2_regularization=5, max_bins=BINS, **common
        )
        features = np.column_stack([_binned(column) for column in features.T])
    return classifier.fit(features, pairs.a_first[rows].astype(int), sample_weight=pairs.weight[rows])


def _attempt(page: Page, places: Array, confidence: float | None = None) -> Attempt:
    """`places` are those of the boxes given backwards, so that no tie falls the labels' way."""
    boxes = boxes_of(page.in_reading_order("panel") or [])
    return Attempt(page, in_layout(page, boxes, places[::-1].astype(int)), confidence)


def attempts_by(classifier: Any, features: str, pages: Sequence[Page], jitter: float = 0.0) -> list[Attempt]:
    attempts = {}
    for stack in stacks_of(pages, jitter, seed=10_007):
        backwards = stack.boxes[:, ::-1]
        pairs = FEATURES[features](np, backwards, stack.size, stack.rtl)
        table = classifier.predict_proba(pairs.reshape(-1, pairs.shape[-1]))[:, 1].reshape(pairs.shape[:3])
        places, confidence = decode(np, table.astype(np.float32), backwards, stack.rtl, by_votes=features == "page")
        for index, own, sure in zip(stack.pages, places, confidence.tolist(), strict=True):
            attempts[index] = _attempt(pages[index], own, sure)
    return [attempts[index] for index in sorted(attempts)]


def attempts_by_cuts(pages: Sequence[Page], jitter: float = 0.0) -> list[Attempt]:
    attempts = {
        index: _attempt(pages[index], cut_places(boxes[::-1], size, rtl))
        for stack in stacks_of(pages, jitter, seed=10_007)
        for index, boxes, size, rtl in zip(stack.pages, stack.boxes, stack.size, stack.rtl, strict=True)
    }
    return [attempts[index] for index in sorted(attempts)]


@dataclass(frozen=True)
class CrossValidation:
    attempts: list[Attempt]
    jittered: list[Attempt]
    """The same pages with their boxes moved by 1% of the page, as a detector's would be."""
    classifier: Any
    """Fitted on all the pages."""


def cross_validate(
    pages: Sequence[Page], fold: Array, extra: Sequence[Page], config: OrderConfig, seed: int
) -> CrossValidation:
    """Every row knows its page, jittered copies too, so nothing of a held-out book trains. `extra` always trains."""
    pairs = pairs_of([*pages, *extra], config, seed)
    if config.features == "page":
        pairs = _thinned(pairs, pairs.page >= len(pages), seed)
    fold_of_row = np.concatenate([fold, np.full(len(extra), -1)])[pairs.page]

    def run(held: int | None) -> tuple[Any, list[Attempt], list[Attempt]]:
        own = [pages[index] for index in np.flatnonzero(fold == held).tolist()]
        with threadpool_limits(1, "openmp"):
            classifier = fit(pairs, fold_of_row != held, config, seed)
            return (
                classifier,
                attempts_by(classifier, config.features, own),
                attempts_by(classifier, config.features, own, 0.01),
            )

    folds: list[int | None] = [*np.unique(fold[fold >= 0]).tolist(), None]
    *scored, (classifier, _, _) = track(threaded_map(run, folds), "fitting folds", len(folds))
    position = {page.name: index for index, page in enumerate(pages)}
    clean, jittered = (
        sorted((one for part in scored for one in part[n]), key=lambda one: position[one.page.name]) for n in (1, 2)
    )
    return CrossValidation(clean, jittered, classifier)
