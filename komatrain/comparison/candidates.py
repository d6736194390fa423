"""The things that `evaluate` compares, behind one interface: models, prediction files and the classical baseline."""

import zipfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from komatrain.comparison.classical import classical
from komatrain.comparison.fragments import merged_fragments
from komatrain.console import track
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.corpus.sections import on_sections
from komatrain.datasets.ingest.predictions import read_predictions
from komatrain.datasets.io.images import load_page
from komatrain.errors import UserError, nearest
from komatrain.evaluation.matching import Matcher
from komatrain.evaluation.operating_point import OperatingPoint, Scored
from komatrain.geometry import boxes_of
from komatrain.inference.bundle import Bundle, is_bundle
from komatrain.inference.detection import detect
from komatrain.inference.views import NOTHING, Found
from komatrain.labels import Label, in_usual_order
from komatrain.models.info import DetectorInfo, Network
from komatrain.models.loading import load_model
from komatrain.models.locating import MODEL_SUFFIXES, SHIPPED, files_of, model_file
from komatrain.models.ranker.onnx_file import Ranker
from komatrain.pages import Page
from komatrain.parallel import threaded_map
from komatrain.runs.lineage import Lineage

_BYTE_ORDER_MARKS_AND_SPACE = b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n"


def _scored(page: Page, label: Label) -> Scored:
    regions = page.labelled(label)
    return Scored(boxes_of(regions), np.array([1.0 if region.score is None else region.score for region in regions]))


@dataclass
class Candidate:
    name: str
    labels: Sequence[Label] = ()
    found: dict[str, Found] = field(default_factory=dict)
    """By page name. A page that the candidate lacks is absent."""
    lines: dict[str, Page] = field(default_factory=dict)
    """A bundle's own regions, or a prediction file's, if it gives any crops or order."""
    points: Mapping[Label, OperatingPoint] = field(default_factory=dict)
    tuned_on: Sequence[str] = ()
    lineage: Lineage | None = None
    network: Network | None = None
    ranker: Ranker | None = None
    bundle: Bundle | None = None
    found_in_a_file: bool = False
    images: Collection[str] = ()
    """Those that a prediction file names."""

    @property
    def infos(self) -> Sequence[DetectorInfo]:
        return self.bundle.info.detectors if self.bundle else [self.network.info] if self.network else []

    @property
    def main_labels(self) -> Collection[Label]:
        """A model's first. A file, or the baseline, may stand for a text detector and a panel detector at once."""
        return [info.labels[0] for info in self.infos] or {*self.labels[:1], "panel"}

    def found_on(self, pages: Sequence[Page], label: Label) -> list[Scored]:
        return [self.found.get(page.name, {}).get(label, NOTHING) for page in pages]

    def has_crops(self, label: Label) -> bool:
        """For a label of which it found nothing, whether its other predictions have them."""
        regions = [region for line in self.lines.values() for region in line.regions]
        return any(region.crop for region in [region for region in regions if region.label == label] or regions)

    def _found_on_page(self, page: Page) -> Found:
        if self.bundle is None:
            return classical(page)
        self.lines[page.name] = line = self.bundle(replace(page, regions=()), load_page(page))
        return {label: _scored(line, label) for label in self.labels}

    def run_on(self, pages: Sequence[Page]) -> None:
        if self.found_in_a_file or not self.labels:
            return
        pages = [page for page in pages if page.name not in self.found and set(page.annotated) & set(self.labels)]
        results = detect(self.network, pages) if self.network else threaded_map(self._found_on_page, pages)
        self.found |= dict(zip((page.name for page in pages), track(results, self.name, len(pages)), strict=True))


def _require_predictions(path: Path) -> None:
    """Refuse a file that no reader of labels would take, for which their messages would name the wrong cause."""
    if not path.is_file() or path.suffix.lower() in (".yaml", ".yml"):
        return
    if zipfile.is_zipfile(path):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:  # the readers name a damaged one
            if any(name.endswith("/data.pkl") for name in archive.namelist()):
                raise UserError(
                    f"{path} is a PyTorch checkpoint, not a model file. A last.ckpt is a model only inside its run: "
                    "give the run's folder, or RUN/last.ckpt."
                )
        return
    with path.open("rb") as file:
        start = file.read(4096).lstrip(_BYTE_ORDER_MARKS_AND_SPACE)
    if start and not start.startswith((b"{", b"[", b"<")):
        raise UserError(
            f"{path} is neither a model nor a file of predictions. Give a run folder, a model file "
            f"({', '.join(MODEL_SUFFIXES)}), or predictions, such as a pages, COCO results, Kumiko or mokuro file."
        )


def _from_file(name: str, corpus: Corpus, class_map: Mapping[str, str], merge_fragments: bool) -> Candidate:
    _require_predictions(Path(name))
    predictions, guessed = read_predictions(Path(name), corpus, class_map)
    lines = {page.name: page for page in Matcher(corpus.pages).match(predictions, guessed) if page}
    if not lines:
        raise UserError(f"No page of {name} is a page of {corpus.folder}, by image path, or by book and file name.")
    lines = on_sections(lines, corpus.pages, corpus.pictures)
    claimed = in_usual_order(label for page in lines.values() for label in page.labels)
    images = {page.image for page in predictions if page.image}
    # A file that names no label at all is one in which nothing was found.
    candidate = Candidate(name, claimed or corpus.labels, found_in_a_file=True, images=images)
    if any(region.crop or region.order is not None for page in lines.values() for region in page.regions):
        candidate.lines = lines
    for key, page in lines.items():
        found = {}
        for label in candidate.labels:
            found[label] = _scored(page, label)
            if merge_fragments and label == "text":
                found[label] = merged_fragments(found[label])
        candidate.found[key] = found
    return candidate


def _from_bundle(name: str) -> Candidate:
    bundle = Bundle(name)
    infos = bundle.info.detectors
    lineages = [info.lineage for info in (*infos, bundle.info.ranker) if info]
    lineage = Lineage(pages=tuple(page for own in lineages for page in own.pages))
    tuned_on = [page for info in infos for page in info.tuned_on]
    return Candidate(name, bundle.labels, points=bundle.points, tuned_on=tuned_on, lineage=lineage, bundle=bundle)


def candidate_files(name: str) -> list[Path]:
    """All that a candidate is read from, for `Outputs` to protect."""
    return files_of(name) or [Path(name), *Path(name).rglob("*")]


def load_candidate(name: str, corpus: Corpus, class_map: Mapping[str, str], merge_fragments: bool = False) -> Candidate:
    if is_bundle(name):
        return _from_bundle(name)
    if model_file(name):
        model = load_model(name, class_map)
        if isinstance(model, Ranker):
            return Candidate(name, ranker=model, lineage=model.info.lineage)
        info = model.info
        return Candidate(
            name,
            info.labels,
            points=info.points,
            tuned_on=info.tuned_on,
            lineage=info.lineage if info.points else None,
            network=model,
        )
    if name == "classical":
        return Candidate(name, ("text", "panel"))
    if not Path(name).exists():
        raise UserError(f"{name}: no such run, model or prediction file. {nearest(name, ['classical', *SHIPPED])}")
    return _from_file(name, corpus, class_map, merge_fragments)
