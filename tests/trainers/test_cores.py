import pytest
import torch

from komatrain.callbacks import free_cores
from komatrain.workflows.train import train
from tests.support import TINY, tensors


@pytest.fixture(autouse=True)
def threads_restored():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def test_threads_follow_the_free_cores_down_and_up_again(monkeypatch):
    """Each reading is the time, and the seconds of cores that we had or could have had."""
    readings = iter([(0, 0), (1, 2.9), (2, 4.3), (3, 4.5), (4, 12)])
    monkeypatch.setattr(free_cores.KeepToFreeCores, "_reading", staticmethod(lambda: next(readings)))
    monkeypatch.setattr(free_cores, "SECONDS_BETWEEN_LOOKS", 0)
    callback, threads = free_cores.KeepToFreeCores(4), []
    for _ in range(4):
        callback.on_train_batch_end()
        threads.append(torch.get_num_threads())
    assert threads == [3, 1, 1, 4]


def test_batches_made_on_a_thread_give_the_same_weights(corpus, tmp_path, monkeypatch):
    weights = []
    for cores in ("1", "2"):  # with two, one makes the batches and one trains
        monkeypatch.setenv("KOMATRAIN_CORES", cores)
        places = [f"data={corpus.folder}", f"out={tmp_path / cores}"]
        weights.append(tensors(train("text-lite", [*places, *TINY, "model.weights=lite", "train.epochs=2"]).path))
    assert all(torch.equal(weights[0][name], weights[1][name]) for name in weights[0])
