import json
import os

import pytest

from komatrain.callbacks.pace import Pace
from komatrain.configs.loading import load_config
from komatrain.errors import UserError
from komatrain.models.hardware import REFERENCE
from komatrain.trainers import checks, module
from komatrain.workflows.doctor import doctor
from tests.support import TINY, cli, put

SMALL = [*TINY, "model.weights=lite", "trainer.accelerator=cpu"]


def test_two_ranks_are_checked_and_nothing_is_left_behind(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    result = cli("doctor", *SMALL, "trainer.devices=2", "--seconds", 0.2, "--json", cwd=tmp_path, env=env)
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    details = {check["name"]: check["detail"] for check in found["checks"] if check["passed"]}
    assert list(details) == ["device", "precision", "cache", "collectives", "loader", "training"]
    assert "2 ranks sum" in details["collectives"] and found["samples_per_second"] > 0
    assert load_config("text", found["settings"]).trainer.precision == "fp32"
    assert not list(tmp_path.glob("*komatrain*"))


def test_each_fault_fails_its_own_check(tmp_path, monkeypatch):
    as_input = module.as_input
    monkeypatch.setattr(module, "as_input", lambda pixels: as_input(pixels) * float("nan"))
    found = doctor("text", [*SMALL, f"cache.dir={put(tmp_path / 'file', '')}"], seconds=60)
    failed = {check.name: check.detail for check in found.checks if not check.passed}
    assert failed.keys() == {"precision", "cache", "training"} and not found.passed
    assert "cache.dir" in failed["cache"] and "wasn't finite" in failed["training"]


def test_a_driver_without_a_usable_gpu_and_a_wrong_sum_fail(monkeypatch):
    config = load_config("text")
    monkeypatch.setattr(checks.shutil, "which", lambda name: f"/usr/bin/{name}")
    assert not checks.check_device(config, REFERENCE).passed
    assert checks.check_device(load_config("text", ["trainer.accelerator=cpu"]), REFERENCE).passed
    assert not checks.check_collectives(config, Pace(1, None, sums_agree=False, all_reduce_ms=1)).passed


def test_an_idle_gpu_wants_more_workers():
    wanted = [checks.workers_wanted(load_config("text"), Pace(2000, busy, True, None), 1000) for busy in (1, 0.5)]
    assert wanted == [3, 6]


@pytest.mark.parametrize(
    ("recipe", "settings", "words"),
    [
        ("order", [], "detector's recipe"),
        ("text", ["out=x"], "leave out out="),
        ("text", ["labels=face"], "own labels"),
    ],
)
def test_what_it_cannot_check_is_refused(recipe, settings, words):
    with pytest.raises(UserError, match=words):
        doctor(recipe, settings)
