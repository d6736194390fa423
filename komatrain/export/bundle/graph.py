"""The whole graph, with the inputs and outputs that apps rely on."""

from collections.abc import Sequence

import ndonnx as ndx
import numpy as np
import onnx

from komatrain.export.bundle.detector import Detector
from komatrain.export.bundle.found import COLUMNS, LABEL, SCORE
from komatrain.export.bundle.regions import cropped, page_by_page
from komatrain.export.bundle.tracing import constant, counting, length, number, vector
from komatrain.models.pruning import pruned
from komatrain.models.ranker.tables import Tensor


def _places(labels: Tensor, count: int) -> Tensor:
    """For rows that are by label, and then in reading order."""
    earlier = sum(ndx.sum(number(labels == n)) * number(labels > n) for n in range(count))
    return counting(length(labels)) - earlier


def _traced(detectors: Sequence[Detector], ranker: onnx.ModelProto | None) -> onnx.ModelProto:
    page = ndx.argument(shape=("height", "width", 3), dtype=ndx.uint8)
    rtl = ndx.argument(shape=(1,), dtype=ndx.float32)
    size = vector(length(page, 1), length(page, 0))
    specs = [detector.info.spec(label) for detector in detectors for label in detector.info.labels]
    points = {label: detector.info.point(label) for detector in detectors for label in detector.info.labels}
    found, has_gutter = [], ndx.asarray(True)
    for detector in detectors:
        rows, sees_gutter = detector(page, size)
        found.append(rows + constant(np.eye(COLUMNS)[LABEL] * list(points).index(detector.info.labels[0])))
        has_gutter = has_gutter & sees_gutter
    rows = page_by_page(cropped(ndx.concat(found), size, points), size, has_gutter, rtl, specs, ranker)
    labels = rows[:, LABEL]
    outputs = {
        "boxes": rows[:, :4],
        "crops": rows[:, COLUMNS:],
        "scores": rows[:, SCORE],
        "labels": ndx.astype(labels, ndx.int32),
        "order": ndx.astype(_places(labels, len(specs)) if ranker else labels * 0 - 1, ndx.int32),
    }
    return ndx.build({"page": page, "rtl": rtl}, outputs)


def bundle_graph(detectors: Sequence[Detector], ranker: onnx.ModelProto | None) -> onnx.ModelProto:
    model = pruned(_traced(detectors, ranker and pruned(ranker)))
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "regions"
    return model
