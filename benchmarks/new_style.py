"""Adding a style: webtoons, phone photos and choosing pages."""

from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import mean

import numpy as np
from msgspec.structs import replace

from benchmarks.quality import figures
from benchmarks.setting import MANGA, Bench, main
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.corpus.splits import as_entries
from komatrain.datasets.io.images import encode, load_page
from komatrain.datasets.training.phone_photos import PHONE_EFFECTS
from komatrain.evaluation.ready import READY, Truth, stacked
from komatrain.files import write_file
from komatrain.geometry import as_boxes
from komatrain.inference.overlay import draw_regions
from komatrain.labels import TEXT
from komatrain.pages import Page, read_pages, write_pages
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.generate import generate
from komatrain.workflows.predict import predict
from komatrain.workflows.prepare import prepare
from komatrain.workflows.suggest import suggest
from komatrain.workflows.train import train


def _before_and_after(old: Path, new: Path, **corpora: Corpus) -> dict[str, object]:
    return {
        f"{name} {when}": figures(run, corpus, "text")
        for name, corpus in corpora.items()
        for when, run in (("before", old), ("after", new))
    }


def webtoons(bench: Bench) -> dict[str, object]:
    """30 strips train and 8 choose the checkpoint. The figures are from 12 others."""
    corpus = generate(
        bench.out / "webtoons", styles=["webtoon"], books=25, pages=2, val_books=4, test_books=6, overwrite=True
    )
    runs = {
        task: bench.train(task, f"webtoon-{task}", corpus, f"train.minutes={bench.minutes or 1.5}")[0]
        for task in ("text", "panel")
    }
    panels = [(region, page) for page in corpus.split("test") for region in page.labelled("panel")]
    tall = sum(region.box[3] - region.box[1] > 1.41 * page.width for region, page in panels)
    return {task: figures(run, corpus, task, split="test") for task, run in runs.items()} | {
        "panels taller than a tile": f"{tall} of {len(panels)}"
    }


def phone(bench: Bench) -> dict[str, object]:
    corpus, results = bench.task_corpus("text"), {}
    for name, chance in (("plain", 0), ("phone", 0.5)):
        run, _ = bench.train("text", name, corpus, f"augment.phone={chance}", f"train.minutes={bench.minutes or 1}")
        score = evaluate(run, corpus.folder, stress=True)[0].text
        lost = mean(score.ready - score.stress[effect] for effect in (*PHONE_EFFECTS, "all mixed"))
        results[name] = {"clean": round(score.ready, 4), "mean loss": round(lost, 4)} | {
            k: round(v, 3) for k, v in score.stress.items()
        }
    return results


def _unlabelled(bench: Bench, pages: list[Page]) -> Path:
    write_pages(path := bench.out / "pool.jsonl", (replace(page, annotated=(), regions=()) for page in pages))
    return path


def _suggested(bench: Bench, pool: list[Page]) -> list[Page]:
    task = suggest(_unlabelled(bench, pool), "text", bench.out / "task", count=10, overwrite=True)
    return [page for page in pool if page.name in {own.name for own in task}]


def _taught_by(bench: Bench, picked: list[Page], others: list[Page], seed: int) -> float:
    """Ready on the other pages after one short epoch, so that no choice of checkpoint comes into it."""
    pages, sides = [*picked, *others], ["train"] * len(picked) + ["val"] * len(others)
    Corpus(folder := bench.out / "picked", pages, as_entries(pages, sides), []).save(folder)
    settings = [f"data={folder}", f"out={bench.out / 'runs' / 'picked'}", "train.epochs=1", f"seed={seed}"]
    run = train("text", [*settings, "train.repeats=100"], overwrite=True)
    return round(run.results()[-1]["val/ready"], 4)


def picking(bench: Bench) -> dict[str, object]:
    """Each seed parts the books' pages in two. Ten of one half adapt the starter, and the other half scores it."""
    results: dict[str, list[float]] = defaultdict(list)
    for seed in range(4):
        pages, rng = [page for book in bench.books(*MANGA, "Craphound") for page in read_pages(book)], Random(seed)
        rng.shuffle(pages)
        pool, others = pages[::2], pages[1::2]
        for name, picked in {"suggest": _suggested(bench, pool), "random": rng.sample(pool, 10)}.items():
            results[name].append(_taught_by(bench, picked, others, seed))
    return {name: {"mean": round(mean(ready), 4), "by seed": ready} for name, ready in results.items()}


def errors_picked(bench: Bench) -> dict[str, object]:
    """Do the ten pages that `suggest` picks from a book hold more of the text model's errors? It trains nothing."""
    results = {}
    for book in bench.books(*MANGA, "Craphound", "PepperCarrot"):
        truth = Truth.where_annotated(read_pages(book), TEXT)
        found = predict(_unlabelled(bench, truth.pages), "text")
        crops = stacked([as_boxes(region.crop for region in page.labelled("text")) for page in found])
        errors = np.bincount(truth.page, truth.judge(*crops).verdict != READY, len(truth.pages))
        regions = np.bincount(truth.page, minlength=len(truth.pages))
        chosen = [truth.pages.index(page) for page in _suggested(bench, truth.pages)]
        results[book.stem] = {
            name: {
                "suggest": int(counts[chosen].sum()),
                "expected at random": round(len(chosen) * float(counts.mean()), 1),
            }
            for name, counts in (("regions", regions), ("not ready", errors))
        }
    return results


def pictures(bench: Bench) -> dict[str, object]:
    """The manual's before and after. The model starts from nothing, since the starters know every generated style."""
    manga = generate(bench.out / "drawn-manga", styles=["manga"], books=12, pages=6, val_books=3, overwrite=True)
    western = generate(bench.out / "drawn-western", styles=["western"], books=1, pages=20, seed=1, overwrite=True)
    book, minutes = western.pages[0].book, f"train.minutes={bench.minutes or 1}"
    western = prepare(western.folder, bench.out / "drawn-ten", val=[f"{book}:10-19"], overwrite=True)
    old, _ = bench.train("text", "drawn-manga", manga, "model.weights=yolo11n.yaml", minutes)
    new, _ = bench.train("text", "drawn-both", western, f"model.weights={old}", "train.lr=0.003", minutes)
    page = min(western.split("val"), key=lambda page: abs(len(page.labelled("text")) - 10))
    halves = []
    for run in (old, new):
        found = next(predict(_unlabelled(bench, [page]), run))
        boxed = replace(found, regions=tuple(replace(region, crop=None) for region in found.regions))
        halves.append(draw_regions(boxed, load_page(page, 0.7)))
    write_file(bench.out / "results" / "new-style.jpg", encode(np.hstack(halves), ".jpg", 85))
    return _before_and_after(old, new, manga=manga, western=western)


if __name__ == "__main__":
    main(
        __doc__,
        {
            "webtoons": webtoons,
            "phone": phone,
            "suggest": picking,
            "suggest-errors": errors_picked,
            "pictures": pictures,
        },
    )
