"""Strips that come as slices: what an episode costs, what is found, telling slices from pages, and panels' crops."""

import resource
import shutil
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.setting import COMICSCENE, KOMATRAIN, MANGA, Bench, main, timed
from komatrain.datasets.io.images import address_of, as_rgb, encode, load_page, resized
from komatrain.datasets.io.inputs import Book, gather
from komatrain.datasets.io.slice_signs import looks_sliced
from komatrain.datasets.io.unreadable import stop
from komatrain.datasets.slicing import joined
from komatrain.evaluation.operating_point import Scored
from komatrain.evaluation.ready import Truth, stacked
from komatrain.files import write_file
from komatrain.geometry import area, as_boxes, boxes_of, iou, overlap
from komatrain.inference.long_panels import parted_at_scenes
from komatrain.inference.panel_crops import with_lettering_in_panel_crops
from komatrain.labels import PANEL
from komatrain.pages import Page, read_pages, write_pages
from komatrain.workflows.predict import predict

BOOKS = (*MANGA, *COMICSCENE, "Craphound", "PepperCarrot")


def _strips(bench: Bench) -> list[Page]:
    return [page for page in read_pages(bench.data / "hard-pages" / "cases.jsonl") if page.height > 3 * page.width]


def _cut(pixels: np.ndarray, rows: int, folder: Path) -> list[Path]:
    shutil.rmtree(folder, ignore_errors=True)
    paths = []
    for top in range(0, len(pixels), rows):
        write_file(path := folder / f"{top // rows}.jpg", encode(pixels[top : top + rows], ".jpg"))
        paths.append(path)
    return paths


def episodes(bench: Bench) -> dict[str, object]:
    """Through the command, with all three models, on slices of 800 x 1,200 px."""
    strip = max(_strips(bench), key=lambda page: page.height)
    slices = _cut(load_page(strip), 1200, bench.out / "slices" / "source")
    results: dict[str, object] = {}
    for count in (20, 200, 2000):
        shutil.rmtree(folder := bench.out / "slices" / f"episode-{count}", ignore_errors=True)
        for number, path in enumerate(islice(cycle(slices), count)):
            write_file(folder / f"{number}.jpg", path.read_bytes())
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        models = "--model", "text", "--model", "panel", "--model", "order"
        timing = timed(*KOMATRAIN, "predict", folder, "--strip", *models, "--out", f"{folder}.jsonl", "--overwrite")
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        results[str(count)] = {"cpu_seconds": round(seconds, 1), "peak_gb": round(timing.peak_gb, 2)}
    return results


def agreement(bench: Bench) -> dict[str, object]:
    """How many of the boxes that are found on a whole strip come out again from its slices, at an IoU of 0.8."""
    counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3, dtype=int))
    for strip in (page for page in _strips(bench) if page.width == 800):
        (whole,) = predict(strip.image, ["text", "panel"])
        _cut(load_page(strip), 1000, folder := bench.out / "slices" / "agreement")
        from_slices = joined(list(predict(folder, ["text", "panel"], strip=True)))
        for label in ("text", "panel"):
            a, b = (boxes_of(page.labelled(label)) for page in (whole, from_slices))
            counts[label] += len(a), len(b), (iou(a[:, None], b).max(axis=1, initial=0) > 0.8).sum()
    return {label: dict(zip(("whole", "slices", "same"), own.tolist(), strict=True)) for label, own in counts.items()}


def signs(bench: Bench) -> dict[str, object]:
    """The verdicts on every run of 2, 5 and 12 pages of the real books, and on strips cut at three lengths."""
    verdicts: dict[str, list[bool | None]] = defaultdict(list)
    for path in bench.books(*BOOKS):
        images = list(dict.fromkeys(address_of(page) for page in read_pages(path)))
        for length in (2, 5, 12):
            starts = range(0, len(images) - length + 1, length)
            verdicts["pages"] += [looks_sliced(Book("", images[at : at + length], None)) for at in starts]
    for strip in _strips(bench):
        pixels = as_rgb(load_page(strip))
        for widths in (0.7, 1.25, 1.6):
            _cut(pixels, round(widths * strip.width), folder := bench.out / "slices" / "signs")
            verdicts["slices"].append(looks_sliced(gather([folder], stop).books[0]))
    names = {True: "sliced", False: "not sliced", None: "can't tell"}
    return {kind: {name: own.count(verdict) for verdict, name in names.items()} for kind, own in verdicts.items()}


