import pytest

from komatrain.configs.loading import load_config, recipe_names, to_yaml
from komatrain.configs.sweep import Range, load_sweep
from komatrain.errors import UserError
from tests.support import put


@pytest.mark.parametrize("name", recipe_names())
def test_a_resolved_recipe_loads_as_itself(name, tmp_path):
    config = load_config(name, ["data=${a} [b]", "out=007"])
    assert (config.data, config.out) == ("${a} [b]", "007")
    assert load_config(put(tmp_path / "r.yaml", to_yaml(config))) == config


def test_the_cards_recipes_have_the_cards_settings():
    text, panel = load_config("text-v0"), load_config("panel-inkwell")
    assert (text.model.weights, text.model.size, text.train.epochs, text.train.batch) == ("yolo11s.pt", 1024, 60, 16)
    assert (panel.model.weights, panel.model.size, panel.train.epochs, panel.train.patience) == (
        "yolov8n.pt",
        640,
        300,
        30,
    )


@pytest.mark.parametrize(
    ("recipe", "setting", "words"),
    [
        ("text", "train.epoch=3", "Did you mean train.epochs"),
        ("text", "epochs=3", "Did you mean train.epochs"),
        ("text", "train.epochs=many", "train.epochs can't be 'many'"),
        ("text", "train.epochs=0", "at least 1"),
        ("text", "train.lr=nan", "train.lr"),
        ("text", "train.optimizer=adam", "Did you mean AdamW"),
        ("text", "model.size=1000", "such as 992"),
        ("text", "trainer.devices=3", "multiple of 3"),
        ("text", "fast", "KEY=VALUE"),
        ("txet", "seed=1", "Did you mean text"),
    ],
)
def test_a_wrong_setting_is_refused_with_the_mend(recipe, setting, words):
    with pytest.raises(UserError, match=words):
        load_config(recipe, [setting])


def test_a_time_budget_lifts_the_recipes_epochs_but_not_the_users():
    assert load_config("text", ["train.minutes=5"]).train.epochs is None
    assert load_config("text", ["train.minutes=5", "train.epochs=2"]).train.epochs == 2


def test_a_recipe_reads_as_people_type_it(tmp_path):
    config = load_config(put(tmp_path / "r.yaml", "\ufeffbase: panel\r\ntrain:\r\n  lr: 1e-3\r\nmodel.size: 640\r\n"))
    assert (config.task, config.train.lr, config.model.size) == ("panel", 0.001, 640)
    with pytest.raises(UserError, match="train is given twice"):
        load_config(put(tmp_path / "r.yaml", "base: text\ntrain: {lr: 1}\ntrain: {epochs: 2}"))


def test_a_space_comes_from_the_recipe_and_the_command_line(tmp_path):
    recipe = put(tmp_path / "s.yaml", "base: text\ntrials: 5\nspace:\n  train.lr: {low: 1e-4, high: 0.01, log: true}\n")
    sweep = load_sweep(recipe, ["space.recipe=[text, text-v0]", "slurm.partition=gpu"])
    assert sweep.space == {"recipe": ["text", "text-v0"], "train.lr": Range(0.0001, 0.01, True)}
    assert (sweep.options.trials, sweep.options.slurm.partition, sweep.is_grid) == (5, "gpu", False)
    assert sweep.config({"recipe": "text-v0", "train.lr": 0.01}).model.size == 1024


def test_a_learning_rate_that_is_set_is_the_one_used_from_any_weights(tmp_path):
    assert load_config("text").train.finetune_lr is not None
    assert load_config("text", ["train.lr=0.01"]).train.finetune_lr is None
    assert load_config(put(tmp_path / "r.yaml", "base: panel\ntrain: {lr: 0.01}")).train.finetune_lr is None
    assert load_config("text", ["train.lr=0.01", "train.finetune_lr=0.002"]).train.finetune_lr == 0.002


def test_every_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    config = load_config("text", ["data=~/c", "out=~/r", "model.weights=~/old"])
    assert (config.data, config.out, config.model.weights) == tuple(str(tmp_path / name) for name in ("c", "r", "old"))
