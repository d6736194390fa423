"""Reading order: panels leaving one book out and on layouts left out of training, text, long strips, and speed."""

import time
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from benchmarks.setting import MANGA, Bench, main
from komatrain.configs.loading import load_config
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.generated.layouts import KINDS
from komatrain.datasets.generated.order_pages import layout_pages
from komatrain.evaluation.order import Attempt, layouts_of, ordered_boxes
from komatrain.geometry import as_box
from komatrain.inference.ordering import panel_attempts, text_attempts, with_order
from komatrain.inference.pipeline import Pipeline
from komatrain.models.loading import load_ranker
from komatrain.pages import LAYOUTS, Page, Region, read_pages, write_pages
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


def _wrong(cases: Mapping[str, Sequence[Attempt]]) -> dict[str, str]:
    return {name: f"{sum(not one.exact for one in own)} of {len(own)} wrong" for name, own in cases.items()}


def _without_panels(pages: Sequence[Page]) -> list[Page]:
    return [replace(page, regions=tuple(page.labelled("text"))) for page in pages]


def shipped(bench: Bench) -> dict[str, str]:
    ranker, pages = load_ranker("order"), _books(bench).pages
    cases = {"panels": panel_attempts(pages, ranker), "recursive cuts": attempts_by_cuts(pages)}
    cases["recursive cuts, jittered"] = attempts_by_cuts(pages, 0.01)
    for layout in LAYOUTS:
        manga = [replace(page, layout=layout) for page in pages if page.book in MANGA]
        cases[f"manga panels, layout {layout}"] = panel_attempts(manga, ranker)
    return _wrong(cases | {"manga panels": panel_attempts([page for page in pages if page.book in MANGA], ranker)})


def _as_if_detected(page: Page, rng: np.random.Generator) -> Page:
    """A text's sides move in by 5 to 20% of the box, and a panel's err by 0.6% of the page's width."""
    regions = []
    for region in page.regions:
        box = np.array(region.box)
        inward = rng.uniform(0.05, 0.2, 4) * np.tile(box[2:] - box[:2], 2) * (1, 1, -1, -1)
        error = inward if region.label == "text" else rng.normal(0, 0.006 * page.size[0], 4)
        regions.append(replace(region, box=as_box(box + error)))
    return replace(page, regions=tuple(regions))


def text(bench: Bench) -> dict[str, str]:
    pages = [page for page in _books(bench).pages if ordered_boxes(page, "text") is not None]
    rng = np.random.default_rng(0)
    moved = [_as_if_detected(page, rng) for page in pages]
    one_missed = [
        replace(page, regions=tuple(region for region in page.regions if region is not missed))
        for page in pages
        for missed in page.labelled("panel")
    ]
    cases = {
        "with panels": pages,
        "with panels, boxes moved": moved,
        "each panel missed in turn": one_missed,
        "without panels": _without_panels(pages),
        "without panels, boxes moved": _without_panels(moved),
    }
    started = time.process_time()
    text_attempts(pages)
    a_page = f"{1000 * (time.process_time() - started) / len(pages):.2f}"
    return _wrong({name: text_attempts(own) for name, own in cases.items()}) | {"ms of CPU a page": a_page}


def detected_panels(bench: Bench) -> dict[str, str]:
    """The labelled text, ordered by the panels that the shipped detector finds."""
    pipeline, attempts = Pipeline(["panel", "order"]), []
    for page in (page for book in bench.books(*MANGA, "Craphound") for page in read_pages(book)):
        if ordered_boxes(page, "text") is not None:
            backwards = tuple(page.in_reading_order("text") or ())[::-1]
            (found,) = pipeline(replace(page, regions=backwards), may_split=False)
            attempts.append(Attempt(page, np.array([region.order for region in found.labelled("text")])[::-1]))
    return _wrong({"text": attempts})


def hard_pages(bench: Bench) -> dict[str, str]:
    pages = read_pages(bench.data / "hard-pages" / "cases.jsonl")
    pages = [replace(page, layout="columns") if page.book == "four-koma" else page for page in pages]
    return _wrong({"panels": panel_attempts(pages, load_ranker("order")), "text": text_attempts(pages)})


def long_strips(bench: Bench) -> dict[str, str]:
    """A panel and three texts to a scene."""
    ranker, results = load_ranker("order"), {}
    scene = [("panel", (20, 300, 780, 850)), *(("text", (100, y, 300, y + 80)) for y in (100, 330, 600))]
    for count in (1000, 2000, 8000, 32_000):
        regions = tuple(
            Region(label, as_box(np.add(box, (0, 900 * number) * 2)))
            for number in range(count // len(scene))
            for label, box in scene
        )
        size = {"width": 800, "height": 900 * count // len(scene)}
        strip = replace(next(layout_pages(1, 0)), regions=regions, **size)
        started = time.process_time()
        ordered = with_order(strip, ranker)
        seconds = time.process_time() - started
        right = all(ordered.in_reading_order(label) == ordered.labelled(label) for label in ("panel", "text"))
        results[f"{count} regions"] = f"{seconds:.2f} s of CPU, {'right' if right else 'wrong'}"
    return results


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
    parts = (shipped, text, detected_panels, hard_pages, long_strips, dense, speed)
    main(__doc__, recipes | {part.__name__.replace("_", "-"): part for part in parts})
