"""The reading-order ranker: accuracy leaving one book out, on layouts left out of training, and speed."""

import time
from functools import partial

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from benchmarks.setting import Bench, main
from komatrain.configs.loading import load_config
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.generated.layouts import KINDS
from komatrain.datasets.generated.order_pages import layout_pages
from komatrain.evaluation.order import layouts_of, ordered_boxes
from komatrain.inference.ordering import panel_attempts, text_attempts
from komatrain.models.loading import load_ranker
from komatrain.pages import write_pages
from komatrain.runs.folder import RunFolder
from komatrain.trainers.ranker import attempts_by, attempts_by_cuts, fit, pairs_of


def _books(bench: Bench) -> Corpus:
    return bench.corpus("order", [bench.data / "books"], no_images=True, val=["Champ"])


def leave_one_out(recipe: str, bench: Bench) -> list[str]:
    return list(
        RunFolder(bench.train(recipe, recipe, _books(bench), f"order.baseline={recipe == 'order'}")[0]).record.summary[
            :-1
        ]
    )


def shipped(bench: Bench) -> dict[str, str]:
    ranker, pages = load_ranker("order"), _books(bench).pages
    bare = [replace(page, regions=tuple(page.labelled("text"))) for page in pages]
    cases = {
        "panels": panel_attempts(pages, ranker),
        "text": text_attempts(pages),
        "text without panels": text_attempts(bare),
    }
    return {name: f"{sum(not one.exact for one in own)} of {len(own)} wrong" for name, own in cases.items()}


def dense(bench: Bench) -> dict[str, object]:
    """Training sees the real books, and every generated kind but the dense one."""
    real = [page for page in _books(bench).pages if ordered_boxes(page) is not None]
    unseen = [page for page in layout_pages(1200, 99, ["dense"]) if len(page.regions) >= 11]
    attempts = {"recursive cuts": attempts_by_cuts(unseen)}
    for recipe in ("order", "order-inkwell"):
        options = load_config(recipe).order
        extra = list(layout_pages(options.generated_pages, 0, [kind for kind in KINDS if kind != "dense"]))
        pairs = pairs_of([*real, *extra], options, 0)
        attempts[recipe] = attempts_by(fit(pairs, pairs.page >= 0, options, 0), options.features, unseen)
    slanted = np.array(["overlapping panels" in layouts_of(page) for page in unseen])
    groups = {"all": slanted | True, "boxes apart": ~slanted, "boxes overlap": slanted}
    exact = {name: np.array([one.exact for one in own]) for name, own in attempts.items()}
    return {
        f"{group} ({own.sum()} pages)": {name: round(float(right[own].mean()), 4) for name, right in exact.items()}
        for group, own in groups.items()
    }


def speed(bench: Bench) -> dict[str, object]:
    """All 40 folds of ours, from process start. The card's recipe is timed on two folds, which are all alike."""
    pages = [
        replace(page, book=f"book-{n % 40}", page=n)
        for n, page in enumerate(layout_pages(3600, 5, ["tiers", "grid", "sidebar"]))
    ]
    write_pages(bench.out / "layouts.jsonl", pages)
    corpus = bench.corpus("layouts", [bench.out / "layouts.jsonl"], val=["book-0"])
    own = bench.train("order", "order-speed", corpus)[1].seconds
    options = load_config("order-inkwell").order
    pairs, started = pairs_of(pages, options, 0), time.perf_counter()
    with threadpool_limits(1):
        for held in range(2):
            fit(pairs, pairs.page % 40 != held, options, 0)
    a_fold = (time.perf_counter() - started) / 2
    return {
        "ours, 40 folds, s": round(own),
        "card's recipe, s a fold": round(a_fold, 1),
        "ratio for 40 folds": round(40 * a_fold / own, 1),
    }


if __name__ == "__main__":
    recipes = {recipe: partial(leave_one_out, recipe) for recipe in ("order-inkwell", "order")}
    main(__doc__, {**recipes, "shipped": shipped, "dense": dense, "speed": speed})
