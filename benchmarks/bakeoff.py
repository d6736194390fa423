"""Our detectors against other tools, and every export. Run the `from-starter` parts of `quality` first."""

import csv
import os
import subprocess
from functools import partial

import numpy as np
from msgspec.structs import asdict, replace

from benchmarks.setting import MANGA, Bench, main
from komatrain.cli import printing
from komatrain.datasets.io.images import Address, load_image, load_page, resized
from komatrain.datasets.spreads import has_gutter
from komatrain.pages import Page, Region, read_pages, write_pages
from komatrain.parallel import threaded_map
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.export import PRECISIONS, export


def tesseract_words(page: Page, language: str) -> Page:
    """Sparse-text mode, since a comic page has no columns to find."""
    command = [
        "tesseract",
        page.image,
        "-",
        "-l",
        language,
        "--psm",
        "12" if language.endswith("vert") else "11",
        "tsv",
    ]
    table = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | {"OMP_THREAD_LIMIT": "1"}
    ).stdout
    words = []
    for row in csv.DictReader(table.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE):
        x, y, width, height = (int(row[name]) for name in ("left", "top", "width", "height"))
        if row["level"] == "5" and (row["text"] or "").strip():
            words.append(Region("text", (x, y, x + width, y + height), score=max(0.0, float(row["conf"])) / 100))
    return replace(page, annotated=("text",), regions=tuple(words))


def _shown(results: list, label: str) -> dict[str, float]:
    printing.evaluation([replace(one, labels={label: one.labels[label]}) for one in results])
    return {one.candidate: round(one.labels[label].ready, 4) for one in results}


def panels(bench: Bench) -> dict[str, object]:
    corpus, kumiko = bench.task_corpus("panel"), bench.data / "predictions" / "kumiko"
    (fixed,) = evaluate(kumiko, corpus.folder, pad="uniform:0.02")
    results = evaluate(
        [bench.trained("panel"), kumiko, "classical"],
        corpus.folder,
        order="order",
        report=bench.out / "panels.html",
        overwrite=True,
    )
    return _shown(results, "panel") | {
        "kumiko at uniform:0.02": {book: round(own.ready, 4) for book, own in fixed.panel.books.items()}
    }


def text(bench: Bench) -> dict[str, object]:
    results = {}
    for book, language, model in (
        ("balloon_dream", "jpn_vert", bench.trained("text")),
        ("Craphound", "eng", "text"),
    ):
        corpus, words = (
            bench.corpus(f"only-{book}", bench.books(book), val=[book]),
            bench.out / f"tesseract-{book}.jsonl",
        )
        if not words.exists():
            write_pages(words, threaded_map(partial(tesseract_words, language=language), corpus.pages))
        results[book] = _shown(evaluate([model, words, "classical"], corpus.folder, merge_fragments=True), "text")
        results[book]["tesseract's words, not merged"] = round(evaluate(words, corpus.folder)[0].text.ready, 4)
    return results


def spreads(bench: Bench) -> dict[str, str]:
    """The wide pages are real pages turned on their side."""
    joined = [load_image(Address(str(path))) for path in (bench.manga109_layout() / "images").rglob("*.jpg")]
    wide = [
        np.ascontiguousarray(np.rot90(load_page(page)))
        for book in bench.books(*MANGA, "Craphound")
        for page in read_pages(book)
    ]

    def split(pictures: list, size: int) -> int:
        return sum(has_gutter(resized(one, round(size * one.shape[1] / len(one)), size)) for one in pictures)

    return {
        f"{name}, at {size} px": f"{split(own, size)} of {len(own)}"
        for name, own in (("spreads found", joined), ("wide pages taken for one", wide))
        for size in (384, 896)
    }


def exports(to: str, bench: Bench) -> list[dict[str, object]]:
    runs = [bench.trained(task) for task in ("text", "panel")]
    return [
        {"run": run.name} | asdict(export(run, to, precision=one, overwrite=True))
        for run in runs
        for one in PRECISIONS[to]
    ]


if __name__ == "__main__":
    main(
        __doc__,
        {
            "panels": panels,
            "text": text,
            "spreads": spreads,
            "onnx": partial(exports, "onnx"),
            "tflite": partial(exports, "tflite"),
        },
    )
