"""`order.onnx`: boxes, page size and direction in, reading order out."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from komatrain.files import parse_versioned, write_file
from komatrain.geometry import Array, on_picture
from komatrain.models.ranker.features import FEATURES, decode
from komatrain.models.ranker.grids import BY_LAYOUT
from komatrain.models.runtimes.onnx import metadata_of, open_session
from komatrain.pages import Page
from komatrain.runs.lineage import Lineage

FORMAT_VERSION = 1
METADATA_KEY = "komatrain-order"


class RankerInfo(Struct, frozen=True):
    format_version: int
    features: str
    lineage: Lineage


def ranker_inputs(page: Page, boxes: Array) -> tuple[Array, Array, Array]:
    """Boxes from the page's own corner, its size, and 1 for right to left."""
    own = on_picture(boxes, page).astype(np.float32)
    return own, np.array(page.size, dtype=np.float32), np.array(page.direction == "rtl", dtype=np.float32)


def in_layout(page: Page, boxes: Array, places: Array) -> Array:
    """The places once the book's layout has had its say."""
    if page.layout is None:
        return places
    inputs = (one[None] for one in (*ranker_inputs(page, boxes), places.astype(np.float32)))
    return BY_LAYOUT[page.layout](np, *inputs)[0].astype(int)


def write_ranker(path: Path, classifier: Any, info: RankerInfo) -> None:
    import ndonnx as ndx
    import onnx
    import spox
    from skl2onnx import to_onnx

    from komatrain.models.pruning import pruned

    columns = classifier.n_features_in_
    trees = to_onnx(
        classifier,
        np.zeros((1, columns), np.float32),
        options={"zipmap": False},
        target_opset={"": 21, "ai.onnx.ml": 3},
    )
    inputs = {
        "boxes": ndx.argument(shape=("boxes", 4), dtype=ndx.float32),
        "size": ndx.argument(shape=(2,), dtype=ndx.float32),
        "rtl": ndx.argument(shape=(1,), dtype=ndx.float32),
    }
    boxes, size, rtl = inputs["boxes"][None, :, :], inputs["size"][None, :], inputs["rtl"]
    features = FEATURES[info.features](ndx, boxes, size, rtl)
    chances = spox.inline(trees)(ndx.reshape(features, (-1, columns)).unwrap_spox())["probabilities"]
    count = inputs["boxes"].dynamic_shape[0:1]
    raw = ndx.reshape(ndx.asarray(chances)[:, 1], ndx.concat([count, count]))[None, :, :]
    place, confidence = decode(ndx, raw, boxes, rtl, by_votes=info.features == "page")
    model = pruned(ndx.build(inputs, {"order": ndx.astype(place[0, :], ndx.int32), "confidence": confidence}))
    onnx.helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(info).decode()})
    write_file(path, model.SerializeToString())


class Ranker:
    def __init__(self, path: Path, session: Any = None) -> None:
        self._session = session or open_session(path)
        self.info = parse_versioned(metadata_of(self._session)[METADATA_KEY], RankerInfo, FORMAT_VERSION, path)

    def __call__(self, page: Page, boxes: Array) -> tuple[Array, float]:
        """Each box's place in the reading order, and the confidence in that order."""
        if len(boxes) < 2:
            return np.zeros(len(boxes), dtype=int), 1.0
        own, size, rtl = ranker_inputs(page, boxes)
        place, confidence = self._session.run(["order", "confidence"], {"boxes": own, "size": size, "rtl": rtl[None]})
        return in_layout(page, boxes, place), float(confidence[0])
