"""A GPU's way of updating, held against the CPU's. Where there is a GPU, it runs there too, as graphs."""

import copy
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from komatrain.callbacks.state import RunState
from komatrain.configs.loading import load_config
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.errors import UserError
from komatrain.labels import BUILT_IN
from komatrain.models.checkpoint import read_checkpoint
from komatrain.models.family import OptimizerPlan
from komatrain.models.hardware import true_fp32
from komatrain.models.lite.loss import LiteLoss
from komatrain.models.runtimes.pytorch import as_input
from komatrain.models.weights import starting_point
from komatrain.models.yolo.family import Yolo
from komatrain.models.yolo.loss import DetectionLoss
from komatrain.models.yolo.static_loss import StaticLoss
from komatrain.runs.folder import RunFolder
from komatrain.trainers import module, queued_module
from komatrain.trainers.data import Batches, TensorBatch
from komatrain.trainers.inputs import start_of
from komatrain.trainers.module import DetectorModule
from komatrain.trainers.optimizers import build_optimizer
from komatrain.trainers.queued_module import Padding, QueuedModule
from komatrain.workflows.train import train
from tests.support import ARCHITECTURES, ROOT, RULES, TINY, cli

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning.*", "ignore:::lightning_fabric.*")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
SMALL = ["model.size=256", "train.window=64"]


def built(config, start):
    torch.manual_seed(0)
    return start.family.build(config.model, start, [BUILT_IN[label] for label in config.labels])


def padded(batch):
    return TensorBatch(batch.pixels, *(Padding(12)(rows, len(batch.pixels)) for rows in batch[1:3]))


def drawn_batches(corpus, config, count):
    batches = Batches(BatchMaker(corpus.pages, config, RULES))
    return [batches[Draw(0, n, 3 * n, (n % 20, n % 7, n % 11), False)] for n in range(count)]


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """A CPU makes the calls that a GPU records."""
    monkeypatch.setattr(Yolo, "loss", lambda _, model, shared: StaticLoss(model, shared))
    replayed = queued_module.Replayed
    monkeypatch.setattr(queued_module, "Replayed", lambda own: replayed(own) if own.__self__.on_gpu else own)


def fitted(kind, family, corpus, device="cpu", batches=4, callbacks=(), accumulate=1):
    config = load_config("text", [f"model.weights={ARCHITECTURES[family]}", *SMALL, "train.lr=0.0001"])
    start, state = starting_point(config), RunState(config.train, updates_per_epoch=batches)
    graphs = [True] if kind is QueuedModule else []
    own = kind(start.family, built(config, start), state, config.train.lr, "fp32", *graphs)
    drawn = drawn_batches(corpus, config, batches)
    trainer = pl.Trainer(
        accelerator=device, max_epochs=1, callbacks=list(callbacks), accumulate_grad_batches=accumulate, **QUIET
    )
    with true_fp32():
        trainer.fit(own, torch.utils.data.DataLoader(drawn, batch_size=None))
    return own


@pytest.mark.parametrize("recipe", ["text", "panel", "text-lite", "panel-lite"])
@pytest.mark.parametrize("labelled", [True, False])
def test_a_padded_batch_has_the_loss_and_gradients_that_a_cpu_gives_the_plain_one(recipe, labelled, corpus):
    config = load_config(recipe)
    start = start_of(config)
    model, (batch,) = built(config, start), drawn_batches(corpus, config, 1)
    unknown = torch.tensor([[1, 0, 0, 100, 200, len(config.labels) - 1.0]])
    batch = batch._replace(boxes=batch.boxes if labelled else batch.boxes[:0], unknown=unknown)
    outputs, size = model(as_input(batch.pixels)), tuple(batch.pixels.shape[2:0:-1])
    maps = outputs if "lite" in recipe else (outputs["boxes"], outputs["scores"])
    static = LiteLoss(model.architecture.stride, False) if "lite" in recipe else StaticLoss(model)
    theirs = start.family.loss(model, False)(outputs, size, *batch[1:3], 0)
    for given in (batch, padded(batch)):
        ours = static(outputs, size, *given[1:3], 0)
        assert ours.item() == pytest.approx(theirs.item(), rel=1e-4)
        for a, b in zip(*(torch.autograd.grad(loss, maps, retain_graph=True) for loss in (ours, theirs)), strict=True):
            assert (a - b).norm() <= 1e-3 * b.norm()


@pytest.mark.parametrize("name", ["Muon", "AdamW"])
def test_the_queued_optimizer_steps_as_the_plain_one_and_each_resumes_from_the_other(name):
    torch.manual_seed(0)
    shapes = [(3, 32, 3), (32, 16, 3), (16, 80, 3), (80, 32, 1), (32, 130, 1)]
    first = torch.nn.Sequential(*(torch.nn.Conv2d(*shape) for shape in shapes)).to(memory_format=torch.channels_last)
    before = torch.cat([one.detach().flatten() for one in first.parameters()])
    gradients = [[torch.randn_like(one) for one in first.parameters()] for _ in range(3)]
    moved = []
    for turns in ([False] * 3, [True, False, True]):
        model, saved = copy.deepcopy(first), None
        for queued, given in zip(turns, gradients, strict=True):
            optimizer = build_optimizer(model, OptimizerPlan(name, 0.01, 0.9), 0.5, "fp32", queued)
            if saved:
                optimizer.load_state_dict(saved)
            for parameter, gradient in zip(model.parameters(), given, strict=True):
                parameter.grad = parameter.grad.copy_(gradient) if queued else gradient.clone()
            if queued:
                optimizer.update(torch.ones(()), most_norm=10)
            else:
                torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
                optimizer.step()
            saved = optimizer.state_dict()
        moved.append(torch.cat([one.detach().flatten() for one in model.parameters()]) - before)
    assert (moved[0] - moved[1]).norm() < 1e-3 * moved[0].norm()


