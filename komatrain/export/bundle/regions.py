"""From boxes to ordered crops in the graph, as in `inference/pipeline.py`. The rules are the ones that NumPy runs.

A region's row is a found one, and then its crop.
"""

from collections.abc import Sequence

import ndonnx as ndx
import onnx

from komatrain.evaluation.operating_point import OperatingPoint
from komatrain.export.bundle.found import COLUMNS, LABEL, SCORE, has_rows, twice
from komatrain.export.bundle.tracing import (
    chosen,
    constant,
    either,
    for_each,
    inlined,
    length,
    no_rows,
    number,
    reshaped,
    sorted_by,
    taken,
    vector,
)
from komatrain.geometry import pad
from komatrain.inference.panel_crops import holding_lettering
from komatrain.labels import PANEL, TEXT, Label, LabelSpec
from komatrain.models.ranker.tables import Tensor
from komatrain.models.ranker.text_order import text_places

REGION_COLUMNS = COLUMNS + 4


def _labelled(rows: Tensor, label: Tensor | int) -> Tensor:
    return chosen(rows, rows[:, LABEL] == label)


def _padded(found: Tensor, window: Tensor, point: OperatingPoint) -> Tensor:
    def with_crops() -> Tensor:
        rows = sorted_by(found, -found[:, SCORE])
        crops: Tensor = pad(rows[:, :4], window, point.policy, point.cap)
        return ndx.concat([rows, crops], axis=1)

    return either(has_rows(found), with_crops, no_rows(REGION_COLUMNS))


def cropped(found: Tensor, size: Tensor, points: dict[Label, OperatingPoint]) -> Tensor:
    window: Tensor = ndx.concat([vector(0, 0), size])
    rows = {label: _padded(_labelled(found, n), window, point) for n, (label, point) in enumerate(points.items())}
    if PANEL.name in rows and TEXT.name in rows:
        panels, texts = rows[PANEL.name], rows[TEXT.name]

        def grown() -> Tensor:
            crops: Tensor = holding_lettering(panels[:, :4], panels[:, COLUMNS:], texts[:, :4], window)
            return ndx.concat([panels[:, :COLUMNS], crops], axis=1)

        rows[PANEL.name] = either(has_rows(panels, texts), grown, panels)
    return ndx.concat(list(rows.values()))


def _in_order(rows: Tensor, window: Tensor, rtl: Tensor, labels: Sequence[Label], ranker: onnx.ModelProto) -> Tensor:
    size, corner = window[2:] - window[:2], twice(window[:2])
    done = no_rows(REGION_COLUMNS)
    if PANEL.name in labels:
        own = _labelled(rows, labels.index(PANEL.name))

        def by_ranker() -> Tensor:
            return sorted_by(own, number(inlined(ranker, own[:, :4] - corner, size, rtl)[0]))

        done = either(length(own) > 1, by_ranker, own)
    panels = (done[:, :4] - corner)[None, ...]
    others = [n for n, label in enumerate(labels) if label != PANEL.name]

    def add_label(turn: Tensor, so_far: Tensor) -> list[Tensor]:
        texts = _labelled(rows, taken(constant(others), turn))

        def by_panels() -> Tensor:
            boxes = (texts[:, :4] - corner)[None, ...]
            return sorted_by(texts, text_places(ndx, boxes, panels, size[None, :], rtl, constant([0]))[0][0, :])

        return [ndx.concat([so_far, either(length(texts) > 1, by_panels, texts)])]

    return for_each(constant(len(others)), add_label, [done])[0] if others else done


def page_by_page(
    rows: Tensor,
    size: Tensor,
    has_gutter: Tensor,
    rtl: Tensor,
    specs: Sequence[LabelSpec],
    ranker: onnx.ModelProto | None,
) -> Tensor:
    """Each label's rows in reading order. A spread is two pages, unless a region lies well over its gutter."""
    gutter = ndx.floor(size[0] / 2)
    x0, x1 = rows[:, 0], rows[:, 2]
    shares = taken(constant([spec.gutter_share for spec in specs]), rows[:, LABEL])
    splits = has_gutter & (ndx.sum(number(ndx.minimum(gutter - x0, x1 - gutter) > shares * (x1 - x0))) == 0)

    def add_page(turn: Tensor, done: Tensor) -> list[Tensor]:
        is_right = (turn == 0) == (rtl[0] > 0.5)
        left, right = ndx.where(splits & is_right, gutter, 0.0), ndx.where(splits & ~is_right, gutter, size[0])
        own = chosen(rows, ~splits | ((x0 + x1 >= 2 * gutter) == is_right))
        lowest, highest = twice(vector(left, 0)), twice(vector(right, size[1]))
        boxes, crops = (ndx.minimum(ndx.maximum(one, lowest), highest) for one in (own[:, :4], own[:, COLUMNS:]))
        own = ndx.concat([boxes, own[:, 4:COLUMNS], crops], axis=1)
        if ranker:
            own = _in_order(own, vector(left, 0, right, size[1]), rtl, [spec.name for spec in specs], ranker)
        return [ndx.concat([done, own])]

    def by_label() -> Tensor:
        (done,) = for_each(1 + number(splits), add_page, [no_rows(REGION_COLUMNS)])
        return reshaped(ndx.concat([_labelled(done, n) for n in range(len(specs))]), -1, REGION_COLUMNS)

    return either(has_rows(rows), by_label, rows)
