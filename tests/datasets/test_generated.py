from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from komatrain.datasets.generated.layouts import Spacing, make_layout, with_bulges
from komatrain.datasets.generated.look import STYLES
from komatrain.datasets.io.images import as_grey
from komatrain.geometry import area, boxes_of, overlap
from tests.support import drawn


@pytest.mark.parametrize("style", STYLES)
def test_generated_pages_are_seeded_and_labelled_in_order(style):
    (first, pixels), (again, same) = drawn(7, style), drawn(7, style)
    assert first == again and np.array_equal(pixels, same)
    assert pixels.shape[:2] == (first.height, first.width)
    panels, texts = first.in_reading_order("panel"), first.in_reading_order("text")
    assert panels and texts and [text.panel for text in texts] == sorted(text.panel for text in texts)
    if style != "webtoon":
        assert all(overlap(np.array(text.box), np.array(panels[text.panel].box)) > 0 for text in texts)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(STYLES), st.sampled_from([300, 800]))
def test_every_text_box_has_ink_in_it_and_is_mostly_its_own(seed, style, height):
    page, pixels = drawn(seed, style, height, length=3)
    boxes = boxes_of(page.labelled("text"))
    assert all(np.ptp(as_grey(pixels)[y0:y1, x0:x1]) > 10 for x0, y0, x1, y1 in boxes.round().astype(int))
    assert ((overlap(boxes[:, None], boxes) > 0.9 * area(boxes)[:, None]).sum(axis=1) == 1).all()


@given(st.integers(0, 10**6))
def test_a_bulge_grows_its_own_panel_into_a_neighbour_and_lies_on_top(seed):
    rng = Random(seed)
    plain = make_layout(rng, "grid", 800, 1150, "ltr", Spacing.random(rng, "ltr"))
    bulging = with_bulges(rng, plain, 0.5)
    for index, (before, after) in enumerate(zip(plain.boxes, bulging.boxes, strict=True)):
        if index in bulging.on_top - plain.on_top:
            assert overlap(before, after) == pytest.approx(area(before))
        else:
            assert np.array_equal(before, after)
