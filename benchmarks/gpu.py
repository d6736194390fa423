"""Both families against stock Ultralytics, tuned, on one GPU: generated pages, no pretraining, equal schedules."""

import argparse
import json
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks.families import recipe_of
from benchmarks.peer import TUNED_FOR_GPU, stock, yolo_copy
from benchmarks.race import Curve, curve_of
from benchmarks.setting import Bench
from komatrain.callbacks.pace import busy_share, mean_busy
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.files import write_json
from komatrain.models.hardware import choose_hardware
from komatrain.parallel import cores
from komatrain.workflows.generate import generate

PEER = "stock, tuned"
NEARLY = 0.95
"""The finish is this part of stock's best ready, which itself is partly luck."""
SNAPSHOTS = {"every": 0.5, "growth": 0.15}


@dataclass(frozen=True)
class Entry:
    curve: Curve
    first_update: float
    """Like the curve's times, in seconds from process start."""
    samples_per_second: float
    busy: float | None

    def reaches(self, finish: float) -> float | None:
        return next((at for at, ready in self.curve if ready >= finish), None)


@contextmanager
def _busy_readings() -> Iterator[list[tuple[float, float | None]]]:
    """Each with the seconds since this began."""
    readings: list[tuple[float, float | None]] = []
    started, done = time.time(), threading.Event()

    def read() -> None:
        while torch.cuda.is_available() and not done.wait(0.1):
            readings.append((time.time() - started, busy_share()))

    (reader := threading.Thread(target=read)).start()
    try:
        yield readings
    finally:
        done.set()
        reader.join()


def _entry(curve: Curve, updates: list[float], batch: int, readings: list[tuple[float, float | None]]) -> Entry:
    """Speed and the busy share are from the first update to the last, so they bear any validation between."""
    during = [busy for at, busy in readings if updates[0] <= at <= updates[-1]]
    rate = batch * (len(updates) - 1) / max(updates[-1] - updates[0], 1e-9)
    return Entry(curve, updates[0], rate, mean_busy(during))


def run_ours(bench: Bench, corpus: Corpus, task: str, family: str, seconds: float, *more: str) -> Entry:
    """The recipe as it is, with a cold cache."""
    folder = bench.out / "gpu" / f"{task}-{family}"
    shutil.rmtree(folder, ignore_errors=True)
    probe = {"class_path": "benchmarks.probes.LateSnapshots", "init_args": {"folder": str(folder), **SNAPSHOTS}}
    recipe, weights = recipe_of(family, task)
    settings = (weights, f"train.minutes={seconds / 60}", f"cache.dir={folder / 'cache'}", "train.generated=0", *more)
    with _busy_readings() as readings:
        bench.train(recipe, f"gpu-{folder.name}", corpus, *settings, f"trainer.callbacks={json.dumps([probe])}")
    timed = json.loads((folder / "updates.json").read_text(encoding="utf-8"))
    return _entry(curve_of(folder, corpus, task, until=None), timed["seconds"], timed["batch"], readings)


def run_stock(bench: Bench, corpus: Corpus, task: str, data: str, seconds: float, settings: dict[str, object]) -> Entry:
    """Its budget starts at its first epoch, and ours when the command does, so it has somewhat longer."""
    settings = settings | {"time": seconds / 3600}
    if not torch.cuda.is_available():
        settings |= {"amp": False, "batch": 4, "nbs": 4}
    job = {"weights": "yolo11n.yaml", "data": data, "seconds": 10 * seconds + 60, "to_the_end": True, **SNAPSHOTS}
    with _busy_readings() as readings:
        folder, timing = stock(bench, f"gpu-{task}", "train", settings=settings, **job)
    updates = json.loads(timing.stdout.splitlines()[-1])
    return _entry(curve_of(folder, corpus, task, until=None), updates, int(settings["batch"]), readings)


def standings(entries: dict[str, Entry]) -> dict[str, object]:
    peer = entries[PEER]
    finish = NEARLY * max(ready for _, ready in peer.curve)
    peers_time = peer.reaches(finish)

    def row(entry: Entry) -> dict[str, object]:
        at = entry.reaches(finish) if finish else None
        training = at and at - entry.first_update
        return {
            "seconds to the finish": at,
            "times sooner than stock": at and round(peers_time / at, 1),
            "the same from the first update": training and round((peers_time - peer.first_update) / training, 1),
            "first update at": round(entry.first_update, 1),
            "best ready": round(max(ready for _, ready in entry.curve), 3),
            "samples a second": round(entry.samples_per_second),
            "GPU busy": entry.busy and round(entry.busy, 2),
            "curve": " ".join(f"{at:.1f}s:{ready:.0%}" for at, ready in entry.curve),
        }

    return {"finish": round(finish, 3)} | {name: row(entry) for name, entry in entries.items()}


def race(bench: Bench, corpus: Corpus, task: str, seconds: float, *more: str) -> dict[str, object]:
    entries = {PEER: run_stock(bench, corpus, task, yolo_copy(bench, corpus, task), seconds, TUNED_FOR_GPU[task])}
    return standings(
        entries | {family: run_ours(bench, corpus, task, family, seconds, *more) for family in ("yolo", "lite")}
    )


def generated(bench: Bench, pages: int) -> Corpus:
    """Each page is a book of its own, and a sixth of them validate."""
    path = bench.out / "corpora" / f"generated-{pages}"
    return Corpus.load(path) if path.exists() else generate(path, books=pages, pages=1, val_books=max(1, pages // 6))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="for komatrain's runs")
    parser.add_argument("--task", choices=("text", "panel"), action="append", help="default: both")
    parser.add_argument("--seconds", type=float, default=30, help="each run's schedule")
    parser.add_argument("--pages", type=int, default=240)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "out")
    options = parser.parse_args()
    bench = Bench(Path(), options.out.resolve(), None)
    corpus = generated(bench, options.pages)
    machine = {
        "device": str(choose_hardware()),
        "torch": str(torch.__version__),
        "cores": cores(),
        "settings": options.settings,
    }
    for task in options.task or ("text", "panel"):
        result = {"part": task, **machine, "result": race(bench, corpus, task, options.seconds, *options.settings)}
        write_json(bench.out / "results" / f"gpu-{task}.json", result)
        print(json.dumps(result, indent=1), flush=True)


if __name__ == "__main__":
    main()
