import math
from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace

from komatrain import geometry
from komatrain.evaluation import grid
from komatrain.evaluation.operating_point import (
    CAPS,
    CONFIDENCES,
    PRICE_OF_CROPS,
    PRICE_OF_POLICY,
    OperatingPoint,
    Scored,
    Settings,
    judge_at,
    price_of_area,
    search,
)
from komatrain.evaluation.ready import Truth
from komatrain.geometry import POLICIES, area, as_boxes, overlap
from komatrain.labels import TEXT, spec_of
from tests.support import page

SQUARE = (300, 300, 400, 400)


def noisy(seed, label):
    rng = np.random.default_rng(seed)
    corners = [rng.integers(0, 400, (rng.integers(0, 7), 2)) for _ in range(6)]
    regions = [np.hstack([corner, corner + rng.integers(30, 150, corner.shape)]).astype(float) for corner in corners]
    guesses = [np.repeat(own, rng.integers(0, 4, len(own)), axis=0) for own in regions]
    found = [Scored((own + rng.uniform(-12, 12, own.shape)).clip(0), rng.random(len(own)) / 2) for own in guesses]
    pages = [page(*own, label=label, number=n, style="ab"[n % 2]) for n, own in enumerate(regions)]
    return Truth(pages, spec_of(label)), found


def one_box_a_page(boxes, scores=None, spec=TEXT):
    truth = Truth([page(SQUARE, number=n) for n in range(len(boxes))], spec)
    scores = scores or [0.9] * len(boxes)
    return truth, [Scored(as_boxes([box]), np.array([score])) for box, score in zip(boxes, scores, strict=True)]


def shrunk(by):
    return 300 + by, 300 + by, 400 - by, 400 - by


@pytest.mark.parametrize(("seed", "label"), [(0, "text"), (1, "panel"), (2, "face")])
def test_the_search_equals_judging_each_setting_alone(seed, label, monkeypatch):
    truth, found = noisy(seed, label)
    judged = {
        point: judge_at(point, truth, found)
        for point in (OperatingPoint(*setting) for setting in product(CONFIDENCES, POLICIES, CAPS))
    }
    monkeypatch.setattr(grid, "BOXES_AT_ONCE", 8)
    monkeypatch.setattr(geometry, "PAIRS_AT_ONCE", 20)
    settings = Settings(truth, found)
    for index in np.ndindex(settings.ready.figure.shape):
        alone = judged[OperatingPoint(settings.confidences[index[2]], POLICIES[index[0]], CAPS[index[1]])]
        assert settings.ready.figure[index] == pytest.approx(alone.balanced_ready)
        assert settings.ready.area[index] == pytest.approx(alone.median_area_ratio or math.inf)
        assert settings.share.figure[index] == pytest.approx(alone.mean_share)
        assert settings.crops[index[2]] == alone.crops
    net = {
        point: one.balanced_ready
        * (1 - price_of_area(truth.spec)) ** math.log2(max(1, one.median_area_ratio))
        * (1 - PRICE_OF_POLICY[point.policy])
        * (1 - PRICE_OF_CROPS) ** (one.crops / len(truth))
        for point, one in judged.items()
        if one.ready
        and one.median_area_ratio <= truth.spec.area_budget
        and one.crops <= truth.spec.crop_budget * len(truth)
    }
    chosen = search(truth, found)
    assert net[chosen] == pytest.approx(max(net.values()))
    assert (judge_at(chosen, truth, found).verdict == judged[chosen].verdict).all()


def test_spraying_boxes_cannot_buy_ready():
    truth = Truth([page((100, 100, 200, 200))], TEXT)
    found = [Scored(as_boxes([(500, 500, 510, 510), (600, 600, 610, 610), (100, 100, 200, 200)]), np.ones(3))]
    assert judge_at(search(truth, found), truth, found).crops == 0


def test_loose_crops_cannot_buy_ready_unless_the_budget_is_raised():
    boxes = [SQUARE, SQUARE, shrunk(24)]
    assert search(*one_box_a_page(boxes)).cap == 0
    truth, found = one_box_a_page(boxes, spec=replace(TEXT, area_budget=4))
    assert judge_at(search(truth, found), truth, found).ready == 1


def test_a_looser_crop_must_pay_for_itself():
    assert search(*one_box_a_page([SQUARE] * 4 + [shrunk(14)])).cap == 0.2
    assert search(*one_box_a_page([SQUARE] * 19 + [shrunk(14)])).cap == 0


def test_an_extra_crop_must_pay_for_itself():
    def crops_with_false_boxes(count):
        truth, found = one_box_a_page([SQUARE] * 100, [0.3] + [0.9] * 99)
        found[1 : 1 + count] = [Scored(as_boxes([SQUARE, (0, 0, 50, 50)]), np.array([0.9, 0.3]))] * count
        return judge_at(search(truth, found), truth, found).crops

    assert (crops_with_false_boxes(2), crops_with_false_boxes(45)) == (102, 99)


def test_the_least_cap_and_confidence_hold_as_far_as_the_budget_lets_them():
    truth, found = one_box_a_page([shrunk(4), SQUARE], [0.9, 0.8])
    assert search(truth, found).cap == 0.05
    assert search(truth, found, least_cap=0.12).cap == 0.15
    assert search(truth, found, least_confidence=0.85).confidence >= 0.85
    judged = judge_at(search(truth, found, least_cap=1), truth, found)
    assert judged.ready == 1 and 2 < judged.median_area_ratio <= 2.5


def test_if_nothing_fits_the_tightest_setting_that_emits_crops_wins():
    truth, found = one_box_a_page([shrunk(-50), shrunk(-40)], [0.5, 0.9])
    point = search(truth, found, least_cap=0.3)
    judged = judge_at(point, truth, found)
    assert (point.cap, judged.ready, judged.over_area_budget) == (0, 1, True)


def test_with_nothing_ready_the_highest_share_within_the_budget_wins():
    point = search(*one_box_a_page([shrunk(45)], [0.02]))
    assert (point.confidence <= 0.02, point.cap) == (True, 2)
    truth, found = one_box_a_page([(380, 300, 480, 400)])
    (crop,) = search(truth, found).crops(found[0], truth.windows[0])
    assert (area(crop), overlap(crop, truth.boxes[0])) == (150 * 150, 45 * 100)


def test_labels_with_one_wide_margin_around_thin_and_thick_boxes_get_even_padding():
    ink = as_boxes([(100, 100, 120, 300), (400, 100, 600, 300), (400, 600, 600, 800)])
    truth = Truth([page(*(ink + (-28, -28, 28, 28)).tolist())], TEXT)
    found = [Scored(ink, np.full(3, 0.9))]
    point = search(truth, found)
    assert (point.policy, point.cap) == ("even", 1.5) and judge_at(point, truth, found).ready == 1
