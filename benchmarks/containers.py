"""How `predict`'s cost grows with the pages of one book, by container. Needs the `archives` extra."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

import libarchive
import numpy as np
from PIL import Image

from benchmarks.setting import Bench, main
from komatrain.datasets.io.images import encode
from komatrain.workflows.predict import predict, predict_to_file

COUNTS = (100, 1000)
SIZE = (200, 300)


def _write_paged(path: Path, count: int) -> None:
    blank = Image.new("L", SIZE, 255)
    blank.save(path, save_all=True, append_images=[blank] * (count - 1))


def _write_archive(path: Path, count: int) -> None:
    """Faint noise, so that the pages are blank to a detector but cost something to unpack."""
    rng = np.random.default_rng(0)
    with libarchive.file_writer(str(path), "7zip" if path.suffix == ".cb7" else "zip") as archive:
        for number in range(count):
            page = encode(rng.integers(248, 256, SIZE[::-1], dtype=np.uint8), ".png")
            archive.add_file_from_memory(f"{number}.png", len(page), page)


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return round(time.process_time() - started, 2)


def growth(bench: Bench) -> dict[str, object]:
    """CPU seconds for blank pages, so that reading them is all the work. Imports are left out."""
    folder = bench.out / "containers"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    _write_paged(folder / "warm-up.pdf", 1)
    list(predict(folder / "warm-up.pdf", "panel"))
    writers = {"pdf": _write_paged, "tif": _write_paged, "cbz": _write_archive, "cb7": _write_archive}
    results: dict[str, object] = {}
    for suffix, write in writers.items():
        seconds = []
        for count in COUNTS:
            write(book := folder / f"{count}.{suffix}", count)
            seconds.append(_cpu_seconds(lambda book=book: predict_to_file(book, "panel", f"{book}.jsonl")))
        results[suffix] = {"pages": COUNTS, "cpu_seconds": seconds, "ratio": round(seconds[1] / seconds[0], 1)}
    return results


def sliver(bench: Bench) -> dict[str, object]:
    """CPU seconds to refuse an image of 4 x 400,000 px, and to run a strip of 800 x 100,000."""
    bench.out.mkdir(parents=True, exist_ok=True)
    results: dict[str, object] = {}
    for size in ((40, 60), (4, 400_000), (800, 100_000)):  # the first pays for the imports
        strip = Image.new("L", size, 255)
        for top in range(0, size[1], 1000):
            strip.paste(0, (size[0] // 4, top, size[0] // 2, top + 600))
        strip.save(path := bench.out / "sliver.png")
        refusals: list[Exception] = []
        seconds = _cpu_seconds(lambda path=path, to=refusals: list(predict(path, "panel", unreadable=to.append)))
        results[f"{size[0]}x{size[1]}"] = {"cpu_seconds": seconds, "refused": bool(refusals)}
    return results


if __name__ == "__main__":
    main(__doc__, {"growth": growth, "sliver": sliver})
