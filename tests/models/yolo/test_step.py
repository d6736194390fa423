"""One update, looked at closely."""

import os

import pytest
import pytorch_lightning as pl
import torch
from msgspec.structs import replace
from torch.utils.data import DataLoader

from komatrain.callbacks.state import RunState
from komatrain.configs.loading import load_config
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.labels import SFX, TEXT
from komatrain.models.registry import FAMILIES
from komatrain.models.runtimes.pytorch import as_input
from komatrain.models.yolo.loss import DetectionLoss
from komatrain.models.yolo.network import build_model
from komatrain.trainers import module
from komatrain.trainers.data import Batches, TensorBatch
from komatrain.trainers.module import DetectorModule, batch_loss
from komatrain.workflows.convert import convert
from tests.support import RULES, python

STOCK_STEP = """
import sys, torch
from ultralytics import YOLO, settings
from ultralytics.models.yolo.detect import DetectionTrainer

settings.update(mlflow=False)

class OneStep(DetectionTrainer):
    def preprocess_batch(self, batch):
        self.seen = {name: batch[name].clone() for name in ("img", "batch_idx", "cls", "bboxes")}
        self.seen["weights"] = {name: value.clone() for name, value in self.model.state_dict().items()}
        return super().preprocess_batch(batch)

    def optimizer_step(self):
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 10.0)
        gradients = {name: p.grad for name, p in self.model.named_parameters() if p.grad is not None}
        torch.save({**self.seen, "loss": self.loss.detach(), "gradients": gradients}, "step.pt")
        sys.exit()

YOLO(sys.argv[1]).train(trainer=OneStep, data=sys.argv[2], imgsz=192, batch=4, plots=False, project=sys.argv[3])
"""


@pytest.mark.filterwarnings("ignore:::pytorch_lightning.*", "ignore:::lightning_fabric.*")
@pytest.mark.parametrize("architecture", ["yolo11n.yaml", "yolo26n.yaml"])
def test_a_step_has_the_stock_trainers_loss_and_gradients(architecture, corpus, tmp_path, monkeypatch):
    data = convert(corpus.folder, "yolo", tmp_path / "yolo", labels=["text", "sfx"]) / "data.yaml"
    env = os.environ | {"YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(tmp_path), "NO_ALBUMENTATIONS_UPDATE": "1"}
    font = tmp_path / "Ultralytics" / "Arial.ttf"  # or stock tries to download it
    font.parent.mkdir()
    font.touch()
    python(STOCK_STEP, architecture, data, tmp_path, env=env, cwd=tmp_path)
    stock = torch.load(tmp_path / "step.pt")
    middle, size = (stock["bboxes"] * 192).chunk(2, dim=1)
    boxes = torch.cat([stock["batch_idx"][:, None], middle - size / 2, middle + size / 2, stock["cls"]], dim=1)
    batch = TensorBatch(stock["img"].permute(0, 2, 3, 1).contiguous(), boxes, torch.empty(0, 6))
    model, ours = build_model(architecture, None, (TEXT, SFX)), {}
    model.load_state_dict(stock["weights"])

    class Watched(DetectorModule):
        def on_before_optimizer_step(self, optimizer):
            super().on_before_optimizer_step(optimizer)
            ours.update({name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None})

    config = load_config("text-v0").train
    # In stock's memory layout. Channels-last kernels round differently, which moves the first layers' gradients by 3%.
    monkeypatch.setattr(module, "as_input", lambda pixels: as_input(pixels).contiguous())
    state = RunState(config, updates_per_epoch=1)
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    pl.Trainer(accelerator="cpu", max_steps=1, **quiet).fit(
        Watched(FAMILIES["yolo"], model, state, config.lr, "fp32").to(memory_format=torch.contiguous_format),
        DataLoader([batch], batch_size=None),
    )
    assert len(boxes) > 4 and state.losses[0] * 4 == pytest.approx(stock["loss"].item(), rel=1e-4)
    assert ours.keys() == stock["gradients"].keys()
    difference = torch.cat([(ours[name] - stock["gradients"][name]).flatten() for name in ours]).norm()
    assert difference / 10 < 1e-4  # both are clipped to a norm of 10


@pytest.mark.parametrize("recipe", ["text", "text-v0"])
@pytest.mark.parametrize("known", [True, False])
def test_an_unknown_label_gets_no_gradient(recipe, known, corpus):
    pages = [replace(page, annotated=("text", "sfx") if known else ("text",)) for page in corpus.pages]
    batch = Batches(BatchMaker(pages, load_config(recipe, ["model.size=256", "augment.phone=0.5"]), RULES))[
        Draw(0, 0, 0, (0, 1, 2, 3), True)
    ]
    model = build_model("yolo11n.yaml", None, (TEXT, SFX))
    batch_loss(model, DetectionLoss(model), batch).backward()
    text, sfx = sum(
        level[-1].weight.grad.abs().sum(dim=(1, 2, 3)) + level[-1].bias.grad.abs() for level in model.model[-1].cv3
    )
    assert text > 0 and (sfx > 0) == known


def test_the_mask_covers_the_unknown_area_and_no_more():
    model = build_model("yolo11n.yaml", None, (TEXT, SFX))
    outputs = model(torch.rand(2, 3, 64, 64))
    outputs["scores"].retain_grad()
    DetectionLoss(model)(outputs, (64, 64), torch.empty(0, 6), torch.tensor([[1, 0, 0, 32, 64, 1.0]]), 0).backward()
    silent = outputs["scores"].grad == 0
    assert silent.sum() == silent[1, 1].sum() == 84 / 2
    assert silent[1, 1, :64].reshape(8, 8)[:, :4].all()
