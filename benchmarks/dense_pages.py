"""Time and memory on pages of 300 regions, at 60 pages and at ten times that."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.setting import KOMATRAIN, Bench, main, timed
from komatrain.geometry import Array, as_box
from komatrain.pages import Page, Region, write_pages

REGIONS = 300
SEARCH = """
import sys
from komatrain.comparison.candidates import load_candidate
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.evaluation.operating_point import search
from komatrain.evaluation.ready import Truth
corpus = Corpus.load(sys.argv[1])
found = load_candidate(sys.argv[2], corpus, {}).found_on(corpus.pages, "text")
search(Truth(corpus.pages, corpus.spec("text")), found)
"""


def _regions(boxes: Array, scores: list[float | None]) -> tuple[Region, ...]:
    return tuple(Region("text", as_box(box), score=score) for box, score in zip(boxes, scores, strict=True))


def _dense(bench: Bench, count: int) -> tuple[Path, Path]:
    """A corpus of boxes scattered at random, so that many overlap, and noisy predictions for it."""
    rng = np.random.default_rng(0)
    labels, predictions = [], []
    for number in range(count):
        corners = rng.uniform(10, (1550, 2250), (REGIONS, 2))
        boxes = np.hstack([corners, corners + rng.uniform(30, 80, corners.shape)])
        regions = _regions(boxes, [None] * REGIONS)
        page = Page(
            book=f"b{number % 10}",
            page=number,
            image=None,
            width=1654,
            height=2339,
            annotated=("text",),
            regions=regions,
        )
        labels.append(page)
        scores = rng.uniform(0.05, 1, REGIONS).round(3).tolist()
        predictions.append(replace(page, regions=_regions(boxes + rng.normal(0, 2, boxes.shape), scores)))
    labels_file, predictions_file = (bench.out / f"dense-{count}-{part}.jsonl" for part in ("labels", "predictions"))
    write_pages(labels_file, labels)
    write_pages(predictions_file, predictions)
    corpus = bench.corpus(f"dense-{count}", [labels_file], val=[f"b{n}" for n in range(10)])
    return corpus.folder, predictions_file


def cost(job: str, bench: Bench) -> dict[str, object]:
    results = {}
    for count in (60, 600):
        corpus, predictions = _dense(bench, count)
        report = ("--report", bench.out / "dense.html", "--overwrite")
        commands = {
            "audit": (*KOMATRAIN, "audit", corpus),
            "report": (*KOMATRAIN, "evaluate", predictions, "--data", corpus, *report),
            "search": (sys.executable, "-c", SEARCH, corpus, predictions),
        }
        timing = timed(*commands[job])
        results[f"{count} pages"] = {"s": round(timing.seconds, 1), "MB": round(1000 * timing.peak_gb)}
    return results


if __name__ == "__main__":
    main(__doc__, {job: partial(cost, job) for job in ("audit", "report", "search")})
