"""`komatrain export`: write a model for others to use, and prove that its crops are still ready."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from komatrain.comparison.latency import milliseconds_a_page
from komatrain.console import say, track
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import UserError, require_choice
from komatrain.evaluation.operating_point import judge_at
from komatrain.evaluation.ready import Judgement, Truth
from komatrain.export.description import describe_export
from komatrain.export.input_size import calibration_tiles, input_size
from komatrain.export.published import published_detector, published_ranker, terms_of
from komatrain.export.sample_page import files_beside, write_test_page
from komatrain.files import PathLike, as_list, replacing, write_file, write_json
from komatrain.inference.detection import detect
from komatrain.models.family import Weights
from komatrain.models.info import DetectorInfo, Network
from komatrain.models.loading import load_detector
from komatrain.models.locating import files_of, is_last_epoch, require_model_file
from komatrain.models.ranker import onnx_file
from komatrain.models.registry import FAMILIES, family_named, family_of_file
from komatrain.models.runtimes.onnx import metadata_in
from komatrain.outputs import Outputs
from komatrain.pages import Page
from komatrain.runs.card import write_card
from komatrain.runs.folder import ExportRecord, RunFolder
from komatrain.workflows.bundle import export_bundle
from komatrain.workflows.export_checks import survives, truths_for

AS_WEIGHTS = {family.suffix.removeprefix("."): family for family in FAMILIES.values()}
PRECISIONS = {"bundle": ("fp32",), "onnx": ("fp32", "fp16", "int8"), "tflite": ("fp32", "int8")}
PRECISIONS |= dict.fromkeys(AS_WEIGHTS, ("fp16",))
"""The first is the default."""


def default_path(model: PathLike, to: str, precision: str | None = None) -> Path:
    """In a run's folder, and for any other model in the working folder."""
    name = f"{require_model_file(model).stem}-{precision or PRECISIONS[to][0]}.{to}"
    return Path(model, name) if RunFolder(model).exists else Path(name)


@dataclass(frozen=True)
class _Target:
    to: str
    precision: str
    square: bool
    path: Path
    run: RunFolder | None
    """The run that holds the export and records it. One at `--out` has none."""

    @property
    def description(self) -> Path:
        return files_beside(self.path)[0]

    @property
    def test_page(self) -> Path:
        return self.run.test_page if self.run else files_beside(self.path)[1]

    @property
    def files(self) -> list[Path]:
        return [self.path] if self.to in AS_WEIGHTS else [self.path, self.description, self.test_page]

    def check_with(self, outputs: Outputs) -> None:
        for path in [self.path] if self.run else self.files:  # a run knows which of the others are its own
            outputs.file(path)
        self.require_suffix()

    def require_suffix(self) -> None:
        if self.path.suffix.lower() != f".{self.to}":
            raise UserError(f"Give --out a name that ends in .{self.to}, not {self.path}.")


def _judged(network: Network, info: DetectorInfo, truth: Truth) -> Judgement:
    found = [one[truth.label] for one in track(detect(network, truth.pages), "checking ready", len(truth.pages))]
    return judge_at(info.point(truth.label), truth, found)


def _write_graph(
    weights: Weights, target: _Target, out: Path, training: Sequence[Page], truth: Truth, licence: str
) -> dict[str, object]:
    """Gives its description. The converters see only a file of the published weights, so nothing else can get in."""
    from komatrain.export.writers import export_onnx, export_tflite
    from komatrain.models.weights import write_weights

    info, pages = weights.info, training or truth.pages
    size = input_size(info, [*pages, *truth.pages], target.square)
    say(f"Exporting at {size[0]} x {size[1]} px.")
    tiles = calibration_tiles(info, pages if target.precision == "int8" else pages[:1], size)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "weights").with_suffix(family_named(info.family).suffix)
        write_weights(source, weights)
        candidates = load_detector(source, "cpu")(np.stack(tiles[:1])).shape[2]
        description = describe_export(info, size, candidates, target.to == "tflite", licence)
        (export_onnx if target.to == "onnx" else export_tflite)(source, out, size, target.precision, tiles, description)
    return description


def _written(source: Path, weights: Weights, target: _Target, training: Sequence[Page], truth: Truth) -> ExportRecord:
    from komatrain.models.weights import as_stored, write_weights

    info = weights.info
    licence = terms_of(" and ".join(info.labels), source, info.lineage, family_named(info.family).terms)
    before = int(_judged(load_detector(source), info, truth).is_ready.sum())
    description = None
    with replacing(target.path) as scratch:
        if target.to in AS_WEIGHTS:
            write_weights(scratch, Weights(as_stored(weights.model), info))
            confidences = ", ".join(f"{info.point(label).confidence:g} for {label}" for label in info.labels)
            say(f"In another program, set the NMS IoU to {info.iou:g}, and the confidence to {confidences}.")
        else:
            description = _write_graph(weights, target, scratch, training, truth, licence)
        exported = load_detector(scratch, "cpu")
        judged = _judged(exported, info, truth)
    if description:
        write_json(target.description, description | {"test_page": write_test_page(target.test_page, exported)})
    say(licence)
    after = int(judged.is_ready.sum())
    return ExportRecord(
        file=target.path.name,
        megabytes=target.path.stat().st_size / 1e6,
        milliseconds=milliseconds_a_page(exported, truth.pages),
        ready=after / len(truth),
        reference_ready=before / len(truth),
        regions_lost=before - after,
        passed=survives(before, after, target.precision),
        area_ratio=judged.median_area_ratio,
    )


