"""Runs that are interrupted, damaged, contended for, or spread over processes."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from random import Random

import psutil
import pytest
import torch

from komatrain.configs.loading import load_config
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import UserError
from komatrain.models.locating import require_model_file
from komatrain.models.weights import read_weights
from komatrain.runs.folder import RunFolder
from komatrain.runs.lock import held
from komatrain.trainers.ranks import joined
from komatrain.workflows.train import train
from tests.support import ARCHITECTURES, KOMATRAIN, TINY, cli, wait_for
from tests.workflows.interrupting import assert_same, stopped_after


def settings(corpus, out, *more):
    return [f"data={corpus.folder}", f"out={out}", *TINY, *more]


def start(arguments):
    """Returns once the run holds its folder and is about to train."""
    process = subprocess.Popen(
        [*KOMATRAIN, "train", "text", *arguments], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    )
    for line in process.stderr:
        if line.startswith("Training on"):
            break
    return process


@pytest.mark.parametrize("damage", [None, "cut short", "one byte"])
def test_a_resumed_run_ends_as_one_left_alone(corpus, tmp_path, capsys, family, damage):
    more = (f"model.weights={ARCHITECTURES[family]}", "train.epochs=3")
    arguments = settings(corpus, tmp_path / "run", *more)
    run = RunFolder(tmp_path / "run")
    with stopped_after(2):
        train("text", arguments)
    if damage:
        data = bytearray(run.last.read_bytes())
        data[len(data) // 2] ^= 1
        run.last.write_bytes(data[: len(data) // 2] if damage == "cut short" else data)
    train("text", arguments)
    assert f"Resuming after epoch {1 if damage else 2}" in capsys.readouterr().err
    assert_same(run, train("text", settings(corpus, tmp_path / "alone", *more)))


def test_a_time_budget_carries_over(corpus, tmp_path, family):
    weights = f"model.weights={ARCHITECTURES[family]}"
    arguments = settings(corpus, tmp_path / "run", weights, "train.minutes=60", "train.epochs=2")
    with stopped_after(1):
        train("text", arguments)
    checkpoint = torch.load(last := tmp_path / "run" / "last.ckpt")
    checkpoint["run_state"]["seconds"] = 3600.0
    torch.save(checkpoint, last)
    first, second = train("text", [*arguments, "trainer.device_batch=1"]).results()
    assert second["updates"] == first["updates"] + 1 and second["seconds"] >= 3600


@pytest.mark.system
def test_twenty_kills_change_nothing(corpus, tmp_path, family):
    more = (f"model.weights={ARCHITECTURES[family]}", "train.epochs=40", "train.patience=0", "train.repeats=2")
    rng = Random(0)
    alone = train("text", settings(corpus, tmp_path / "alone", *more))
    epoch = (alone.results()[-1]["seconds"] - alone.results()[0]["seconds"]) / 39
    arguments, reached = settings(corpus, tmp_path / "run", *more), set()
    for _ in range(20):
        with start(arguments) as process:
            time.sleep(rng.uniform(0, 3 * epoch))
            process.kill()
        if process.returncode == 0:  # the machine has sped up since an epoch was timed, and the run is over
            break
        assert process.returncode == -signal.SIGKILL
        reached.add(len(RunFolder(tmp_path / "run").results()))
    assert len(reached) > 3
    assert cli("train", "text", *arguments).returncode == 0
    assert_same(RunFolder(tmp_path / "run"), alone)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_cleanly_and_until_then_the_folder_has_one_writer(corpus, tmp_path, number):
    arguments = settings(corpus, tmp_path / "run", "train.epochs=9999", "train.patience=0")
    with start(arguments) as process:
        try:
            wait_for(RunFolder(tmp_path / "run").last.exists)
            with pytest.raises(UserError, match=f"process {process.pid}"):
                train("text", arguments)
        finally:
            process.send_signal(number)
        said = process.stderr.read()
    assert process.returncode == 128 + number and "same command" in said and "Traceback" not in said
    assert RunFolder(tmp_path / "run").checkpoint() and not RunFolder(tmp_path / "run").lock_file.exists()


def test_a_dead_hosts_lock_expires_and_a_live_ones_does_not(tmp_path):
    path = tmp_path / ".lock"
    with held(path, 0.6):
        elsewhere = path.read_text().replace(socket.gethostname(), "another-node")
        with pytest.raises(UserError, match="Another process"), held(path, 0.6):
            pass
    path.write_text(elsewhere)
    started = time.monotonic()
    with held(path, 0.6):
        assert time.monotonic() - started > 0.5 and "another-node" not in path.read_text()


def test_two_processes_score_and_update_as_one_does(corpus, tmp_path):
    """Five validation pages don't divide by two. BatchNorm is frozen, since its statistics are per rank."""
    one_step = [
        "model.weights=text",
        "model.size=896",
        "train.window=256",
        "train.epochs=1",
        "train.batch=10",
        "train.freeze_norm=true",
    ]
    one_step += ["train.optimizer=SGD", "train.finetune_lr=0.01", "train.warmup_steps=0"]
    alone = train("text", settings(corpus, tmp_path / "one", *one_step))
    shutil.copytree(alone.path, tmp_path / "two")  # a finished run, which every rank must agree to replace
    result = cli("train", "text", *settings(corpus, tmp_path / "two", *one_step, "trainer.devices=2"), "--overwrite")
    assert result.returncode == 0, result.stderr
    shared = RunFolder(tmp_path / "two")
    assert (
        alone.results()[0] | {"seconds": 0} == shared.results()[0] | {"seconds": 0}
        and alone.results()[0]["val/ready"] > 0.5
    )
    before = read_weights(require_model_file("text")).model.state_dict()
    ours, theirs = (
        torch.cat(
            [
                (torch.load(run.last)["state_dict"][f"model.{name}"] - before[name]).flatten()
                for name in ("model.0.conv.weight", "model.23.cv3.0.2.weight")
            ]
        )
        for run in (alone, shared)
    )
    assert ours.norm() > 1e-4 and (ours - theirs).norm() < 0.002 * ours.norm()


