import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from komatrain.evaluation.evidence import effective_count, paired_interval, too_few, wilson_interval
from komatrain.evaluation.figures import assess
from komatrain.evaluation.ready import Truth
from komatrain.evaluation.words import change_in_words
from komatrain.labels import TEXT
from tests.support import page


def truth_of(pages, regions, **more_pages):
    """`more_pages` are counts by style."""
    boxes = [(10, 60 * n, 90, 60 * n + 50) for n in range(regions)]
    styles = [None] * pages + [style for style, count in more_pages.items() for _ in range(count)]
    return Truth([page(*boxes, number=n, style=style) for n, style in enumerate(styles)], TEXT)


@given(st.integers(1, 500), st.floats(0, 1))
def test_the_interval_of_a_share_is_wilsons(count, share):
    hits = round(share * count)
    expected = binomtest(hits, count).proportion_ci(method="wilson")
    assert wilson_interval(hits / count, count) == pytest.approx((expected.low, expected.high), abs=1e-4)


def test_the_interval_of_a_difference_covers_it_on_few_items():
    draws = np.random.default_rng(0).multinomial(40, [0.1, 0.04, 0.86], 2000) / 40
    intervals = np.array([paired_interval(won, lost, 40) for won, lost, _ in draws])
    assert 0.93 <= np.mean((intervals[:, 0] <= 0.06) & (intervals[:, 1] >= 0.06)) <= 0.99


def test_one_small_style_makes_a_mean_over_styles_unsure():
    assert effective_count([50, 50]) == pytest.approx(100)
    assert effective_count([10, 10_000]) == pytest.approx(40, abs=0.1)


def test_too_few_regions_are_told_with_the_pages_that_would_make_them_enough():
    assert "12 text regions on 2 pages" in too_few(truth_of(2, 6))
    assert "About 15 more pages" in too_few(truth_of(2, 6))
    assert too_few(truth_of(16, 6)) and too_few(truth_of(17, 6)) is None
    assert "of the style webtoon" in too_few(truth_of(0, 6, manga=100, webtoon=2))


def test_thirteen_of_thirteen_is_not_sure():
    figure = assess(truth_of(13, 1), np.ones(13, dtype=bool), None, 0).overall
    assert (figure.ready, figure.regions, figure.pages) == (1, 13, 13)
    assert figure.interval == pytest.approx((0.772, 1), abs=1e-3)


@pytest.mark.parametrize(("before", "after", "answer"), [(50, 58, "Yes"), (55, 56, "can't tell"), (58, 40, "worse")])
def test_a_model_is_better_than_its_start_only_beyond_chance(before, after, answer):
    def ready(count):
        return (np.arange(60) < count).reshape(6, 10).T.ravel()  # spread evenly over the pages

    assert answer in change_in_words(assess(truth_of(10, 6), ready(after), ready(before), 0).overall)


def test_each_style_has_its_own_figure_and_they_weigh_equally():
    truth = truth_of(0, 2, manga=9, western=3)
    assessment = assess(truth, truth.styles["manga"], None, 0)
    assert assessment.overall.ready == 0.5
    assert {style: (own.ready, own.regions, own.pages) for style, own in assessment.styles.items()} == {
        "manga": (1, 18, 9),
        "western": (0, 6, 3),
    }
