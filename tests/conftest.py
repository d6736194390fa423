import os
import tempfile
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

# Before komatrain is imported, so that no test writes to the user's own cache.
_cache = tempfile.TemporaryDirectory(prefix="komatrain-tests-")
os.environ["KOMATRAIN_CACHE"] = _cache.name
os.environ["KOMATRAIN_CORES"] = os.environ["OMP_NUM_THREADS"] = "1"  # the tests themselves run side by side

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_unconfigure():
    _cache.cleanup()


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Two generated books to train on, one to validate and one to test, of five pages each."""
    from komatrain.workflows.generate import generate

    return generate(tmp_path_factory.mktemp("data") / "corpus", books=4, pages=5, val_books=1, test_books=1, seed=3)


@pytest.fixture(scope="session")
def text_run(corpus, tmp_path_factory):
    """A real run that finds text: one short epoch from the starter weights."""
    from komatrain.workflows.train import train

    settings = ["train.epochs=1", "train.repeats=1", "train.generated=0"]
    return train("text", [f"data={corpus.folder}", f"out={tmp_path_factory.mktemp('runs') / 'text'}", *settings])


def pytest_generate_tests(metafunc):
    """A test that takes `family` runs once for each name in the registry."""
    from komatrain.models.registry import FAMILIES

    if "family" in metafunc.fixturenames:
        metafunc.parametrize("family", list(FAMILIES))


@pytest.fixture(scope="session")
def text_runs(request, corpus, tmp_path_factory):
    """Gives a run of any family that finds text: one short epoch from its shipped weights."""
    from komatrain.workflows.train import train

    @cache
    def of_family(family):
        if family == "yolo":
            return request.getfixturevalue("text_run")
        places = [f"data={corpus.folder}", f"out={tmp_path_factory.mktemp('runs') / family}"]
        return train(f"text-{family}", [*places, "train.epochs=1", "train.repeats=1"])

    return of_family
