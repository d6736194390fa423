"""Time to 70% ready from process start, with no pretraining: lite against stock Ultralytics, tuned."""

import json
import shutil
from functools import partial
from pathlib import Path

from benchmarks.families import recipe_of
from benchmarks.peer import TUNED, stock, yolo_copy
from benchmarks.setting import SEEDS, Bench, main, spread
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.page_scale import working_pixels
from komatrain.evaluation.operating_point import judge_at, search
from komatrain.evaluation.ready import Truth
from komatrain.evaluation.report import Chart, draw_chart
from komatrain.files import write_file
from komatrain.inference.detection import detect
from komatrain.labels import spec_of
from komatrain.models.loading import load_detector
from komatrain.parallel import cores

USABLE = 0.7
SECONDS = 120
"""Every schedule is stretched to this."""
SNAPSHOTS = {"every": 1, "until": 28}
STOCK_SNAPSHOT_SECONDS = 4
STOCK_UNTIL = 100
Curve = list[tuple[float, float]]


def curve_of(folder: Path, corpus: Corpus, task: str, until: float | None = USABLE) -> Curve:
    """Each snapshot at its own best operating point, up to the first that is usable. Scoring costs a run no time."""
    truth = Truth(corpus.split("val"), spec_of(task))
    pixels = {}
    curve = []
    for snapshot in sorted(folder.glob("at-*")):
        network = load_detector(snapshot)
        pixels = pixels or {page.name: working_pixels(page, network.info.size) for page in truth.pages}
        found = [one[task] for one in detect(network, truth.pages, lambda page, _, pixels=pixels: pixels[page.name])]
        curve.append((float(snapshot.stem.removeprefix("at-")), judge_at(search(truth, found), truth, found).ready))
        if until and curve[-1][1] >= until:
            break
    return curve


def _lite(bench: Bench, task: str, seed: int) -> Curve:
    """The recipe as it is, with a cold cache. The run is ended early, which doesn't change its schedule."""
    corpus, folder = bench.task_corpus(task), bench.out / "race"
    shutil.rmtree(folder, ignore_errors=True)
    probe = {"class_path": "benchmarks.probes.Snapshots", "init_args": {"folder": str(folder), **SNAPSHOTS}}
    recipe, weights = recipe_of("lite", task)
    settings = (weights, f"seed={seed}", f"train.minutes={SECONDS / 60}", f"cache.dir={folder / 'cache'}")
    bench.train(recipe, "race", corpus, *settings, f"trainer.callbacks={json.dumps([probe])}")
    return curve_of(folder, corpus, task)


def _stock(bench: Bench, task: str, seed: int) -> Curve:
    corpus = bench.task_corpus(task)
    # `time` stretches stock's schedule to the budget, less its start-up. Its bf16 and channels-last are CUDA-only.
    settings = TUNED[task] | {"time": (SECONDS - 8) / 3600, "seed": seed}
    job = {"weights": "yolo11n.yaml", "data": yolo_copy(bench, corpus, task), "every": STOCK_SNAPSHOT_SECONDS}
    folder, _ = stock(bench, f"{task}-tuned", "train", settings=settings, threads=cores(), seconds=STOCK_UNTIL, **job)
    return curve_of(folder, corpus, task)


def race(task: str, bench: Bench) -> dict[str, object]:
    """A run that never gets there counts as the time of its last snapshot, and is listed."""
    curves = {"lite": [_lite(bench, task, seed) for seed in SEEDS]}
    curves["stock, tuned"] = [_stock(bench, task, seed) for seed in SEEDS]
    lines = {name: ([at for at, _ in own[0]], [ready for _, ready in own[0]]) for name, own in curves.items()}
    chart = Chart(f"{task}: no pretraining, seed {SEEDS[0]}", "seconds from process start", lines)
    write_file(bench.out / "results" / f"race-{task}.svg", draw_chart(chart))
    seconds = {name: [curve[-1][0] for curve in own] for name, own in curves.items()}
    return {
        name: {
            "seconds": spread(own),
            "times sooner than stock": round(sum(seconds["stock, tuned"]) / sum(own), 1),
            "best ready of the runs that never got there": [
                round(max(ready for _, ready in curve), 3) for curve in curves[name] if curve[-1][1] < USABLE
            ],
            "curves": [" ".join(f"{at:.0f}s:{ready:.0%}" for at, ready in curve) for curve in curves[name]],
        }
        for name, own in seconds.items()
    }


if __name__ == "__main__":
    main(__doc__, {task: partial(race, task) for task in ("text", "panel")})
