"""`komatrain export`: write a detector for deployment, and prove that its crops are still ready."""

from collections.abc import Sequence
from pathlib import Path
from random import Random

import msgspec
import numpy as np
from msgspec.structs import replace

from komatrain.comparison.latency import milliseconds_a_page
from komatrain.console import say, track
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.generated.drawing import draw_page
from komatrain.datasets.generated.look import Look
from komatrain.datasets.io.images import encode, resized
from komatrain.datasets.page_scale import PAGE_ASPECT, working_pixels, working_scale
from komatrain.datasets.spreads import could_be_spread
from komatrain.errors import UserError, require_choice
from komatrain.evaluation.operating_point import judge_at
from komatrain.evaluation.ready import Judgement, Truth
from komatrain.export.description import describe_export
from komatrain.files import PathLike, as_list, replacing, write_file, write_json
from komatrain.geometry import Array
from komatrain.inference.detection import as_regions, detect, detect_pixels
from komatrain.inference.tiling import tiles_for
from komatrain.inference.views import fitted_input
from komatrain.models.info import DetectorInfo, Network
from komatrain.models.loading import load_detector
from komatrain.models.registry import family_named
from komatrain.outputs import Outputs
from komatrain.pages import Page
from komatrain.runs.card import write_card
from komatrain.runs.folder import ExportRecord, RunFolder
from komatrain.workflows.bundle import export_bundle

PRECISIONS = {"onnx": ("fp32", "fp16", "int8"), "tflite": ("fp32", "int8"), "bundle": ("fp32",)}
CALIBRATION_PAGES = 32
REGIONS_FORGIVEN = 3
SHARE_FORGIVEN = 0.05


def survives(reference_ready: int, ready: int, precision: str) -> bool:
    """Rounding can tip a few regions over. They are forgiven only if they are a small part of the ready ones."""
    forgiven = min(REGIONS_FORGIVEN, SHARE_FORGIVEN * reference_ready)
    return reference_ready - ready <= max(forgiven, (0.01 if precision == "int8" else 0.005) * reference_ready)


def _first_tile(info: DetectorInfo, width: int, height: int) -> tuple[int, int]:
    return tiles_for(width, height, could_be_spread(width, height), info.size)[0].box[2:]


def _input_size(info: DetectorInfo, pages: Sequence[Page], square: bool) -> tuple[int, int]:
    """Large enough for nine in ten of the corpus's pages to go in unshrunk."""
    tiles = [
        _first_tile(info, *(round(side * working_scale(*page.size, info.size)) for side in page.size)) for page in pages
    ]
    sides = np.quantile(tiles, 0.9, axis=0, method="higher")
    rules = family_named(info.family).input_rules
    width, height = (rules.padded(side) for side in sides * rules.shrinkage(info.labels, *sides))
    return (max(width, height),) * 2 if square else (width, height)


def _calibration_tiles(info: DetectorInfo, pages: Sequence[Page], size: tuple[int, int]) -> list[Array]:
    tiles = []
    for page in Random(0).sample(pages, min(len(pages), CALIBRATION_PAGES)):
        pixels = working_pixels(page, info.size)
        width, height = _first_tile(info, *pixels.shape[1::-1])
        tiles.append(fitted_input(info, pixels[:height, :width], size)[0])
    return tiles


def _judged(network: Network, truth: Truth) -> Judgement:
    found = [one[truth.label] for one in track(detect(network, truth.pages), "checking ready", len(truth.pages))]
    return judge_at(network.info.points[truth.label], truth, found)


def _test_page(run: RunFolder, network: Network) -> dict[str, object]:
    """Already at working scale, so that an app's own resizing can't blur the comparison."""
    rng = Random("export")
    info = network.info
    page, pixels = draw_page(rng, Look.random(rng, "western" if info.direction == "ltr" else "manga"), 1000, "tiers")
    page = replace(page, width=round(info.size / PAGE_ASPECT), height=info.size)
    pixels = resized(pixels, *page.size)
    write_file(run.test_page, encode(pixels, ".png"))
    (found,) = detect_pixels(network, [(page, pixels)], keep_scale=True)
    regions = [
        region for label, point in info.points.items() for region in as_regions(label, found[label], point, page)
    ]
    return {
        "image": run.test_page.name,
        "width": page.width,
        "height": page.height,
        "regions": msgspec.to_builtins(regions),
    }


def export(
    run: PathLike | Sequence[PathLike],
    to: str,
    *,
    out: PathLike | None = None,
    style: str | None = None,
    precision: str = "fp32",
    data: PathLike | None = None,
    square: bool = False,
    overwrite: bool = False,
) -> ExportRecord:
    """Write `best-PRECISION.onnx` or `.tflite` into the run folder, with a description beside it, and score it."""
    require_choice("--to", to, PRECISIONS)
    require_choice(f"--precision for {to}", precision, PRECISIONS[to])
    if to == "bundle":
        if out is None or square:
            raise UserError("A bundle needs --out FILE.onnx, and takes pages of any shape, so not --square.")
        return export_bundle(run, data=data, out=out, style=style, overwrite=overwrite)
    if out or style or len(as_list(run)) != 1:
        raise UserError("--out, --style and several models are for --to bundle.")
    folder = RunFolder(as_list(run)[0])
    if folder.record.task == "order":
        raise UserError(f"{folder.ranker} is the ranker's export already.")
    source = folder.model_file
    out = folder.path / f"best-{precision}.{to}"
    description_file = Path(f"{out}.json")
    corpus = Corpus.load(data or folder.corpus)
    Outputs([source, *corpus.files], overwrite).file(out)
    from komatrain.export.writers import export_onnx, export_tflite

    with folder.locked():
        reference = load_detector(source)
        info = reference.info
        label = info.labels[0]
        truth = Truth.where_annotated(corpus.split("val"), info.spec(label))
        if not len(truth):
            raise UserError(f"{corpus.folder} has no validation {label} to check the export on. Give another --data.")
        pages = [page for page in corpus.split("train") if page.image] or list(truth.pages)
        size = _input_size(info, [*pages, *truth.pages], square)
        candidates = reference(np.zeros((1, size[1], size[0], 3), dtype=np.uint8)).shape[2]
        description = describe_export(info, size, candidates, boxes_in_fractions=to == "tflite")
        folder.claim([out, description_file, folder.test_page])
        say(f"Exporting at {size[0]} x {size[1]} px.")
        with replacing(out) as scratch:
            tiles = _calibration_tiles(info, pages if precision == "int8" else pages[:1], size)
            (export_onnx if to == "onnx" else export_tflite)(source, scratch, size, precision, tiles, description)
            exported = load_detector(scratch)
            judged = _judged(exported, truth)
        before, after = int(_judged(reference, truth).is_ready.sum()), int(judged.is_ready.sum())
        write_json(description_file, description | {"test_page": _test_page(folder, exported)})
        result = ExportRecord(
            file=out.name,
            megabytes=out.stat().st_size / 1e6,
            milliseconds=milliseconds_a_page(exported, truth.pages),
            ready=after / len(truth),
            reference_ready=before / len(truth),
            regions_lost=before - after,
            passed=survives(before, after, precision),
            area_ratio=judged.median_area_ratio,
        )
        others = [one for one in folder.record.exports if one.file != out.name]
        folder.write_record(replace(folder.record, exports=(*others, result)))
        write_card(folder, family_named(info.family).terms)
    return result
