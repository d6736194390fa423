import os
import pickle
from contextlib import closing
from itertools import islice

import numpy as np
import psutil
import pytest
from msgspec.structs import replace

from komatrain.configs.loading import load_config
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.datasets.training.workers import Workers
from komatrain.errors import UserError
from tests.support import RULES, python

UNGUARDED = """
import pickle, sys
from komatrain.datasets.training.workers import Workers

print("ran", flush=True)
maker, draws = pickle.load(open(sys.argv[1], "rb"))
workers = Workers(maker, 1, 2)
print(len(list(workers.batches(draws))))
"""
DRAWS = [Draw(0, n, 2 * n, (n, n + 1), False) for n in range(9)]


def maker_of(pages):
    return BatchMaker(
        pages, load_config("panel", ["model.size=128", "augment.squared=0.5", "augment.collage=0"]), RULES
    )


def test_workers_give_the_same_batches_in_order_without_torch_and_name_their_faults(corpus):
    maker = maker_of([*corpus.pages[:10], replace(corpus.pages[0], image="/no/such/page.jpg")])
    others = set(psutil.Process().children())
    with closing(Workers(maker, 2, 2)) as workers:
        list(islice(workers.batches(DRAWS[::-1]), 2))  # an epoch that is cut short
        for draw, batch in zip(DRAWS, workers.batches(DRAWS), strict=True):
            wanted = maker(draw)
            assert np.array_equal(batch.pixels, wanted.pixels) and np.array_equal(batch.boxes, wanted.boxes)
        (problem,) = workers.batches([Draw(0, 0, 0, (10,), False)])
        assert "page.jpg" in problem
        own = set(psutil.Process().children()) - others
        if psutil.LINUX:
            assert not any("libtorch" in mapped.path for process in own for mapped in process.memory_maps())
        own.pop().kill()
        with pytest.raises(UserError, match="A loader process"):
            list(workers.batches(DRAWS))
    assert not own.pop().is_running()


def test_a_script_without_a_main_guard_runs_once_and_leaves_no_worker_or_file(corpus, tmp_path):
    (tmp_path / "job").write_bytes(pickle.dumps((maker_of(corpus.pages), DRAWS)))
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    (scratch := tmp_path / "scratch").mkdir()
    run = f"import os, runpy; runpy.run_path({str(script)!r}, run_name='__main__'); os.sys.stdout.flush(); os._exit(0)"
    # This returns only when the worker, which shares the script's stderr, has ended too.
    assert python(run, tmp_path / "job", env=os.environ | {"TMPDIR": str(scratch)}, timeout=120).split() == ["ran", "9"]
    assert not list(scratch.iterdir())
