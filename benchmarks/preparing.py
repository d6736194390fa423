"""How the cost of `prepare` and `relink` grows with the number of books, when each has a `000.png`."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.setting import Bench, main
from komatrain.datasets.io.images import encode
from komatrain.files import write_file, write_json
from komatrain.workflows.prepare import prepare
from komatrain.workflows.relink import relink

PAGES_A_BOOK = 3


def _export(folder: Path, books: int) -> Path:
    rng = np.random.default_rng(0)
    names = [f"book {book}/{page:03d}.png" for book in range(books) for page in range(PAGES_A_BOOK)]
    for name in names:
        write_file(folder / "scans" / name, encode(rng.integers(0, 256, (48, 32), dtype=np.uint8), ".png"))
    dataset = {
        "images": [{"id": n, "file_name": name, "width": 32, "height": 48} for n, name in enumerate(names)],
        "annotations": [{"id": n, "image_id": n, "category_id": 1, "bbox": [2, 2, 20, 20]} for n in range(len(names))],
        "categories": [{"id": 1, "name": "text"}],
    }
    write_json(folder / "labels" / "coco.json", dataset)
    return folder / "labels" / "coco.json"


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def namesakes(bench: Bench) -> dict[str, object]:
    """CPU seconds in this process, so without Python's start-up."""
    result: dict[str, object] = {}
    for books in (100, 1000):
        folder = bench.out / f"namesakes-{books}"
        shutil.rmtree(folder, ignore_errors=True)
        labels = _export(folder, books)
        preparing = _cpu_seconds(partial(prepare, labels, folder / "corpus", images=folder / "scans"))
        moved = (folder / "scans").rename(folder / "moved")
        result[f"{books} books"] = {
            "prepare": preparing,
            "relink": _cpu_seconds(partial(relink, folder / "corpus", moved)),
        }
    return result


if __name__ == "__main__":
    main(__doc__, {"namesakes": namesakes})