def test_ranks_on_one_machine_listen_on_loopback_alone(corpus, tmp_path):
    with start(settings(corpus, tmp_path / "run", "train.epochs=9999", "trainer.devices=2")) as process:
        ranks = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
        listening = {own.laddr.ip for rank in ranks for own in rank.net_connections() if own.status == "LISTEN"}
        process.terminate()
        process.stderr.read()
    assert listening == {"127.0.0.1"} and not any(rank.is_running() for rank in ranks)


def test_under_torchrun_a_rank_may_have_no_validation_page(corpus, tmp_path, family):
    book = corpus.splits["val"][0]
    number = max(corpus.split("val"), key=lambda page: len(page.labelled("text"))).page
    Corpus(tmp_path, corpus.pages, corpus.splits | {"val": [f"{book}:{number}-{number}"]}, corpus.sources).save(
        tmp_path / "c"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    arguments = [*settings(corpus, tmp_path / "run", "train.epochs=2", "trainer.devices=2"), f"data={tmp_path / 'c'}"]
    arguments.append(f"model.weights={ARCHITECTURES[family]}")
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else None
    result = subprocess.run(
        [*torchrun, "-m", "komatrain", "train", "text", *arguments],
        capture_output=True,
        text=True,
        env=env,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert [row["epoch"] for row in RunFolder(tmp_path / "run").results()] == [1, 2]


def test_wandb_is_one_run_across_resumes_and_holds_no_page_unasked(corpus, tmp_path, monkeypatch):
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb-home"))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    arguments = settings(
        corpus, tmp_path / "run", "train.epochs=2", "wandb.project=p", "wandb.offline=true", "wandb.group=g"
    )
    with stopped_after(1):
        train("text", arguments)
    assert not list((tmp_path / "run").rglob("*.png"))
    run = train("text", [*arguments, "wandb.images=true"])
    logs = list(run.path.rglob("*.wandb"))
    assert {log.name for log in logs} == {f"run-{run.record.id}.wandb"} and list(run.path.rglob("*.png"))
    assert all(key in log.read_bytes() for log in logs for key in (b"val/ready", b"val/merge", b"yolo11n.yaml"))


def test_wandb_being_logged_out_and_down_does_not_stop_training(corpus, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
    env = {k: v for k, v in os.environ.items() if not k.startswith("WANDB")} | {
        "HOME": str(tmp_path),
        "WANDB_BASE_URL": address,
        "WANDB_ERROR_REPORTING": "false",
    }
    result = cli(
        "train",
        "text",
        *settings(corpus, tmp_path / "run", "train.epochs=1", "wandb.project=p"),
        env=env,
        stdin=subprocess.DEVNULL,
    )
    assert result.returncode == 0 and "Logging offline" in result.stderr


def test_a_rank_that_dies_before_joining_ends_the_run_at_once(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    with pytest.raises(UserError, match="Rank 1 ended as it started, with status 1"):
        train("text", settings(corpus, tmp_path / "run", "trainer.devices=2"))


def test_ranks_with_and_without_a_gpu_are_refused(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", lambda _: None)
    config = load_config("text-lite", settings(corpus, tmp_path, "trainer.devices=2", "trainer.accelerator=cpu"))
    with pytest.raises(UserError, match=r"cuda on \S+ and cpu on"), joined(config, "cuda"):
        pass
