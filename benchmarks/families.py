"""lite against YOLO11n, with no pretraining."""

import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from benchmarks.setting import KOMATRAIN, MANGA, SEEDS, Bench, main, spread, timed
from komatrain.comparison.latency import milliseconds_a_page
from komatrain.files import write_file
from komatrain.models.loading import load_detector
from komatrain.parallel import threaded_map
from komatrain.runs.folder import RunFolder
from komatrain.workflows.export import export

TASKS = ("text", "panel")
MINUTES = {"yolo": 15, "lite": 5}


def recipe_of(family: str, task: str) -> tuple[str, str]:
    return (task, "model.weights=yolo11n.yaml") if family == "yolo" else (f"{task}-lite", "model.weights=lite")


def one_core_run(bench: Bench, family: str, task: str, seed: int) -> RunFolder:
    """With a cold cache. A finished run is kept, since all of them together take an hour."""
    name = f"{task}-{family}-{seed}"
    run = RunFolder(bench.out / "runs" / name)
    if not (run.exists and run.record.finished):
        cache = bench.out / f"cache-{name}"
        shutil.rmtree(cache, ignore_errors=True)
        recipe, weights = recipe_of(family, task)
        settings = (weights, f"seed={seed}", f"train.minutes={bench.minutes or MINUTES[family]}", f"cache.dir={cache}")
        one_core = {"KOMATRAIN_CORES": "1", "OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
        bench.train(recipe, name, bench.task_corpus(task), *settings, "train.patience=0", env=one_core)
        shutil.rmtree(cache)
    return run


def quality(bench: Bench) -> dict[str, object]:
    """Each run has one core, and as many go at once as there are cores."""
    for task in TASKS:
        bench.task_corpus(task)
    jobs = list(product(MINUTES, TASKS, SEEDS))
    runs = dict(zip(jobs, threaded_map(lambda job: one_core_run(bench, *job), jobs), strict=True))
    results = {}
    for family, task in product(MINUTES, TASKS):
        histories = [runs[family, task, seed].results() for seed in SEEDS]
        best = [max(rows, key=lambda row: row["val/ready"]) for rows in histories]
        results[f"{task}, {family}"] = {
            "best ready": spread([100 * row["val/ready"] for row in best]),
            "its crop area": spread([row["val/area_ratio"] for row in best], 2),
            "last epoch's ready": spread([100 * rows[-1]["val/ready"] for rows in histories]),
            "epochs": spread([len(rows) for rows in histories], 0),
            "updates": spread([rows[-1]["updates"] for rows in histories], 0),
        }
    return results


def _updates_a_second(bench: Bench, family: str, task: str, *settings: str) -> float:
    """Over a few seconds past the warm-up, with the pages cached, and batches made on the clock."""
    recipe, weights = recipe_of(family, task)
    clock = "trainer.callbacks=[benchmarks.probes.UpdateRate]"
    steady = (weights, "train.minutes=2", "train.generated_pages=20", "train.repeats=99", clock)
    corpus = bench.corpus("few", bench.books(MANGA[0]), val=[f"{MANGA[0]}:24-26"], test=[f"{MANGA[0]}:27-45"])
    stdout = bench.train(recipe, "rate", corpus, *steady, *settings)[1].stdout
    return float(json.loads(stdout.splitlines()[0]))


def rate(bench: Bench) -> dict[str, object]:
    results = {}
    for task, precision in product(TASKS, ("bf16", "fp32")):
        rates = {
            family: 8 * _updates_a_second(bench, family, task, f"trainer.precision={precision}") for family in MINUTES
        }
        results[f"{task}, {precision}"] = {
            **{f"{family}, samples a second": round(own) for family, own in rates.items()},
            "ratio": round(rates["lite"] / rates["yolo"], 1),
        }
    return results


def crowded(bench: Bench) -> dict[str, object]:
    results = {}
    for family in MINUTES:
        idle = _updates_a_second(bench, family, "text")
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
            try:
                beside = _updates_a_second(bench, family, "text")
            finally:
                other.kill()
        results[family] = {
            "idle": round(idle, 1),
            "beside a busy core": round(beside, 1),
            "share": round(beside / idle, 2),
        }
    return results


def _trained(bench: Bench, family: str) -> list[Path]:
    return [one_core_run(bench, family, task, SEEDS[0]).path for task in TASKS]


def predict(bench: Bench) -> dict[str, object]:
    """Text, panels and order on 712 pages, from process start, against the shipped YOLO models."""
    folder = bench.out / "pages-x4"
    images = [page.image for page in bench.corpus("all-manga", bench.books(*MANGA), val=MANGA).pages]
    for number, image in enumerate(images * 4):
        write_file(folder / f"{number}.jpg", Path(image).read_bytes())

    def seconds(models: Sequence[object]) -> float:
        named = [part for model in (*models, "order") for part in ("--model", model)]
        out = ("--out", bench.out / "predictions.jsonl", "--overwrite")
        return timed(*KOMATRAIN, "predict", folder, *named, "--direction", "rtl", *out).seconds

    runs = _trained(bench, "lite")
    times = {"yolo": seconds(TASKS), "lite": seconds(runs), "lite as ONNX": seconds([_exported(run) for run in runs])}
    return {name: {"seconds": round(own, 1), "ratio": round(times["yolo"] / own, 1)} for name, own in times.items()}


def _exported(run: Path) -> Path:
    path = run / "best-fp32.onnx"
    if not path.exists():
        export(run, "onnx")
    return path


def latency(bench: Bench) -> dict[str, object]:
    """ONNX in fp32 on one core, from decoded pixels to boxes, on the validation manga's own pages."""
    pages = bench.corpus("all-manga", bench.books(*MANGA), val=MANGA).pages[-8:]
    results = {}
    for task, *runs in zip(TASKS, _trained(bench, "yolo"), _trained(bench, "lite"), strict=True):
        networks = [load_detector(_exported(run)) for run in runs]
        yolo, lite = (statistics.median(milliseconds_a_page(network, pages) for _ in range(3)) for network in networks)
        results[task] = {"yolo ms": round(yolo, 1), "lite ms": round(lite, 1), "share": round(lite / yolo, 2)}
    return results


if __name__ == "__main__":
    main(__doc__, {"quality": quality, "rate": rate, "crowded": crowded, "predict": predict, "latency": latency})
