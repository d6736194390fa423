import json
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from komatrain.evaluation.operating_point import CAPS, OperatingPoint, Scored, judge_at, ready_grid, search
from komatrain.evaluation.ready import TOLERANCES, VERDICTS, Truth, stacked
from komatrain.geometry import POLICIES, area, as_boxes, intersection, overlap
from komatrain.labels import TEXT, spec_of
from tests.support import PUBLIC, needs_public_data, page

box = st.tuples(*[st.integers(0, 12)] * 2, *[st.integers(1, 8)] * 2).map(
    lambda b: tuple(20 * v for v in (b[0], b[1], b[0] + b[2], b[1] + b[3]))
)
labels = st.sampled_from(["text", "panel"])


def verdicts(label, regions, crops):
    return [
        VERDICTS[n]
        for n in Truth([page(*regions, label=label)], spec_of(label)).judge(*stacked([as_boxes(crops)])).verdict
    ]


def by_the_definition(label, regions, crops):
    limits, regions, crops = TOLERANCES[label], as_boxes(regions), as_boxes(crops)
    for n, own in enumerate(regions):

        def share(crop, own=own):
            return overlap(crop, own) / area(own)

        def foreign(crop, other, own=own):
            return (overlap(crop, other) - (label == "panel") * overlap(intersection(crop, other), own)) / area(other)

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


def noisy(seed, label):
    rng = np.random.default_rng(seed)
    corners = [rng.integers(0, 400, (rng.integers(0, 7), 2)) for _ in range(6)]
    regions = [np.hstack([corner, corner + rng.integers(20, 150, corner.shape)]).astype(float) for corner in corners]
    guesses = [np.repeat(own, rng.integers(0, 4, len(own)), axis=0) for own in regions]
    found = [Scored((own + rng.uniform(-8, 8, own.shape)).clip(0), rng.random(len(own))) for own in guesses]
    return Truth(
        [page(*own, label=label, number=n, style="ab"[n % 2]) for n, own in enumerate(regions)], spec_of(label)
    ), found


@pytest.mark.parametrize(("seed", "label"), [(0, "text"), (1, "panel"), (2, "panel")])
def test_the_grid_equals_judging_each_setting_alone(seed, label):
    truth, found = noisy(seed, label)
    grid = ready_grid(truth, found)
    assert grid.ready.max() > 0
    for p, c, level in np.ndindex(grid.ready.shape):
        judged = judge_at(OperatingPoint(grid.confidences[level], POLICIES[p], CAPS[c]), truth, found)
        assert grid.ready[p, c, level] == pytest.approx(judged.balanced_ready)
        assert judged.crops == grid.crops[level] <= TOLERANCES[label].budget * len(truth)


def test_spraying_boxes_cannot_buy_ready():
    truth = Truth([page((100, 100, 200, 200))], TEXT)
    found = [Scored(as_boxes([(500, 500, 510, 510), (600, 600, 610, 610), (100, 100, 200, 200)]), np.ones(3))]
    assert judge_at(search(truth, found), truth, found).crops == 0


def test_the_fewest_crops_win_and_then_the_smallest_cap():
    truth = Truth([page((100, 100, 200, 200), (400, 400, 500, 500))], TEXT)
    found = [
        Scored(as_boxes([(104, 104, 196, 196), (400, 400, 500, 500), (700, 700, 720, 720)]), np.array([0.9, 0.8, 0.3]))
    ]
    point = search(truth, found)
    assert (judge_at(point, truth, found).crops, point.cap) == (2, 0.05)
    assert search(truth, found, least_cap=0.12).cap == 0.15
    assert search(truth, found, least_confidence=0.85).confidence >= 0.85


def test_with_nothing_ready_the_highest_share_wins():
    truth = Truth([page((100, 100, 500, 500))], TEXT)
    found = [Scored(as_boxes([(290, 290, 310, 310)]), np.array([0.02]))]
    assert search(truth, found) == OperatingPoint(0.01, "uniform", 2.0)


def test_styles_weigh_equally_however_few_regions_they_have():
    many = page(*[(n * 70, 0, n * 70 + 50, 50) for n in range(9)], style="old")
    truth = Truth([many, page((0, 0, 50, 50), number=1, style="new")], TEXT)
    judged = truth.judge(truth.boxes[:9], truth.page[:9])
    assert (judged.ready, judged.balanced_ready) == (0.9, 0.5)