def _crop_figures(labelled: Sequence[Page], predicted: Sequence[Page]) -> dict[str, int]:
    crops = [as_boxes(region.crop for region in page.labelled("panel")) for page in predicted]
    cut = 0
    for page, own in zip(predicted, crops, strict=True):
        texts = boxes_of(page.labelled("text"))
        share = (overlap(texts[:, None], own) / area(texts)[:, None]).max(axis=1, initial=0)
        cut += int(((share > 0.5) & (share < 0.99)).sum())
    ready = Truth.where_annotated(labelled, PANEL).judge(*stacked(crops)).is_ready
    return {"panels": len(ready), "ready": int(ready.sum()), "texts_cut": cut}


def panel_crops(bench: Bench) -> dict[str, object]:
    """The panel model's crops on the real books, before and after they grow over people's text, or the model's."""
    every = (page for path in bench.books(*BOOKS) for page in read_pages(path))
    labelled = [page for page in every if {"panel", "text"} <= set(page.annotated)]
    write_pages(bare := bench.out / "slices" / "bare.jsonl", [replace(page, regions=()) for page in labelled])
    panels = list(predict(bare, "panel"))
    results: dict[str, object] = {}
    for name, lettered in (("labelled_text", labelled), ("text_model", predict(bare, "text"))):
        pairs = zip(panels, lettered, strict=True)
        before = [replace(page, regions=(*page.regions, *other.labelled("text"))) for page, other in pairs]
        after = [with_lettering_in_panel_crops(page) for page in before]
        results[name] = {"before": _crop_figures(labelled, before), "after": _crop_figures(labelled, after)}
    return results


def long_panels(bench: Bench) -> dict[str, object]:
    """One box over four of Pepper&Carrot's painted panels, and over one wide panel that is turned on end."""
    art = []
    for page in read_pages(bench.books("PepperCarrot")[0]):
        pixels = as_rgb(load_page(page))
        art += [
            pixels[y0 + 4 : y1 - 4, x0 + 4 : x1 - 4] for x0, y0, x1, y1 in boxes_of(page.labelled("panel")).astype(int)
        ]

    def parts(pixels: np.ndarray) -> np.ndarray:
        return parted_at_scenes(Scored(as_boxes([(0, 0, 272, len(pixels))]), np.ones(1)), pixels).boxes

    results: dict[str, object] = {}
    chains = np.random.default_rng(0).choice(len(art), (50, 4))
    for name, gap, paper in (("white_gaps", 40, 255), ("black_gaps", 40, 0), ("no_gaps", 0, 0)):
        true = as_boxes((0, n * (340 + gap), 272, n * (340 + gap) + 340) for n in range(4))
        between = np.full((gap, 272, 3), paper, dtype=np.uint8)
        strips = (np.vstack([one for n in chain for one in (resized(art[n], 272, 340), between)]) for chain in chains)
        found = sum(int((iou(true[:, None], parts(strip)).max(axis=1) > 0.9).sum()) for strip in strips)
        results[name] = {"scenes": chains.size, "found": found}
    wide = [np.ascontiguousarray(one.swapaxes(0, 1)) for one in art if one.shape[1] > 2.2 * len(one)]
    whole = [len(parts(resized(one, 272, round(272 * len(one) / one.shape[1])))) == 1 for one in wide]
    return results | {"one_picture": {"panels": len(whole), "kept_whole": sum(whole)}}


if __name__ == "__main__":
    main(
        __doc__,
        {
            "episodes": episodes,
            "agreement": agreement,
            "signs": signs,
            "panel_crops": panel_crops,
            "long_panels": long_panels,
        },
    )