def _weights_of(model: PathLike, to: str) -> Weights:
    source = require_model_file(model)
    if not (family_of_file(source) or is_last_epoch(source)):
        raise UserError(f"{model} is an export already. Give the run or the weights that it was made from.")
    from komatrain.models.weights import read_weights

    weights = read_weights(source)
    family = family_named(weights.info.family)
    if not weights.info.labels:
        raise UserError(f"None of {model}'s classes is text, sfx or panel. Train a run from it first.")
    if AS_WEIGHTS.get(to, family) is not family:
        raise UserError(
            f"--to {to} is for {AS_WEIGHTS[to].name} models, and {model} is {family.name}. "
            f"Use --to {family.suffix.removeprefix('.')}, onnx, tflite or bundle."
        )
    return weights


def _export_detector(
    model: PathLike,
    target: _Target,
    data: PathLike | None,
    style: str | None,
    rename: Mapping[str, str],
    overwrite: bool,
) -> ExportRecord:
    source, run = require_model_file(model), target.run
    given = Corpus.load(data) if data else None
    corpus = given or (Corpus.load(RunFolder(model).corpus) if RunFolder(model).exists else None)
    target.check_with(Outputs([*([source] if run else files_of(model)), *(corpus.files if corpus else ())], overwrite))
    with run.locked() if run else nullcontext(), tempfile.TemporaryDirectory() as folder:
        weights = published_detector(_weights_of(model, target.to), style, rename)
        info = weights.info
        (truth,) = truths_for([info.spec(info.labels[0])], [corpus], given, Path(folder) / "corpus")
        training = [page for page in corpus.split("train") if page.image] if corpus else []
        if run:
            run.claim(target.files)
        result = _written(source, weights, target, training, truth)
        if run:
            others = [one for one in run.record.exports if one.file != result.file]
            run.write_record(replace(run.record, exports=(*others, result)))
            write_card(run, family_named(info.family).terms)
    return result


def _export_ranker(model: PathLike, target: _Target, has_options: bool, overwrite: bool) -> None:
    if (target.to, target.precision) != ("onnx", "fp32") or has_options:
        raise UserError(f"{model} is a reading-order model. It takes only --to onnx or --to bundle, and --out.")
    if target.run:
        raise UserError(f"{target.run.ranker} is the ranker's export already. For a copy, give --out FILE.onnx.")
    path = Outputs(files_of(model), overwrite).file(target.path)
    target.require_suffix()
    write_file(path, published_ranker(require_model_file(model)))


def export(
    models: PathLike | Sequence[PathLike],
    to: str,
    *,
    out: PathLike | None = None,
    style: str | None = None,
    precision: str | None = None,
    data: PathLike | None = None,
    rename: Mapping[str, str] | None = None,
    square: bool = False,
    overwrite: bool = False,
) -> ExportRecord | None:
    """Write a run, a weights file or a shipped model to `out`, or else to its `default_path`, and score it.

    `rename` gives labels their class names in the file, as in `{"text": "balloon"}`.
    A ranker's graph is copied as it is, so it has no score, and the result is None.
    """
    require_choice("--to", to, PRECISIONS)
    precision = precision or PRECISIONS[to][0]
    require_choice(f"--precision for {to}", precision, PRECISIONS[to])
    if square and to not in ("onnx", "tflite"):
        raise UserError(f"--to {to} takes pages of any shape. Leave --square out.")
    if to == "bundle":
        if out is None or rename:
            raise UserError("A bundle needs --out FILE.onnx, and has komatrain's labels, so it takes no --rename.")
        return export_bundle(models, data=data, out=out, style=style, overwrite=overwrite)
    if len(as_list(models)) != 1:
        raise UserError(f"--to {to} takes one model. Several go together with --to bundle.")
    (model,) = as_list(models)
    source = require_model_file(model)
    run = RunFolder(model) if RunFolder(model).exists and out is None else None
    target = _Target(to, precision, square, Path(out or default_path(model, to, precision)), run)
    if source.suffix.lower() == ".onnx" and onnx_file.METADATA_KEY in metadata_in(source):
        _export_ranker(model, target, bool(data or style or rename or square), overwrite)
        return None
    return _export_detector(model, target, data, style, rename or {}, overwrite)
