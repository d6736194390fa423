"""What a detector finds, as one table for all its labels: a row is `x0, y0, x1, y1, score, label`."""

import ndonnx as ndx
import numpy as np
import spox.opset.ai.onnx.v21 as op

from komatrain.evaluation.operating_point import Scored
from komatrain.export.bundle.tracing import applied, constant, either, length, taken
from komatrain.models.ranker.tables import Tensor

SCORE, LABEL, COLUMNS = 4, 5, 6


def scored(rows: Tensor) -> Scored:
    return Scored(rows[..., :4], rows[..., SCORE])


def with_boxes(rows: Tensor, boxes: Tensor) -> Tensor:
    return ndx.concat([boxes, rows[:, 4:]], axis=1)


def twice(pair: Tensor) -> Tensor:
    """An x and a y, for both of a box's corners."""
    return ndx.concat([pair, pair])


def has_rows(*tables: Tensor) -> Tensor:
    """Runtimes differ on reducing and broadcasting empty tables, so the graph branches around them."""
    first, *others = (length(table) > 0 for table in tables)
    for other in others:
        first = first & other
    return first


def same_label(rows: Tensor, others: Tensor) -> Tensor:
    return rows[:, LABEL][:, None] == others[:, LABEL]


def without_overlaps(rows: Tensor, labels: int, iou: float, most: int = 1 << 24) -> Tensor:
    """Label by label, the surest first."""

    def suppressed() -> Tensor:
        scores = ndx.where(constant(range(labels))[:, None] == rows[:, LABEL], rows[:, SCORE], 0.0)
        limits = ndx.asarray(np.array([most])), constant([iou]), constant([0])
        return taken(rows, applied(op.non_max_suppression, rows[None, :, :4], scores[None, ...], *limits)[:, 2])

    return either(has_rows(rows), suppressed, rows)
