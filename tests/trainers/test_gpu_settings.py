from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from komatrain.callbacks.state import RunState
from komatrain.configs.loading import load_config
from komatrain.datasets.training.sampler import DrawOrder
from komatrain.errors import UserError
from komatrain.models.hardware import REFERENCE, Hardware
from komatrain.trainers.gpu_settings import adapted
from tests.support import page

GPU = Hardware("cuda", "bf16")


def plan_of(pages, folds=False, generated=0):
    return SimpleNamespace(train=[page()] * pages, few_pages=pages if folds else None, generated=generated)


def updates(config, plan):
    return DrawOrder(plan.train, config.train, 0, 0).updates


@given(st.integers(100, 20_000), st.sampled_from([1, 2, 4]))
def test_the_rate_and_the_epoch_grow_with_the_root_of_the_batch(pages, root):
    config, plan = load_config("text", [f"trainer.gpu_batch={8 * root**2}"]), plan_of(pages)
    own = adapted(config, plan, GPU, None)
    assert own.train.batch == 8 * root**2 and updates(own, plan) == pytest.approx(updates(config, plan) / root, abs=1)
    assert (own.train.lr, own.train.finetune_lr) == (config.train.lr * root, config.train.finetune_lr * root)
    assert adapted(config, plan, REFERENCE, None) == config


def test_few_pages_and_a_batch_that_was_asked_for_are_left_alone():
    config = load_config("text", ["trainer.gpu_batch=32"])
    assert adapted(config, plan_of(20), GPU, None) == adapted(config, plan_of(150, folds=True), GPU, None) == config
    assert adapted(config, plan_of(2, generated=1), GPU, None).train.batch == 32
    assert adapted(load_config("text", ["train.batch=16"]), plan_of(500), GPU, None).train.batch == 16


def test_a_run_resumes_with_the_batch_that_it_began_with():
    config, plan = load_config("text", ["trainer.gpu_batch=32"]), plan_of(500)
    on_gpu = adapted(config, plan, GPU, None)
    assert adapted(config, plan, REFERENCE, RunState(on_gpu.train, 1).saved()) == on_gpu
    assert adapted(config, plan, GPU, RunState(config.train, 1).saved()) == config
    assert adapted(config, plan, GPU, {"done": False}) == config  # saved before checkpoints held the batch
    with pytest.raises(UserError, match="batch of 20"):
        adapted(load_config("text", ["trainer.devices=8"]), plan, GPU, {"batch": 20})


def test_a_time_budget_lengthens_only_short_epochs():
    config = load_config("text", ["train.minutes=5", "train.batch=8"])
    for pages, times in ((10, 8), (500, 8), (20_000, 1)):
        plan = plan_of(pages)
        assert updates(adapted(config, plan, GPU, None), plan) == times * updates(config, plan)
