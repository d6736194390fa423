import json
from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from komatrain.evaluation.ready import VERDICTS, Truth, stacked
from komatrain.geometry import area, as_boxes, intersection, overlap
from komatrain.labels import TEXT, spec_of
from tests.support import PUBLIC, needs_public_data, page

box = st.tuples(*[st.integers(0, 12)] * 2, *[st.integers(1, 8)] * 2).map(
    lambda b: tuple(20 * v for v in (b[0], b[1], b[0] + b[2], b[1] + b[3]))
)
labels = st.sampled_from(["text", "panel", "face"])


def verdicts(label, regions, crops):
    return [
        VERDICTS[n]
        for n in Truth([page(*regions, label=label)], spec_of(label)).judge(*stacked([as_boxes(crops)])).verdict
    ]


def by_the_definition(label, regions, crops):
    limits, regions, crops = spec_of(label), as_boxes(regions), as_boxes(crops)
    for n, own in enumerate(regions):

        def share(crop, own=own):
            return overlap(crop, own) / area(own)

        def foreign(crop, other, own=own):
            excused = overlap(intersection(crop, other), own) if limits.overlap_by_design else 0
            return (overlap(crop, other) - excused) / area(other)

        whole = [crop for crop in crops if share(crop) >= limits.cover]
        touching = [crop for crop in crops if share(crop) >= 0.1]
        best = max(map(share, crops), default=0)
        if any(all(foreign(crop, other) <= limits.foreign for other in np.delete(regions, n, 0)) for crop in whole):
            yield "ready"
        elif whole or not touching:
            yield "merge" if whole else "miss"
        else:
            split = any(
                share(a) + share(b) - share(intersection(a, b)) >= best + 0.1 - 1e-9
                for a, b in combinations(touching, 2)
            )
            yield "split" if split else "trunc"


@needs_public_data
def test_the_worked_cases():
    for case in json.loads((PUBLIC / "ready-cases.json").read_text()):
        assert verdicts(case["label"], case["regions"], case["crops"]) == case["verdicts"], case["case"]


@given(labels, st.lists(box, max_size=6), st.lists(box, max_size=6))
def test_verdicts_follow_the_definition(label, regions, crops):
    crops = crops + regions[:2]
    assert verdicts(label, regions, crops) == list(by_the_definition(label, regions, crops))


def test_styles_weigh_equally_however_few_regions_they_have():
    many = page(*[(n * 70, 0, n * 70 + 50, 50) for n in range(9)], style="old")
    truth = Truth([many, page((0, 0, 50, 50), number=1, style="new")], TEXT)
    judged = truth.judge(truth.boxes[:9], truth.page[:9])
    assert (judged.ready, judged.balanced_ready) == (0.9, 0.5)
