"""What the benchmarks share: their options, their corpora, and running a command against the clock."""

import argparse
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.release import write_release
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.files import write_json
from komatrain.parallel import cores
from komatrain.workflows.prepare import prepare

MANGA = ("tojime_no_siora", "rasetugari", "tencho_isoro", "balloon_dream")
COMICSCENE = ("Champ", "Treasure_Comics")
SEEDS = (0, 1, 2)
KOMATRAIN = (sys.executable, "-m", "komatrain")


def spread(values: Sequence[float], digits: int = 1) -> str:
    """The mean and the range."""
    return f"{sum(values) / len(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float
    stdout: str


def timed(*command: object, env: Mapping[str, str] | None = None) -> Timing:
    """Wall time from process start, and the peak memory of the process and its children."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(
        [str(part) for part in command], stdout=subprocess.PIPE, text=True, env=os.environ | dict(env or {})
    ) as process:
        while True:
            try:
                stdout = process.communicate(timeout=0.1)[0]
                break
            except subprocess.TimeoutExpired:
                with suppress(psutil.Error):
                    peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
    if process.returncode:
        sys.exit(f"Failed: {' '.join(map(str, command))}\n{stdout[-2000:]}")
    return Timing(time.perf_counter() - started, peak / 1e9, stdout)


@dataclass(frozen=True)
class Bench:
    data: Path
    out: Path
    minutes: float | None

    def books(self, *names: str) -> list[Path]:
        return [self.data / "books" / f"{name}.jsonl" for name in names]

    def corpus(self, name: str, sources: Sequence[Path], **options: object) -> Corpus:
        path = self.out / "corpora" / name
        return Corpus.load(path) if path.exists() else prepare(sources, path, **options)

    def manga109_layout(self, copies: int = 1) -> Path:
        path = self.out / f"manga109-x{copies}"
        if not path.exists():
            write_release(path, self.books(*MANGA), copies)
        return path

    def task_corpus(self, task: str) -> Corpus:
        if task == "text":
            return self.corpus("text", [self.manga109_layout()], val=["balloon_dream"], style="manga")
        return self.corpus("panel", self.books(*MANGA, *COMICSCENE), val=["balloon_dream", "Treasure_Comics"])

    def trained(self, task: str) -> Path:
        """The run that `quality TASK-from-starter` leaves."""
        return self.out / "runs" / f"{task}-from-starter"

    def train(
        self, recipe: object, name: str, corpus: Corpus, *settings: str, env: Mapping[str, str] | None = None
    ) -> tuple[Path, Timing]:
        run = self.out / "runs" / name
        return run, timed(
            *KOMATRAIN, "train", recipe, f"data={corpus.folder}", f"out={run}", *settings, "--overwrite", env=env
        )


def main(description: str | None, parts: Mapping[str, Callable[[Bench], object]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(parts)} (default: all)")
    parser.add_argument(
        "--data", type=Path, required=True, help="the public data, laid out as docs/performance.md says"
    )
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "out")
    parser.add_argument("--minutes", type=float, help="replaces each training run's time budget")
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    bench = Bench(options.data.resolve(), options.out.resolve(), options.minutes)
    for name in options.parts or parts:
        result = {"part": name, "machine": platform.machine(), "cores": cores(), "result": parts[name](bench)}
        write_json(bench.out / "results" / f"{Path(sys.argv[0]).stem}-{name}.json", result)
        print(json.dumps(result, indent=1), flush=True)
