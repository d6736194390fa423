"""A bundle against `predict`, through the Python consumer in onnxruntime and the reference page in Chromium."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from msgspec.structs import replace
from PIL import Image
from rapidfuzz.distance import LCSseq

from benchmarks.browser import lay_out_site, opened_site, shown_for
from benchmarks.setting import COMICSCENE, MANGA, Bench, main
from consumers.comic_bundle import ComicBundle, as_page
from komatrain.evaluation.ready import Truth, stacked
from komatrain.geometry import Array, as_boxes
from komatrain.labels import PANEL, TEXT
from komatrain.pages import Page, moved, read_pages
from komatrain.workflows.bundle import export_bundle
from komatrain.workflows.predict import predict

MODELS = {"lite": ("text-lite", "panel-lite", "order"), "yolo": ("text", "panel", "order")}
NEAR = 4
"""In the page's pixels, for each of a crop's sides."""
ENLARGEMENT = 3
Crops = dict[str, Array]
"""One image's, by label, in reading order."""
PagesOf = Callable[[Bench], list[Page]]


def crops_in(rows: Sequence[dict[str, Any]]) -> Crops:
    """From a consumer's regions."""
    ordered = sorted(rows, key=lambda row: row["order"])
    return {own.name: as_boxes(row["crop"] for row in ordered if row["label"] == own.name) for own in (TEXT, PANEL)}


def predicted(pages: Sequence[Page], models: Sequence[str]) -> list[Crops]:
    """`predict` on the image files. A spread's two pages follow one another."""
    rows = defaultdict(list)
    for direction, own in groupby(pages, lambda page: page.direction):
        for page in predict([page.image for page in own], models, direction=direction, device="cpu"):
            before = len(rows[page.image])
            rows[page.image] += [{"label": r.label, "order": before + r.order, "crop": r.crop} for r in page.regions]
    return [crops_in(rows[page.image]) for page in pages]


def agreement(found: Sequence[Crops], expected: Sequence[Crops]) -> tuple[float, int]:
    """The share of crops that both have, `NEAR` and in the same order, and of how many. Extra ones count against it."""
    alike = total = 0
    for ours, theirs in zip(found, expected, strict=True):
        for label, crops in theirs.items():
            distances = abs(ours[label][:, None] - crops).max(axis=2)
            twins = [int(row.argmin()) for row in distances if row.min(initial=np.inf) <= NEAR]
            alike += LCSseq.similarity(twins, list(range(len(crops))))
            total += max(distances.shape)
    return alike / total, total


def _ready(pages: Sequence[Page], crops: Sequence[Crops]) -> dict[str, str]:
    by_page, results = dict(zip(pages, crops, strict=True)), {}
    for spec in (TEXT, PANEL):
        if len(truth := Truth.where_annotated(pages, spec)):
            is_ready = truth.judge(*stacked([by_page[page][spec.name] for page in truth.pages])).is_ready
            results[f"{spec.name} ready"] = f"{is_ready.mean():.2%} ({is_ready.sum()} of {len(truth)})"
    return results


def _site(bench: Bench, name: str, models: Sequence[str]) -> Path:
    """The reference page with its `comic.onnx`. It is kept, so remove it when the models change."""
    site = bench.out / f"bundle-{name}"
    if not (site / "node_modules").exists():
        export_bundle(models, out=site.with_suffix(".onnx"), overwrite=True)
        lay_out_site(site, site.with_suffix(".onnx"))
    return site


def _on_one_core(site: Path) -> ComicBundle:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return ComicBundle(site / "comic.onnx", options)


def _compared(pages_of: PagesOf, name: str, models: Sequence[str], bench: Bench) -> dict[str, object]:
    pages, site = pages_of(bench), _site(bench, name, models)
    expected, consumer = predicted(pages, models), _on_one_core(site)
    given = [(Path(page.image), page.direction == "rtl") for page in pages]
    rows = {"onnxruntime": [list(map(asdict, consumer.regions(Image.open(image), rtl))) for image, rtl in given]}
    with opened_site(site) as tab:
        rows["Chromium"] = [shown_for(tab, image, rtl)[0] for image, rtl in given]
    results: dict[str, object] = {"images": len(pages), "predict": _ready(pages, expected)}
    for runtime, own in rows.items():
        found = list(map(crops_in, own))
        share, total = agreement(found, expected)
        results[runtime] = _ready(pages, found) | {"same crops": f"{share:.1%} of {total}"}
    return results


