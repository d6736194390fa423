import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from komatrain.geometry import POLICIES, BoxIndex, as_boxes, gaps, overlap, pad, short_side

WINDOW = (100, 0, 700, 900)
box = st.tuples(st.integers(100, 600), st.integers(0, 800), st.integers(1, 100), st.integers(1, 100))
boxes = st.lists(box.map(lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3])), max_size=12).map(as_boxes)
caps, policies = st.sampled_from([0, 0.02, 0.3, 1, 2]), st.sampled_from(POLICIES)


@given(boxes, policies, caps)
def test_a_crop_holds_its_box_and_keeps_to_the_cap_and_the_window(boxes, policy, cap):
    crops = pad(boxes, WINDOW, policy, cap)
    growth = (crops - boxes) * (-1, -1, 1, 1)
    assert (growth >= 0).all()
    assert (growth <= cap * short_side(boxes)[:, None] + 1e-9).all()
    assert (crops[:, :2] >= WINDOW[:2]).all() and (crops[:, 2:] <= WINDOW[2:]).all()


@given(boxes, st.sampled_from(["contact", "even"]), caps)
def test_boxes_that_were_apart_have_contact_crops_that_are_apart(boxes, policy, cap):
    crops = pad(boxes, WINDOW, policy, cap)
    apart = gaps(boxes[:, None], boxes).max(axis=2, initial=-1) >= 0
    assert not overlap(crops[:, None], crops)[apart].any()


@given(boxes, policies, caps, st.randoms())
def test_input_order_changes_nothing(boxes, policy, cap, rng):
    order = rng.sample(range(len(boxes)), len(boxes))
    assert np.array_equal(pad(boxes[order], WINDOW, policy, cap), pad(boxes, WINDOW, policy, cap)[order])


def test_even_padding_gives_thick_boxes_one_margin_and_stops_at_neighbours():
    thin, thick, thicker = (150, 100, 160, 200), (300, 100, 340, 200), (360, 100, 560, 300)
    crops = pad(as_boxes([thin, thick, thicker]), WINDOW, "even", 2)
    assert crops.tolist() == [[130, 80, 180, 220], [270, 70, 350, 230], [350, 70, 590, 330]]


@pytest.mark.parametrize("policy", ["contact", "uniform"])
def test_an_isolated_box_gets_the_full_cap(policy):
    crops = pad(as_boxes([(200, 200, 240, 300), (600, 800, 640, 840)]), WINDOW, policy, 0.5)
    assert crops[0].tolist() == [180, 180, 260, 320]


def test_contact_stops_halfway_on_the_facing_side_only():
    crops = pad(as_boxes([(200, 200, 240, 300), (250, 200, 290, 300)]), WINDOW, "contact", 0.5)
    assert crops.tolist() == [[180, 180, 245, 320], [245, 180, 310, 320]]


@given(boxes, boxes, st.randoms())
def test_the_index_finds_just_the_pairs_that_overlap_on_one_page(own, others, rng):
    page, other_page = (np.array([rng.randrange(2) for _ in rows], dtype=int) for rows in (own, others))
    others = others + np.array([-150, -300, 150, 300])
    found = [pair for i, j in BoxIndex(own, page).meeting(others, other_page) for pair in zip(i, j, strict=True)]
    expected = (overlap(others[:, None], own) > 0) & (other_page[:, None] == page)
    assert sorted(found) == list(map(tuple, np.argwhere(expected)))
