"""COCO's mAP, and precision and recall, for comparison with other work. Nothing is selected by them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from komatrain.evaluation.operating_point import Scored
from komatrain.evaluation.ready import Truth, stacked
from komatrain.geometry import Array, area, greedy_pairs, iou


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


def mean_ap(truth: Truth, found: Sequence[Scored]) -> MeanAp:
    from faster_coco_eval.core.coco import COCO
    from faster_coco_eval.core.faster_eval_api import COCOeval_faster

    boxes, pages = stacked([one.boxes for one in found])
    if not len(boxes) or not len(truth):
        return MeanAp(0.0, 0.0)
    frame = {"images": [{"id": page} for page in range(len(found))], "categories": [{"id": 1, "name": truth.label}]}
    labels = COCO({**frame, "annotations": _annotations(truth.boxes, truth.page, np.ones(len(truth)))})
    guesses = COCO({**frame, "annotations": _annotations(boxes, pages, np.concatenate([one.scores for one in found]))})
    scorer = COCOeval_faster(labels, guesses, "bbox", print_function=lambda *_: None)
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return MeanAp(float(scorer.stats[1]), float(scorer.stats[0]))


def best_pairs(a: Array, b: Array, least: float = 0.5) -> list[tuple[int, int]]:
    """One-to-one pairs of boxes, the highest IoU first."""
    table = iou(a[:, None], b)
    return greedy_pairs(np.where(table >= least, table, 0))


def precision_recall(truth: Truth, found: Sequence[Scored]) -> tuple[float, float]:
    """At an IoU of 0.5."""
    hits = sum(len(best_pairs(truth.boxes[truth.on_page(n)], one.boxes)) for n, one in enumerate(found))
    return hits / max(1, sum(len(one.boxes) for one in found)), hits / max(1, len(truth))
