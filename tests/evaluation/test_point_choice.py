import numpy as np
import pytest

from komatrain.evaluation.operating_point import OperatingPoint, Scored, judge_at, search
from komatrain.evaluation.point_choice import PointChoice, Points
from komatrain.evaluation.ready import Truth
from komatrain.evaluation.stand_ins import resized_by, size_ratio
from komatrain.geometry import as_boxes
from komatrain.labels import TEXT
from tests.support import page

SQUARE = np.array([300, 300, 400, 400])
PRIOR = OperatingPoint(0.5, "contact", 0.05)


def boxes_short_by(shortfalls, styles=None):
    """A page for each, with one region, and one box that falls short of it by so many pixels a side."""
    styles = styles or [None] * len(shortfalls)
    truth = Truth([page(SQUARE.tolist(), number=n, style=style) for n, style in enumerate(styles)], TEXT)
    return truth, [Scored(as_boxes([SQUARE + np.array([by, by, -by, -by])]), np.array([0.9])) for by in shortfalls]


def test_one_region_of_a_few_moves_a_plain_search_but_not_one_with_a_prior():
    truth, found = boxes_short_by([0] * 4 + [14])
    assert search(truth, found).cap >= 0.2
    assert search(truth, found, prior=PRIOR) == PRIOR


def test_a_few_regions_that_need_no_padding_do_not_take_it_away():
    truth, found = boxes_short_by([0] * 12)
    assert search(truth, found).cap == 0 and search(truth, found, prior=PRIOR) == PRIOR


@pytest.mark.parametrize("shortfalls", [[14] * 8, [0] * 400])
def test_regions_that_agree_outweigh_the_prior(shortfalls):
    truth, found = boxes_short_by(shortfalls)
    assert search(truth, found, prior=PRIOR).cap == search(truth, found).cap != PRIOR.cap


def test_padding_stops_further_short_of_the_area_budget_on_fewer_regions():
    doubling = OperatingPoint(0.5, "even", 1.0)  # 20 px a side, so 1.96 times the area of an exact box
    few, many = (search(*boxes_short_by([0, 0, 0, 19, 19] * count), prior=doubling) for count in (2, 40))
    assert few.cap < 1 and many == doubling


def test_each_style_has_its_point_and_the_shared_one_costs_an_old_style_under_a_point():
    truth, found = boxes_short_by([0] * 190 + [14] * 10 + [0] * 200, ["old"] * 200 + ["new"] * 200)
    choice = PointChoice(truth, Points(PRIOR, {}), little_evidence=False, least=(0, 0))
    assert judge_at(choice(found, {}).shared, truth, found).ready_by_style["old"] == 0.95
    points = choice(found, {"old": 1.0})
    assert judge_at(points.shared, truth, found).ready_by_style["old"] == 1
    assert set(points.by_style) == {"old", "new"} and points.by_style["new"].cap < points.shared.cap
    assert judge_at(points.by_style["old"], truth, found).ready_by_style["old"] == 1


def test_an_old_style_that_the_weights_have_lost_does_not_loosen_every_crop():
    truth, found = boxes_short_by([0] * 190 + [49] * 10 + [0] * 200, ["old"] * 200 + ["new"] * 200)
    choice = PointChoice(truth, Points(PRIOR, {}), little_evidence=False, least=(0, 0))
    assert choice(found, {"old": 1.0}).shared.cap == 0


def test_a_folds_boxes_take_the_size_that_the_model_draws():
    (_, folds), (_, model) = boxes_short_by([10] * 6), boxes_short_by([0] * 6)
    ratio = size_ratio(folds, model)
    assert resized_by(folds[0], ratio, (0, 0, 800, 390)).boxes.tolist() == [[300, 300, 400, 390]]
    assert size_ratio(folds[:2], model[:2]).tolist() == [1, 1]