def _books(*names: str) -> PagesOf:
    return lambda bench: [page for book in bench.books(*names) for page in read_pages(book)]


def _pasted(pages: Sequence[Page], corners: Sequence[tuple[int, int]], path: Path, scale: int = 1) -> Page:
    """One JPEG of these pages, with their labels."""
    width, height = (np.add(corners, [page.size for page in pages]).max(axis=0) * scale).tolist()
    if not path.exists():
        picture = Image.new("RGB", (width // scale, height // scale), "white")
        for page, corner in zip(pages, corners, strict=True):
            picture.paste(Image.open(page.image), corner)
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.resize((width, height), Image.Resampling.LANCZOS).save(path, quality=90)
    regions = tuple(
        moved(region, lambda x, y, left=left, top=top: ((x + left) * scale, (y + top) * scale))
        for page, (left, top) in zip(pages, corners, strict=True)
        for region in page.regions
    )
    return replace(pages[0], image=str(path), width=width, height=height, regions=regions)


def _large(bench: Bench) -> list[Page]:
    """JPEGs of 9 and 13 megapixels, which `predict` decodes at a reduced size."""
    pages = _books("balloon_dream")(bench) + _books("PepperCarrot")(bench)[::4]
    return [_pasted([page], [(0, 0)], bench.out / "large" / f"{n}.jpg", ENLARGEMENT) for n, page in enumerate(pages)]


def _spreads(bench: Bench) -> list[Page]:
    pages = _books("balloon_dream", "tencho_isoro")(bench)
    return [
        _pasted([left, right], [(0, 0), (left.width, 0)], bench.out / "spreads" / f"{n}.jpg")
        for n, (right, left) in enumerate(zip(pages[::2], pages[1::2], strict=True))
    ]


def _strips(bench: Bench) -> list[Page]:
    """Each episode's pages, one below another."""
    strips = []
    for book, own in groupby(_books("PepperCarrot")(bench), lambda page: page.book):
        pages = list(own)
        tops = np.cumsum([0] + [page.height for page in pages[:-1]]).tolist()
        strips.append(_pasted(pages, [(0, top) for top in tops], bench.out / "strips" / f"{book}.jpg"))
    return strips


def _hard(bench: Bench) -> list[Page]:
    return read_pages(bench.data / "hard-pages" / "cases.jsonl")


def trained(bench: Bench) -> dict[str, object]:
    """Few of the shipped models' tight crops hold the manga's loose labels. A run's do, so its ready says more."""
    run = bench.out / "runs" / "text-for-bundle"
    if not run.exists():
        bench.train("text-lite", run.name, bench.task_corpus("text"), f"train.minutes={bench.minutes or 1}")
    return _compared(_books("balloon_dream"), "trained", (str(run), *MODELS["lite"][1:]), bench)


def speed(bench: Bench) -> dict[str, object]:
    """The median from decoded pixels to crops, on one core. WASM has one too, without cross-origin isolation."""
    pages, results = _books("balloon_dream")(bench), {}
    for family, count in (("lite", len(pages)), ("yolo", 8)):
        site, times = _site(bench, family, MODELS[family]), []
        consumer = _on_one_core(site)
        for page in pages[:count]:
            image, started = as_page(Image.open(page.image)), time.perf_counter()
            consumer.regions(image, rtl=True)
            times.append(1000 * (time.perf_counter() - started))
        with opened_site(site) as tab:
            in_browser = [shown_for(tab, Path(page.image), True)[1] for page in pages[:count]]
        results[family] = {
            "MB": round((site / "comic.onnx").stat().st_size / 1e6, 1),
            "onnxruntime ms": round(statistics.median(times), 1),
            "Chromium ms": statistics.median(in_browser),
            "slowest, ms": [round(max(times)), max(in_browser)],
        }
    return results


PAGES = {
    "manga": _books(*MANGA),
    "colour": _books("Craphound", "PepperCarrot", *COMICSCENE),
    "large": _large,
    "spreads": _spreads,
    "strips": _strips,
    "hard": _hard,
}

if __name__ == "__main__":
    parts = {name: partial(_compared, pages, "lite", MODELS["lite"]) for name, pages in PAGES.items()}
    yolo = partial(_compared, _books("balloon_dream"), "yolo", MODELS["yolo"])
    main(__doc__, parts | {"yolo": yolo, "trained": trained, "speed": speed})
