"""`komatrain export --to bundle`: several models as one ONNX file, from a page's pixels to its ordered crops."""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from komatrain.console import say, track
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.io.images import load_page
from komatrain.errors import UserError
from komatrain.evaluation.ready import Judgement, Truth, stacked
from komatrain.export.sample_page import files_beside, write_bundle_test_page
from komatrain.files import PathLike, as_list, replacing, write_json
from komatrain.geometry import as_boxes
from komatrain.inference.bundle import Bundle
from komatrain.inference.pipeline import Pipeline
from komatrain.models.locating import files_of, require_model_file
from komatrain.outputs import Outputs
from komatrain.pages import Page, Region
from komatrain.parallel import threaded_map
from komatrain.runs.folder import ExportRecord, RunFolder
from komatrain.workflows.export_checks import survives, truths_for

Regions = dict[Page, Sequence[Region]]


def _on_pages(find: Callable[[Page], Sequence[Region]], pages: Sequence[Page], doing: str) -> Regions:
    found = threaded_map(lambda page: find(replace(page, regions=())), pages)
    return dict(zip(pages, track(found, doing, len(pages)), strict=True))


def _judged(truth: Truth, regions: Regions) -> Judgement:
    crops = [as_boxes(r.crop or r.box for r in regions[page] if r.label == truth.label) for page in truth.pages]
    return truth.judge(*stacked(crops))


def _milliseconds_a_page(bundle: Bundle, pages: Sequence[Page]) -> float:
    """From decoded pixels to crops, on one core."""
    times = []
    for page in pages[:7]:
        pixels, started = load_page(page), time.perf_counter()
        bundle.regions(page, pixels)
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def _scored(bundle: Bundle, path: Path, detectors: Sequence[Path], truths: Sequence[Truth]) -> ExportRecord:
    """Against `predict`. The figures are over all the main labels' regions, and each label must pass."""
    reference = Pipeline(detectors)
    reference.points = bundle.points

    def predicted(page: Page) -> list[Region]:
        return [region for half in reference(page, may_split=page.window is None) for region in half.regions]

    pages = list(dict.fromkeys(page for truth in truths for page in truth.pages))
    expected = _on_pages(predicted, pages, "running the models")
    found = _on_pages(lambda page: bundle.regions(page, load_page(page)), pages, "running the bundle")
    judged = [_judged(truth, found) for truth in truths]
    before = [int(_judged(truth, expected).is_ready.sum()) for truth in truths]
    after = [int(one.is_ready.sum()) for one in judged]
    for truth, was, now in zip(truths, before, after, strict=True):
        say(f"{truth.label}: {now:,} of {len(truth):,} regions are ready, and {was:,} before the export.")
    regions = sum(map(len, truths))
    return ExportRecord(
        file=path.name,
        megabytes=path.stat().st_size / 1e6,
        milliseconds=_milliseconds_a_page(bundle, pages),
        ready=sum(after) / regions,
        reference_ready=sum(before) / regions,
        regions_lost=sum(before) - sum(after),
        passed=all(survives(was, now, "fp32") for was, now in zip(before, after, strict=True)),
        area_ratio=judged[0].median_area_ratio if len(judged) == 1 else None,
    )


def export_bundle(
    models: PathLike | Sequence[PathLike],
    *,
    data: PathLike | None = None,
    out: PathLike,
    style: str | None = None,
    overwrite: bool = False,
) -> ExportRecord:
    """Write runs, weights files and shipped models as one ONNX file, and score it by ready against them.

    A test page and its regions are written beside it. The bundle itself needs neither.
    """
    models = as_list(models)
    if Path(out).suffix.lower() != ".onnx":
        raise UserError(f"A bundle is an ONNX file. Give --out a name that ends in .onnx, not {out}.")
    runs = {require_model_file(model): RunFolder(model) for model in models if RunFolder(model).exists}
    given = Corpus.load(data) if data else None
    outputs = Outputs(
        [*(file for model in models for file in files_of(model)), *(given.files if given else ())], overwrite
    )
    path, description, test_page = (outputs.file(one) for one in (out, *files_beside(Path(out))))
    from komatrain.export.bundle.contents import DESCRIPTION, Contents

    contents = Contents.read(models, style)
    own = [Corpus.load(runs[file].corpus) if file in runs else None for file in contents.detectors]
    outputs.protect(file for corpus in own if corpus for file in corpus.files)
    specs = [info.spec(info.labels[0]) for info in contents.info.detectors]
    with tempfile.TemporaryDirectory() as folder:
        truths = truths_for(specs, own, given, Path(folder) / "corpus")
        for truth in truths:
            load_page(truth.pages[0], 1 / 8)  # images that have moved are better met before the graph is traced
        say("Tracing the bundle's graph.")
        with replacing(path) as scratch:
            scratch.write_bytes(contents.serialised())
            bundle = Bundle(scratch)
            record = replace(_scored(bundle, scratch, list(contents.detectors), truths), file=path.name)
    entry = write_bundle_test_page(test_page, bundle)
    write_json(
        description,
        {"description": DESCRIPTION, "labels": bundle.labels, "license": contents.licence, "test_page": entry},
    )
    say(contents.licence)
    return record
