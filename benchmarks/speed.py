"""komatrain against stock Ultralytics, one after the other: same machine, data, architecture and starting weights."""

import json
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.peer import EXPERT, stock, yolo_copy
from benchmarks.setting import KOMATRAIN, MANGA, Bench, main, timed
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.generated.look import STYLES
from komatrain.datasets.io.images import encode, load_page
from komatrain.datasets.page_scale import working_pixels
from komatrain.evaluation.operating_point import judge_at, search
from komatrain.evaluation.ready import Truth
from komatrain.files import write_file
from komatrain.inference.detection import detect
from komatrain.labels import spec_of
from komatrain.models.hardware import choose_hardware
from komatrain.models.loading import load_detector
from komatrain.models.locating import require_model_file
from komatrain.pages import read_pages, write_pages
from komatrain.parallel import cores
from komatrain.runs.folder import RunFolder
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.generate import generate


def throughput(architecture: str, size: int, bench: Bench) -> dict[str, object]:
    """Whole pages a second, past the warm-up. The peer is stock as shipped on a CPU, and tuned on a GPU."""
    corpus, hardware = bench.task_corpus("text"), choose_hardware()
    on_gpu, batch = hardware.device == "cuda", 16 if hardware.device == "cuda" else 4
    if not on_gpu:  # a few pages are enough to time, and keep an epoch short
        corpus = bench.corpus("few", bench.books(MANGA[0]), val=[f"{MANGA[0]}:24-24"], test=[f"{MANGA[0]}:25-45"])
    settings = {"imgsz": size, "batch": batch} | (EXPERT | {"batch": batch, "nbs": batch} if on_gpu else {})
    job = {
        "weights": architecture,
        "data": yolo_copy(bench, corpus, "text"),
        "seconds": 600,
        "steps": 200 if on_gpu else 5,
    }
    _, timing = stock(bench, "throughput", "train", settings=settings, threads=cores() * on_gpu, **job)
    steps = json.loads(timing.stdout.splitlines()[-1])
    peer = batch / float(np.median(np.diff(steps[1:])))
    ours = (
        f"model.weights={architecture}",
        f"model.size={size}",
        "train.window=null",
        f"train.batch={batch}",
        "train.epochs=3",
    )
    rows = RunFolder(
        bench.train("text", "throughput", corpus, *ours, f"train.repeats={12 if on_gpu else 1}")[0]
    ).results()
    seconds = rows[-1]["seconds"] - rows[0]["seconds"]  # validation included
    own = batch * (rows[-1]["updates"] - rows[0]["updates"]) / seconds
    return {
        "hardware": str(hardware),
        "stock": round(peer, 2),
        "komatrain": round(own, 2),
        "ratio": round(own / peer, 2),
    }


def predict(bench: Bench) -> dict[str, object]:
    corpus, weights = bench.corpus("all-manga", bench.books(*MANGA), val=MANGA), require_model_file("text")
    images, out = [page.image for page in corpus.pages], bench.out / "predictions"
    out.mkdir(exist_ok=True)
    results: dict[str, object] = {}
    for copies in (1, 4):
        folder = bench.out / f"pages-x{copies}"
        for number, image in enumerate(images * copies if not folder.exists() else ()):
            write_file(folder / f"{number}.jpg", Path(image).read_bytes())
        files = images if copies == 1 else sorted(map(str, folder.iterdir()))
        inputs = sorted({Path(image).parent for image in files})
        job = {
            "weights": str(weights),
            "images": files,
            "size": load_detector(weights).info.size,
            "out": str(out / f"stock-{copies}.jsonl"),
        }
        peer = stock(bench, "predict", "predict", **job)[1].seconds
        own = timed(
            *KOMATRAIN, "predict", *inputs, "--model", weights, "--out", out / f"ours-{copies}.jsonl", "--overwrite"
        ).seconds
        results[f"{len(files)} pages"] = {
            "stock": round(peer, 1),
            "komatrain": round(own, 1),
            "ratio": round(peer / own, 2),
        }
    scores = evaluate([out / "stock-1.jsonl", out / "ours-1.jsonl"], corpus.folder, tune=True)
    return results | {
        "ready": dict(zip(("stock", "komatrain"), (round(one.text.ready, 4) for one in scores), strict=True))
    }


