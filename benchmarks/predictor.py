"""A `Predictor` that is called on one page at a time, against `predict` on the whole book. Both use one core."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.setting import Bench, main, timed
from komatrain import Predictor
from komatrain.pages import Page, read_pages
from komatrain.workflows.predict import predict

PAGES, ROUNDS = 20, 3
IMPORT = "import time; started = time.perf_counter(); import komatrain; print(time.perf_counter() - started)"


def _in_predict(files: Sequence[str], models: Sequence[str]) -> float:
    """Loading and the first page are left out. Its threads work ahead, so the clock stops at the last page."""
    pages = predict(files, models, direction="rtl", device="cpu")
    next(pages)
    started = time.perf_counter()
    count = sum(1 for _ in pages)
    return 1000 * (time.perf_counter() - started) / count


def _one_a_call(predictor: Predictor, pictures: Sequence[object]) -> float:
    predictor(pictures[0])
    started = time.perf_counter()
    count = sum(len(predictor(picture)) for picture in pictures[1:])
    return 1000 * (time.perf_counter() - started) / count


def _alike(ours: Sequence[Page], theirs: Sequence[Page]) -> str:
    """How many of their crops we have, within 4 px."""
    near = [
        any(np.allclose(own.crop, region.crop, rtol=0, atol=4) for own in page.labelled(region.label))
        for page, other in zip(ours, theirs, strict=True)
        for region in other.regions
    ]
    return f"{sum(near)} of {len(near)}"


def a_page(models: Sequence[str], bench: Bench) -> dict[str, object]:
    """The median of rounds in which the ways take turns."""
    files = sorted({page.image for page in read_pages(*bench.books("balloon_dream"))})[:PAGES]
    images = [Image.open(file).convert("RGB") for file in files]
    forms = {
        "path": files,
        "bytes": [Path(file).read_bytes() for file in files],
        "PIL image": images,
        "array": [np.asarray(image) for image in images],
    }
    predictor = Predictor(models, direction="rtl", device="cpu")
    ways: dict[str, Callable[[], float]] = {"predict": partial(_in_predict, files, models)}
    ways |= {name: partial(_one_a_call, predictor, pictures) for name, pictures in forms.items()}
    rounds = [{name: way() for name, way in ways.items()} for _ in range(ROUNDS)]
    times = {name: statistics.median(one[name] for one in rounds) for name in ways}
    return {
        "ms a page": {name: round(value, 1) for name, value in times.items()},
        "over predict": {name: round(times[name] / times["predict"], 3) for name in forms},
        "crops of the paths that the arrays give too": _alike(predictor(forms["array"]), predictor(files)),
    }


def importing(_: Bench) -> dict[str, float]:
    seconds = [float(timed(sys.executable, "-c", IMPORT).stdout) for _ in range(5)]
    return {"ms": round(1000 * statistics.median(seconds), 1)}


if __name__ == "__main__":
    os.environ["KOMATRAIN_CORES"] = "1"
    parts = {"lite": ["text-lite", "panel-lite", "order"], "yolo": ["text", "panel", "order"]}
    main(__doc__, {name: partial(a_page, models) for name, models in parts.items()} | {"import": importing})
