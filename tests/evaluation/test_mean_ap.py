import numpy as np
import pytest
from faster_coco_eval import COCO, COCOeval_faster

from komatrain.evaluation.mean_ap import mean_ap
from komatrain.evaluation.operating_point import Scored
from komatrain.evaluation.ready import Truth
from komatrain.labels import TEXT
from tests.support import page


def as_coco(found):
    rows = [(n, box, score) for n, one in enumerate(found) for box, score in zip(one.boxes, one.scores, strict=True)]
    annotations = [
        {"id": k, "image_id": n, "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0], "area": 1, "score": score}
        for k, (n, (x0, y0, x1, y1), score) in enumerate(rows, 1)
    ]
    images = [{"id": n} for n in range(len(found))]
    return COCO({"images": images, "categories": [{"id": 1, "name": "text"}], "annotations": annotations})


@pytest.mark.parametrize("counts", [(10, 0, 40), (150, 50), (1,)])
def test_leaving_out_what_cannot_match_changes_nothing_of_cocos_figures(counts):
    rng = np.random.default_rng(1)
    regions = [np.tile(rng.uniform(0, 700, (count, 2)), 2) + np.array([0, 0, 50, 50]) for count in counts]
    found = [Scored(own + rng.normal(0, 6, own.shape), rng.random(len(own)).round(1)) for own in regions]
    plain = COCOeval_faster(as_coco([Scored(own, np.ones(len(own))) for own in regions]), as_coco(found), "bbox")
    plain.run()
    ours = mean_ap(Truth([page(*own, number=n) for n, own in enumerate(regions)], TEXT), found)
    assert (ours.at_50_to_95, ours.at_50) == pytest.approx(plain.stats[:2].tolist()) and ours.at_50 > 0