@pytest.mark.parametrize("device", DEVICES)
def test_a_queued_fit_follows_a_plain_one(family, device, corpus, as_on_a_gpu):
    plain = fitted(DetectorModule, family, corpus, device, batches=8, accumulate=2)
    queued = fitted(QueuedModule, family, corpus, device, batches=8, accumulate=2)
    assert len(plain.state.losses) == 4 and queued.state.losses == pytest.approx(plain.state.losses, rel=0.01)
    config = load_config("text", [f"model.weights={ARCHITECTURES[family]}"])
    start, a, b = (
        torch.cat([one.detach().flatten() for one in model.parameters()])
        for model in (built(config, starting_point(config)), plain.model, queued.model)
    )
    assert (a - b).norm() < 0.2 * (a - start).norm()


class Operations(TorchDispatchMode):
    """Counts operations. `lift_fresh` is a tensor made from Python numbers, which a GPU waits for."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if not operation.is_view or operation is torch.ops.aten.lift_fresh.default:
            self.counts[operation.overloadpacket.__name__] += 1
        return operation(*args, **(kwargs or {}))


def test_a_queued_update_reads_nothing_on_the_host(family, corpus, as_on_a_gpu):
    own = fitted(QueuedModule, family, corpus, batches=1)
    (batch,) = drawn_batches(corpus, load_config("text", SMALL), 1)
    with Operations() as seen:
        own.training_step(batch, 0)
        own.on_before_optimizer_step(own.trainer.optimizers[0])
    assert seen.counts["convolution_backward"] > 10 and seen.counts["_fused_adamw_"]
    assert not {"_local_scalar_dense", "nonzero", "_unique2", "masked_select", "lift_fresh"} & seen.counts.keys()
    assert 0 < seen.counts["baddbmm"] <= 3 * 10  # three stacks of matrices, where YOLO has dozens of shapes


def test_yolo26_keeps_ultralytics_loss_and_gets_no_padding(corpus, as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(Yolo, "loss", lambda _, model, shared: DetectionLoss(model, shared))
    monkeypatch.setitem(ARCHITECTURES, "yolo", "yolo26n.yaml")
    plain, queued = (fitted(kind, "yolo", corpus, batches=2) for kind in (DetectorModule, QueuedModule))
    assert queued.state.losses == pytest.approx(plain.state.losses, rel=0.01)


def test_the_host_hears_of_many_updates_at_once(corpus, as_on_a_gpu, monkeypatch):
    monkeypatch.setattr(queued_module, "UPDATES_PER_SYNC", 3)
    heard = []
    listener = pl.callbacks.LambdaCallback(on_train_batch_start=lambda _, own, *__: heard.append(len(own.state.losses)))
    own = fitted(QueuedModule, "lite", corpus, batches=7, callbacks=[listener])
    assert heard == [0, 0, 0, 3, 3, 3, 6] and len(own.state.losses) == 7


@pytest.mark.parametrize("device", DEVICES)
def test_a_pass_that_is_not_finite_moves_nothing_and_many_end_the_run(device, corpus, as_on_a_gpu, monkeypatch):
    poison, weights = torch.ones((), device=device), []
    monkeypatch.setattr(module, "as_input", lambda pixels: as_input(pixels) * poison)

    def before_batch(trainer, own, batch, number):
        weights.append(own.model.head.weight.detach().clone())
        poison.fill_(np.nan if number in bad else 1)

    bad, callbacks = {3}, [pl.callbacks.LambdaCallback(on_train_batch_start=before_batch)]
    own = fitted(QueuedModule, "lite", corpus, device, batches=6, callbacks=callbacks)
    assert [torch.equal(a, b) for a, b in pairwise(weights)] == [False] * 3 + [True, False]
    assert len(own.state.losses) == 5 and all(one.isfinite().all() for one in own.model.state_dict().values())
    bad = range(22)
    with pytest.raises(UserError, match=r"Lower train\.lr"):
        fitted(QueuedModule, "lite", corpus, device, batches=22, callbacks=callbacks)


def test_two_ranks_that_queue_learn_what_one_plain_process_does(corpus, tmp_path):
    settings = [f"data={corpus.folder}", *TINY, "model.weights=text", "train.freeze_norm=true", "train.epochs=1"]
    settings += ["trainer.accelerator=cpu", "train.folds=0", "train.replay=false", "model.size=256"]
    plain = train("text", [*settings, f"out={tmp_path / 'plain'}"])
    queued = ["trainer.devices=2", "trainer.callbacks=as_on_a_gpu.AsOnAGpu"]
    result = cli("train", "text", *settings, *queued, f"out={tmp_path / 'queued'}", cwd=ROOT / "tests" / "trainers")
    assert result.returncode == 0, result.stderr
    states = [read_checkpoint(run.last)["state_dict"] for run in (plain, RunFolder(tmp_path / "queued"))]
    start = start_of(load_config("text")).weights.model.state_dict(prefix="model.")
    first, a, b = (torch.cat([state[name].flatten() for name in start]) for state in (start, *states))
    assert (a - b).norm() < 0.1 * (a - first).norm()
