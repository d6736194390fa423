"""COCO's mAP, and precision and recall, for comparison with other work. Nothing is selected by them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from komatrain.evaluation.operating_point import Scored
from komatrain.evaluation.ready import EPSILON, Truth, stacked
from komatrain.geometry import Array, area, greedy_pairs, iou

MOST_DETECTIONS = 100
"""COCO scores only this many of a page's boxes."""
LEAST_IOU = 0.5


@dataclass(frozen=True)
class MeanAp:
    at_50: float
    at_50_to_95: float


def _annotations(boxes: Array, pages: Array, scores: Array) -> list[dict[str, object]]:
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
    rows = zip(sized, area(boxes).tolist(), pages.tolist(), scores.tolist(), strict=True)
    return [
        {"id": number, "image_id": page, "category_id": 1, "bbox": box, "area": size, "iscrowd": 0, "score": score}
        for number, (box, size, page, score) in enumerate(rows, 1)
    ]


def _within_reach(truth: Truth, boxes: Array, pages: Array) -> Array:
    """Which regions some box could be matched to."""
    reached = np.zeros(len(truth), dtype=bool)
    for box, region in truth.meetings(boxes, pages):
        reached[region[iou(boxes[box], truth.boxes[region]) >= LEAST_IOU - EPSILON]] = True
    return reached


def mean_ap(truth: Truth, found: Sequence[Scored]) -> MeanAp:
    from faster_coco_eval.core.coco import COCO
    from faster_coco_eval.core.faster_eval_api import COCOeval_faster

    surest = [np.argsort(-one.scores, kind="stable")[:MOST_DETECTIONS] for one in found]
    boxes, pages = stacked([one.boxes[kept] for one, kept in zip(found, surest, strict=True)])
    reached = _within_reach(truth, boxes, pages)
    if not reached.any():
        return MeanAp(0.0, 0.0)
    scores = np.concatenate([one.scores[kept] for one, kept in zip(found, surest, strict=True)])
    frame = {"images": [{"id": page} for page in range(len(found))], "categories": [{"id": 1, "name": truth.label}]}
    labels = _annotations(truth.boxes[reached], truth.page[reached], np.ones(reached.sum()))
    scorer = COCOeval_faster(
        COCO({**frame, "annotations": labels}),
        COCO({**frame, "annotations": _annotations(boxes, pages, scores)}),
        "bbox",
        print_function=lambda *_: None,
    )
    # The library keeps the IoU of every pair on every page, so it is spared the regions that no box can match.
    # They count only in recall's divisor, and each step of recall is restated as a share of the other regions.
    hits_needed = np.searchsorted(np.arange(len(truth) + 1) / len(truth), scorer.params.recThrs)
    scorer.params.recThrs = (hits_needed - 0.5) / reached.sum()
    scorer.params.maxDets = [MOST_DETECTIONS]
    scorer.params.areaRng = scorer.params.areaRng[:1]  # all sizes together
    scorer.params.areaRngLbl = scorer.params.areaRngLbl[:1]
    scorer.evaluate()
    scorer.accumulate()
    by_iou = scorer.eval["precision"]
    return MeanAp(float(by_iou[0].mean()), float(by_iou.mean()))


def best_pairs(a: Array, b: Array, least: float = LEAST_IOU) -> list[tuple[int, int]]:
    """One-to-one pairs of boxes, the highest IoU first."""
    table = iou(a[:, None], b)
    return greedy_pairs(np.where(table >= least, table, 0))


def precision_recall(truth: Truth, found: Sequence[Scored]) -> tuple[float, float]:
    """At an IoU of 0.5."""
    hits = sum(len(best_pairs(truth.boxes[truth.on_page(n)], one.boxes)) for n, one in enumerate(found))
    return hits / max(1, sum(len(one.boxes) for one in found)), hits / max(1, len(truth))
