"""The models that go into a bundle, and what its file says of them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import onnx
from msgspec.structs import replace

from komatrain.errors import UserError
from komatrain.export.bundle.detector import Detector
from komatrain.export.bundle.graph import bundle_graph
from komatrain.export.bundle.networks import network_graph
from komatrain.export.published import say_if_uncredited, terms_of
from komatrain.files import PathLike
from komatrain.inference.bundle import FORMAT_VERSION, BundleInfo
from komatrain.models.family import Weights
from komatrain.models.info import require_style
from komatrain.models.locating import is_last_epoch, require_model_file
from komatrain.models.ranker import onnx_file
from komatrain.models.ranker.onnx_file import Ranker
from komatrain.models.registry import family_named, family_of_file
from komatrain.models.runtimes.onnx import BUNDLE_KEY, metadata_in
from komatrain.models.weights import read_weights
from komatrain.runs.lineage import RANKER_TERMS
from komatrain.runs.publishing import for_publishing

DESCRIPTION = (
    "A komatrain bundle. Inputs: page (uint8 RGB [height, width, 3], upright, any size) and rtl (float32 [1], 1 for "
    "right to left). Outputs, a row a region, by label and then in reading order: boxes and crops (x0, y0, x1, y1 in "
    "the page's pixels), scores, labels (indices into the metadata's labels) and order (within the label; -1 without "
    "a reading-order model)."
)


@dataclass(frozen=True)
class Contents:
    detectors: dict[Path, Weights]
    ranker: Path | None
    info: BundleInfo
    """Fit for publishing."""

    @classmethod
    def read(cls, models: Sequence[PathLike], style: str | None) -> "Contents":
        detectors, rankers = [], []
        for model in models:
            path = require_model_file(model)
            if family_of_file(path) or is_last_epoch(path):
                detectors.append((path, read_weights(path)))
                if not detectors[-1][1].info.labels:
                    raise UserError(f"None of {model}'s classes is text, sfx or panel. Train a run from it first.")
            elif path.suffix.lower() == ".onnx" and onnx_file.METADATA_KEY in metadata_in(path):
                rankers.append(path)
            else:
                raise UserError(f"{model} is no run, weights file or order.onnx. Give what it was exported from.")
        infos = [weights.info for _, weights in detectors]
        labels = [label for info in infos for label in info.labels]
        if not labels:
            raise UserError("A bundle needs a detector. Add one, such as panel-lite.")
        if len(rankers) > 1 or len(set(labels)) < len(labels):
            raise UserError("Two of the models do the same job. Give at most one for each label, and one for order.")
        require_style(style, infos)
        public = tuple(for_publishing(replace(info.for_style(style), style_points={})) for info in infos)
        ranker = rankers[0] if rankers else None
        ranker_info = Ranker(ranker).info if ranker else None
        for info in (*infos, ranker_info):
            if info:
                say_if_uncredited(info.lineage)
        ranker_info = for_publishing(ranker_info) if ranker_info else None
        return cls(dict(detectors), ranker, BundleInfo(FORMAT_VERSION, public, ranker_info))

    @property
    def licence(self) -> str:
        """A line for each model. The strictest of them holds for the file."""
        lines = [
            terms_of(" and ".join(info.labels), path, info.lineage, family_named(info.family).terms)
            for path, info in zip(self.detectors, self.info.detectors, strict=True)
        ]
        if self.ranker and self.info.ranker:
            lines.append(terms_of("order", self.ranker, self.info.ranker.lineage, RANKER_TERMS))
        return "\n".join(lines)

    def serialised(self) -> bytes:
        detectors = [
            Detector(info, network_graph(weights))
            for info, weights in zip(self.info.detectors, self.detectors.values(), strict=True)
        ]
        model = bundle_graph(detectors, onnx.load_model_from_string(self.ranker.read_bytes()) if self.ranker else None)
        metadata = {
            "author": "komatrain",
            "description": DESCRIPTION,
            "labels": json.dumps(self.info.labels),
            "license": self.licence,
            BUNDLE_KEY: msgspec.json.encode(self.info).decode(),
        }
        onnx.helper.set_model_props(model, metadata)
        return model.SerializeToString()
