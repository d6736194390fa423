from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from komatrain.datasets.generated.flourishes import with_flourishes
from komatrain.datasets.generated.glyphs import master
from komatrain.datasets.generated.layouts import Spacing, make_layout
from komatrain.datasets.generated.lettering import Hand
from komatrain.datasets.generated.look import STYLES
from komatrain.datasets.generated.scripts import SCRIPTS
from komatrain.datasets.io.images import as_grey
from komatrain.geometry import area, boxes_of, iou, overlap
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


@given(st.integers(0, 10**6), st.sampled_from(["grid", "tiers", "splash"]))
def test_flourishes_leave_every_panel_in_its_place_in_the_order(seed, kind):
    rng = Random(seed)
    spacing = replace(Spacing.random(rng, "ltr"), slant=1, fancy=0.3, inset=0.3)
    plain = make_layout(rng, kind, 800, 1150, "ltr", spacing)
    after = iter(with_flourishes(rng, plain, spacing).boxes)
    assert all(any(iou(before, box) > 0.3 for box in after) for before in plain.boxes)


@pytest.mark.parametrize("script", SCRIPTS)
def test_every_font_of_a_script_has_its_letters(script):
    """A font draws one and the same box for any character that it lacks."""
    own = SCRIPTS[script]
    rng = Random(0)
    line = own.line(rng, 150)
    for fonts, text in ((own.fonts, line if own.square else line + line.upper()), (own.loud_fonts, own.loud[::4])):
        for font in fonts:
            missing = master(font, "\U000e0fff", 0)
            assert not [c for c in set(text) - {" "} if np.array_equal(master(font, c, 0), missing)], font


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from(STYLES))
def test_a_block_has_ink_on_each_of_its_four_edges(seed, style):
    rng = Random(seed)
    hand = Hand.random(rng, style)
    for block in (hand.block(rng, 1000, caption=seed % 2 == 0), hand.sound_effect(rng, 1000)):
        assert all(np.rot90(block.mask, turn)[0].max() > 40 for turn in range(4))
