from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from komatrain.callbacks.state import RunState
from komatrain.configs.schema import TrainConfig
from komatrain.trainers.folds import dealt
from tests.support import page


def pages_of(counts, books=1):
    return [
        page(*[(n, 20 * k, 90, 20 * k + 9) for k in range(count)], book=str(n % books), number=n)
        for n, count in enumerate(counts)
    ]


@given(st.lists(st.integers(1, 30), min_size=4, max_size=30), st.integers(2, 4))
def test_folds_differ_by_at_most_a_page(counts, folds):
    held = Counter()
    for fold, count in zip(dealt(pages_of(counts), "text", folds), counts, strict=True):
        held[fold] += count + 1
    assert len(held) == folds and max(held.values()) - min(held.values()) <= max(counts) + 1


def test_with_enough_books_a_fold_holds_out_whole_ones():
    pages = pages_of(range(1, 13), books=4)
    assert len(set(zip((own.book for own in pages), dealt(pages, "text", 2), strict=True))) == 4


@pytest.mark.parametrize(("updates", "few_pages", "part"), [(300, 10, 1), (3125, 10, 0.1), (3125, None, 1)])
def test_a_faster_machine_does_not_move_a_model_further_on_few_pages(updates, few_pages, part):
    config = TrainConfig(epochs=None, minutes=2, finetune_lr=0.001, final_lr=0)
    halfway = RunState(config, 1, few_pages=few_pages, updates=updates, seconds=60)
    assert halfway.lr_factor == pytest.approx(0.5 * part)


def kept(readies, few_regions):
    history = [{"epoch": n, "val/ready": ready, "val/mean_share": 1} for n, ready in enumerate(readies)]
    return RunState(TrainConfig(), 1, few_regions=few_regions, history=history).best["epoch"]


def test_on_few_regions_only_a_clear_loss_discards_training():
    assert kept([1, 1, 1], 12) == kept([1, 1, 11 / 12], 12) == 2
    assert kept([1, 11 / 12, 0.5], 12) == 1
    assert kept([1, 0.5, 0.5], 12) == 0


def test_on_many_regions_the_first_of_the_highest_is_kept():
    assert kept([0.9, 0.95, 0.95, 0.949], None) == 1
