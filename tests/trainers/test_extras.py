"""Stock Lightning callbacks and loggers."""

import pytest
import pytorch_lightning as pl
import yaml
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import MLFlowLogger

from komatrain.errors import UserError
from komatrain.workflows.train import train
from tests.support import TINY, put


@pytest.fixture
def tiny(corpus, tmp_path):
    def run(*settings, recipe="text", **options):
        places = [f"data={corpus.folder}", f"out={tmp_path / 'run'}"]
        return train(recipe, [*places, *TINY, "model.weights=lite", "train.epochs=3", *settings], **options)

    return run


def test_tensorboard_named_in_a_recipe_gets_every_row(tiny, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logger = {"class_path": "lightning.pytorch.loggers.TensorBoardLogger", "init_args": {"save_dir": str(tmp_path)}}
    recipe = {"base": "text", "trainer": {"loggers": [logger], "callbacks": [{"class_path": "LearningRateMonitor"}]}}
    rows = tiny(recipe=put(tmp_path / "recipe.yaml", yaml.safe_dump(recipe))).results()
    events = EventAccumulator(str(tmp_path / "lightning_logs" / "version_0")).Reload()
    for key in ("val/ready", "val/mean_share", "train/loss"):
        assert [event.step for event in events.Scalars(key)] == [row["updates"] for row in rows]
        assert [event.value for event in events.Scalars(key)] == pytest.approx([row[key] for row in rows])
    assert any(tag.startswith("lr-Muon") for tag in events.Tags()["scalars"])


def test_mlflow_given_as_an_object_gets_the_config_and_the_starting_weights_row(tiny, text_runs, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    logger = MLFlowLogger(tracking_uri=(tmp_path / "mlruns").as_uri())
    rows = tiny(f"model.weights={text_runs('lite').best}", "model.size=896", loggers=[logger]).results()
    logged = logger.experiment.get_metric_history(logger.run_id, "val/ready")
    assert [(one.step, one.value) for one in logged] == [(row["updates"], row["val/ready"]) for row in rows]
    assert rows[0]["epoch"] == 0 and rows[0]["val/ready"] > 0
    assert logger.experiment.get_run(logger.run_id).data.params["train.batch"] == "4"


class Crash(pl.Callback):
    def __init__(self):
        self.epochs = []

    def on_train_epoch_start(self, trainer, pl_module):
        self.epochs.append((trainer.current_epoch, trainer.global_step))
        if self.epochs == [(0, 0), (1, 3), (2, 6)]:
            raise ZeroDivisionError


def test_early_stopping_ends_the_run_and_keeps_its_count_across_a_resume(tiny):
    stopping = "{class_path: EarlyStopping, init_args: {monitor: val/ready, mode: max, patience: 3, min_delta: 0.9}}"
    settings = ["train.epochs=9", f"trainer.callbacks=[{stopping}]"]
    with pytest.raises(ZeroDivisionError):
        tiny(*settings, callbacks=[Crash()])
    run = tiny(*settings, callbacks=[watcher := Crash()])
    assert [row["epoch"] for row in run.results()] == [1, 2, 3, 4] and run.record.finished
    assert watcher.epochs == [(2, 6), (3, 9)]


def test_a_users_checkpoints_stand_beside_ours(tiny, tmp_path):
    saver = ModelCheckpoint(tmp_path / "mine", "{epoch}", monitor="val/mean_share", mode="max", save_top_k=-1)
    run = tiny(callbacks=[saver])
    assert sorted(path.name for path in (tmp_path / "mine").iterdir()) == [f"epoch={n}.ckpt" for n in (1, 2, 3)]
    assert run.last.exists() and run.previous.exists()


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("trainer.callbacks=[no.such.Thing]", "no.such.Thing can't be imported"),
        ("trainer.callbacks=[{class_path: pathlib.Path}]", "isn't a subclass"),
        ("trainer.callbacks=[{class_path: EarlyStopping, init_args: {moniter: x}}]", "moniter"),
        ("trainer.loggers=[{path: CSVLogger}]", "class_path"),
        ("trainer.loggers=[{", "isn't valid YAML"),
    ],
)
def test_a_wrong_entry_is_refused_before_any_work(tiny, tmp_path, setting, words):
    with pytest.raises(UserError, match=words):
        tiny(setting)
    assert not (tmp_path / "run").exists()


def test_objects_that_other_processes_would_lack_are_refused(tiny):
    with pytest.raises(UserError, match=r"Name them in trainer\.callbacks"):
        tiny("trainer.devices=2", callbacks=[EarlyStopping("val/ready")])
