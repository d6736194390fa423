"""The shipped detectors on real books and on hard pages, at the operating points that they ship with."""

import statistics
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.legibility import reading
from benchmarks.setting import COMICSCENE, MANGA, Bench, main
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.io.images import encode, load_page
from komatrain.datasets.page_scale import working_pixels
from komatrain.evaluation.results import LabelResult
from komatrain.files import write_file
from komatrain.geometry import Array, area, as_box, as_boxes, boxes_of, on_picture, overlap
from komatrain.inference.detection import detect_pixels
from komatrain.models.loading import load_detector
from komatrain.pages import Page, Region, read_pages
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.predict import predict

FAMILIES = {"yolo": "", "lite": "-lite"}
"""What each adds to the name of a model or a recipe."""


def _corpus(bench: Bench, name: str) -> Corpus:
    if name == "PepperCarrot":
        books = sorted({page.book for page in read_pages(*bench.books(name))})
        return bench.corpus("all-peppercarrot", bench.books(name), val=books)
    books = {"manga": MANGA, "Craphound": ("Craphound",), "comicscene": COMICSCENE}[name]
    return bench.corpus(f"all-{name.lower()}", bench.books(*books), val=books)


def _line(score: LabelResult) -> str:
    crops = f"{score.crops_per_region:.2f} crops a region"
    return f"{score.ready:.1%} at area {score.median_area_ratio:.2f}, {crops}, {score.operating_point}"


def text(suffix: str, bench: Bench) -> dict[str, object]:
    """The manga's and Craphound's labels are far looser than the ink, so the point is searched on them."""
    model = f"text{suffix}"
    return {
        name: _line(evaluate(model, _corpus(bench, name).folder, tune=name != "PepperCarrot")[0].text)
        for name in ("PepperCarrot", "manga", "Craphound")
    } | {"reading": reading(bench, model, by_cap=False)["its own point"]}


def panel(suffix: str, bench: Bench) -> dict[str, object]:
    model = f"panel{suffix}"
    (manga,) = evaluate(model, _corpus(bench, "manga").folder, order="order")
    others = ("comicscene", "PepperCarrot", "Craphound")
    return {"manga": _line(manga.panel), "manga pages wholly right": f"{manga.pages_wholly_right:.1%}"} | {
        name: _line(evaluate(model, _corpus(bench, name).folder)[0].panel) for name in others
    }


def _found(labelled: Page, predicted: Page) -> Array:
    """For each text: one crop holds 95% of it, and under 10% of any other."""
    texts = boxes_of(labelled.labelled("text"))
    share = overlap(as_boxes(region.crop for region in predicted.labelled("text"))[:, None], texts) / area(texts)
    return ((share >= 0.95) & ((share >= 0.1).sum(axis=1, keepdims=True) == 1)).any(axis=0)


def hard_pages(suffix: str, bench: Bench) -> dict[str, object]:
    cases = bench.data / "hard-pages" / "cases.jsonl"
    found, texts, false_boxes = Counter[str](), Counter[str](), Counter[str]()
    for labelled, predicted in zip(read_pages(cases), predict(cases, f"text{suffix}"), strict=True):
        if labelled.labelled("text"):
            found[labelled.book] += int(_found(labelled, predicted).sum())
            texts[labelled.book] += len(labelled.labelled("text"))
        else:
            false_boxes[labelled.book] += len(predicted.labelled("text")) + len(predicted.labelled("sfx"))
    (strip,) = predict(bench.data / "faults" / "strip-big-lettering.png", f"text{suffix}")
    return {
        "found": {kind: f"{found[kind]} of {count}" for kind, count in texts.items()},
        "false boxes": false_boxes,
        "boxes on the strip of four large texts": len(strip.labelled("text")),
    }


def _rescanned(bench: Bench, corpus: Corpus, scale: float) -> Path:
    """A corpus of its validation pages, scanned at another resolution."""
    folder = bench.out / "rescanned" / f"{corpus.folder.name}-{scale}"
    if folder.exists():
        return folder
    pages = corpus.split("val")
    for number, page in enumerate(pages):
        pixels = load_page(page, scale)
        write_file(image := folder / f"{number}.jpg", encode(pixels, ".jpg"))
        regions = tuple(
            Region(r.label, as_box(on_picture(np.array(r.box), page, pixels.shape[1::-1]))) for r in page.regions
        )
        size = {"width": pixels.shape[1], "height": len(pixels)}
        pages[number] = replace(page, image=str(image), window=None, regions=regions, content=None, **size)
    Corpus(folder, pages, {"val": sorted({page.book for page in pages})}, []).save(folder)
    return folder


def scan_sizes(suffix: str, bench: Bench) -> dict[str, str]:
    """Text on Pepper&Carrot, whose labels are tight, and panels on the manga."""
    return {
        f"{task} x{scale}": _line(
            evaluate(f"{task}{suffix}", _rescanned(bench, _corpus(bench, name), scale))[0].labels[task]
        )
        for task, name in (("text", "PepperCarrot"), ("panel", "manga"))
        for scale in (0.5, 1, 3)
    }


def cost(suffix: str, bench: Bench) -> dict[str, float]:
    """CPU time from the file to its boxes, with and without the looks at other sizes, page by page in turn."""
    network = load_detector(f"text{suffix}")
    pages = [*_corpus(bench, "manga").pages[::6], *_corpus(bench, "PepperCarrot").pages[::6]]

    def seconds(page: Page, keep_scale: bool) -> float:
        started = time.process_time()
        detect_pixels(network, [(page, working_pixels(page, network.info.size))], 0.5, keep_scale=keep_scale)
        return time.process_time() - started

    times = np.array([[[seconds(page, keep) for keep in (True, False)] for page in pages] for _ in range(3)])
    one, every = (1000 * statistics.mean(column) for column in times.min(axis=0).T.tolist())
    return {"one look, ms": round(one, 1), "all looks, ms": round(every, 1), "ratio": round(every / one, 2)}


def fine_tuned(suffix: str, bench: Bench) -> dict[str, object]:
    """On three manga, whose labels are loose, and validated on the fourth."""
    corpus, minutes = bench.task_corpus("text"), bench.minutes or 5
    run, _ = bench.train(f"text{suffix}", f"text{suffix}-{minutes:g}-minutes", corpus, f"train.minutes={minutes}")
    return {f"{minutes:g} minutes": _line(evaluate(run, corpus.folder)[0].text)}


if __name__ == "__main__":
    parts = {
        f"{part.__name__.replace('_', '-')}-{family}": partial(part, suffix)
        for part in (text, panel, hard_pages, scan_sizes, cost, fine_tuned)
        for family, suffix in FAMILIES.items()
    }
    main(__doc__, parts)
