"""There is no GPU here, so torch's answers about the card are stood in for."""

import threading
from functools import partial

import numpy as np
import pytest
import torch

from komatrain.errors import UserError
from komatrain.models import hardware
from komatrain.models.hardware import REFERENCE, Hardware, choose_hardware, inference_hardware, verified
from komatrain.models.loading import load_detector
from komatrain.models.locating import require_model_file
from komatrain.parallel import threaded_map
from komatrain.sweeps.leaderboard import milliseconds_on_a_core

CUDA_13 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120"


def with_card(monkeypatch, capability, builds=CUDA_13):
    answers = {
        "is_available": True,
        "device_count": 2,
        "get_arch_list": builds.split(),
        "get_device_capability": capability,
        "get_device_name": "Tesla",
        "is_bf16_supported": capability >= (8, 0),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    hardware.say_once.cache_clear()


@pytest.mark.parametrize(
    ("capability", "builds", "device"),
    [
        ((7, 0), CUDA_13, "cpu"),
        ((6, 1), CUDA_13, "cpu"),
        ((7, 5), CUDA_13, "cuda"),
        ((8, 9), CUDA_13, "cuda"),
        ((13, 0), CUDA_13, "cuda"),
        ((12, 0), "sm_70 sm_80 sm_90", "cpu"),
        ((10, 3), "sm_100a compute_90a", "cpu"),
        ((10, 3), "sm_100f", "cuda"),
    ],
)
def test_a_card_is_used_only_if_torch_has_code_for_it(monkeypatch, capsys, capability, builds, device):
    with_card(monkeypatch, capability, builds)
    assert choose_hardware().device == inference_hardware().device == device
    assert capsys.readouterr().err.count("has no code for the Tesla") == (device == "cpu")


def test_a_device_that_was_asked_for_is_never_swapped_for_another(monkeypatch):
    with_card(monkeypatch, (7, 0))
    with pytest.raises(UserError, match=r"trainer.accelerator=cuda, but .* \(sm_70\)"):
        choose_hardware("cuda")
    with_card(monkeypatch, (9, 0))
    assert inference_hardware("cuda:1") == Hardware("cuda:1", "fp32")
    with pytest.raises(UserError, match="--device cuda:2, but PyTorch finds no such device"):
        inference_hardware("cuda:2")


def test_a_card_whose_kernels_fail_is_passed_over_but_a_batch_that_is_too_large_is_not():
    def failing(error):
        def loss_on(one):
            if one != REFERENCE:
                raise error
            return 1.0

        return loss_on

    assert verified(Hardware("cuda", "fp16"), failing(torch.AcceleratorError("no kernel image"))).device == "cpu"
    with pytest.raises(torch.OutOfMemoryError):
        verified(Hardware("cuda", "fp16"), failing(torch.OutOfMemoryError()))


def test_a_card_that_fails_its_first_pass_is_left_for_the_cpu_unless_it_was_asked_for(monkeypatch, capsys):
    def to(module, device, *rest, **options):
        if device == "cuda":
            raise torch.AcceleratorError("no kernel image\nFor debugging, pass CUDA_LAUNCH_BLOCKING=1")
        return real(module, device, *rest, **options)

    real = torch.nn.Module.to
    with_card(monkeypatch, (7, 5))
    monkeypatch.setattr(torch.nn.Module, "to", to)
    assert not load_detector("panel-lite").on_gpu
    assert capsys.readouterr().err == "Falling back to the CPU: cuda fails (no kernel image).\n"
    with pytest.raises(UserError, match=r"--device cuda fails \(no kernel image\)"):
        load_detector("panel-lite", "cuda")


def test_passes_on_a_gpu_share_one_thread_and_have_no_tf32_whose_setting_is_kept(request):
    def settings():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision

    matmul = torch.backends.cuda.matmul  # which monkeypatch can't restore
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    seen = []
    networks = [load_detector(name, "cpu") for name in ("text-lite", "panel-lite")]
    for network in networks:
        network.on_gpu = True
        network._module.register_forward_hook(lambda *_: seen.append((threading.current_thread(), settings())))
    for _ in range(2):
        list(threaded_map(lambda network: network(np.zeros((1, 64, 64, 3), np.uint8)), networks * 4, threads=4))
    assert len(seen) == 16 and len(set(seen)) == 1 and seen[0][1] == ("ieee", "ieee")
    assert settings() == ("tf32", "tf32") and torch.backends.cudnn.allow_tf32


def test_a_sweep_times_its_trials_on_a_cpu_though_there_is_a_card(monkeypatch, corpus):
    """Any use of this card would raise."""
    with_card(monkeypatch, (8, 9))
    assert milliseconds_on_a_core(require_model_file("text-lite"), corpus.pages[:1]) > 0
