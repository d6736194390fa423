import numpy as np
import pytest

from komatrain.evaluation.bootstrap import Resampler
from komatrain.evaluation.order import Attempt, layouts_of, order_result
from tests.support import page


@pytest.mark.parametrize("books", [8, 20])
def test_the_interval_covers_the_truth_about_95_times_in_100(books):
    """Books differ in difficulty and size. Their rates are Beta(17, 3), so the truth is 0.85."""
    rng, covered = np.random.default_rng(books), []
    for trial in range(400):
        book_of_page = np.repeat(np.arange(books), rng.integers(5, 15, books))
        page_of_region = np.repeat(np.arange(len(book_of_page)), 8)
        book = book_of_page[page_of_region]
        ready = rng.random(len(book)) < rng.beta(17, 3, books)[book]
        low, high = Resampler.over(book_of_page.astype(str), page_of_region, trial).interval(ready)
        covered.append(low <= 0.85 <= high)
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("mean", [0.85, 0.95, 0.98])
def test_the_interval_covers_the_truth_on_ten_pages_whose_regions_fail_together(mean):
    """The pages' rates are Beta, with a correlation of 0.15 between two regions of one."""
    rng, covered, page_of_region = np.random.default_rng(0), [], np.repeat(np.arange(10), 12)
    for trial in range(200):
        ready = rng.random(120) < rng.beta(mean * 5.7, (1 - mean) * 5.7, 10)[page_of_region]
        low, high = Resampler.over(["b"] * 10, page_of_region, trial).interval(ready)
        covered.append(low <= mean <= high)
    assert np.mean(covered) >= 0.93


def test_with_few_books_pages_are_resampled():
    assert Resampler.over(["a", "a", "b"], np.array([0, 0, 1, 2])).unit == "pages"


def test_order_scores_and_layouts():
    grid = page((0, 0, 90, 90), (100, 0, 190, 90), (0, 100, 90, 190), (100, 100, 190, 190), label="panel")
    result = order_result([Attempt(grid, np.array([0, 1, 2, 3])), Attempt(grid, np.array([0, 2, 1, 3]))])
    assert (result.exact, result.pairwise, result.kendall_tau) == (0.5, 11 / 12, pytest.approx(5 / 6))
    assert result.disagreements[0].order == [1, 3, 2, 4]
    assert layouts_of(grid) == {"simple grid", "4-6 panels"}
    inset = page((0, 0, 800, 700), (50, 50, 200, 200), label="panel")
    assert layouts_of(inset) == {"2-3 panels", "splash panel", "nested panels", "overlapping panels", "unequal columns"}
