"""Stopping a run at a chosen epoch, and comparing what runs leave behind."""

import signal
from contextlib import contextmanager

import pytest
import torch

from komatrain.callbacks.progress import ShowProgress
from komatrain.errors import Stopped
from tests.support import tensors


@contextmanager
def stopped_after(epoch):
    def stop(self, *_):
        if self.state.epochs == epoch:
            raise Stopped(signal.SIGTERM)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(ShowProgress, "on_train_batch_end", stop)
        yield


def assert_same(run, other):
    for ours, theirs in (
        (tensors(run.path), tensors(other.path)),
        (torch.load(run.last)["state_dict"], torch.load(other.last)["state_dict"]),
    ):
        assert all(torch.equal(ours[name], theirs[name]) for name in ours)
    assert [row | {"seconds": 0} for row in run.results()] == [row | {"seconds": 0} for row in other.results()]


def contents(folder):
    """Each file's bytes, but for komatrain's hidden ones."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