def callback(bench: Bench) -> dict[str, object]:
    """The full search over 100,000 regions, against the forward pass at the rate measured on the real pages."""
    results = {}
    for task in ("text", "panel"):
        pages, network = bench.corpus("all-manga", bench.books(*MANGA), val=MANGA).pages, load_detector(task)
        pixels = {page.name: working_pixels(page, network.info.size) for page in pages}
        started = time.perf_counter()
        found = [one[task] for one in detect(network, pages, lambda page, _, pixels=pixels: pixels[page.name])]
        forward, copies = time.perf_counter() - started, -(-100_000 // len(Truth(pages, spec_of(task))))
        truth, started = Truth(list(pages) * copies, spec_of(task)), time.perf_counter()
        judge_at(search(truth, found * copies), truth, found * copies)
        seconds = time.perf_counter() - started
        results[task] = {
            "regions": len(truth),
            "search s": round(seconds, 1),
            "share of forward": round(seconds / forward / copies, 4),
        }
    return results


def scale(bench: Bench) -> dict[str, object]:
    """Start-up, training rate and memory on corpora that nothing was tuned to."""
    copies = [f"balloon_dream_{n}" for n in range(1, 96)]
    small = bench.corpus(
        "20-pages", bench.books("balloon_dream"), val=["balloon_dream:16-19"], test=["balloon_dream:20-37"]
    )
    corpora = {
        "20 pages": small,
        "1,780 pages": bench.corpus("x10", [bench.manga109_layout(10)], val=["balloon_dream"], test=copies[:9]),
        "17,088 pages": bench.corpus("x96", [bench.manga109_layout(96)], val=["balloon_dream"], test=copies),
        "2,000 x 3,000 colour": _enlarged(bench),
        "strips and mixed shapes": bench.corpus(
            "shapes", [generate(bench.out / "strips", styles=STYLES, books=6, pages=4, overwrite=True).folder]
        ),
    }
    results = {}
    for name, corpus in corpora.items():
        if not corpus.split("val"):  # `prepare` keeps copies of test pages out of validation, but these are for timing
            corpus = Corpus(
                corpus.folder, corpus.pages, {**corpus.splits, "val": ["balloon_dream"], "test": []}, corpus.sources
            )
            corpus.save(corpus.folder)
        shutil.rmtree(cold := bench.out / "cold-cache", ignore_errors=True)
        settings = ("model.weights=yolo11n.yaml", f"cache.dir={cold}")
        start = bench.train("text", "scale", corpus, *settings, "train.minutes=0.001")[1]
        run, timing = bench.train("text", "scale", corpus, *settings, f"train.minutes={(start.seconds + 8) / 60}")
        rate = 8 * RunFolder(run).results()[-1]["updates"] / (timing.seconds - start.seconds)
        results[name] = {
            "one-step run s": round(start.seconds, 1),
            "windows/s": round(rate),
            "peak GB": round(timing.peak_gb, 2),
        }
    return results


def _enlarged(bench: Bench) -> Corpus:
    pages = []
    for page in read_pages(bench.books("Craphound")[0]):
        write_file(path := bench.out / "large" / f"{page.page}.jpg", encode(load_page(page, 2), ".jpg"))
        pages.append(replace(page, image=str(path)))  # `prepare` scales the boxes to the larger image
    write_pages(bench.out / "large" / "pages.jsonl", pages)
    return bench.corpus("large", [bench.out / "large" / "pages.jsonl"])


if __name__ == "__main__":
    main(
        __doc__,
        {
            "yolo11s-1024": partial(throughput, "yolo11s.yaml", 1024),
            "yolo11n-640": partial(throughput, "yolo11n.yaml", 640),
            "predict": predict,
            "callback": callback,
            "scale": scale,
        },
    )
