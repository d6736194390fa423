"""Which device and precision to run on."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from komatrain.console import say
from komatrain.errors import UserError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str

    def __str__(self) -> str:
        name = torch.cuda.get_device_name() if self.device == "cuda" else self.device.upper()
        return f"{name}, {self.precision}"

    def autocast(self) -> torch.autocast:
        enabled = self.precision != "fp32"
        return torch.autocast(self.device, DTYPES[self.precision] if enabled else None, enabled=enabled)


REFERENCE = Hardware("cpu", "fp32")
LOSS_TOLERANCE = 0.1


def _cpu_has_bf16() -> bool:
    """Emulated bf16 is far slower than fp32, so ask for the instructions themselves."""
    capped = any(os.environ.get(name) for name in ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"))
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported() and not capped


def _runs_on(build: str, capability: tuple[int, int]) -> bool:
    """`sm_86` is machine code for cards from 8.6 to 8.9, and the driver compiles `compute_86` for any from 8.6."""
    kind, version = build.split("_")[:2]
    built_for = divmod(int(version.rstrip("af")), 10)
    if version.endswith("a"):
        return built_for == capability
    is_portable = kind == "compute" and not version.endswith("f")
    return built_for <= capability and (is_portable or built_for[0] == capability[0])


def _why_unusable(device: str) -> str | None:
    """PyTorch calls a card available even if it has no code for it, and then fails at the first kernel.

    Trying a kernel would give every rank a context on the first card, so this reads the list of builds.
    """
    kind, _, index = device.partition(":")
    if kind == "cpu" or (kind == "mps" and torch.backends.mps.is_available()):
        return None
    if kind == "mps" or not torch.cuda.is_available() or (index and int(index) >= torch.cuda.device_count()):
        return "PyTorch finds no such device"
    builds = [] if torch.version.hip else torch.cuda.get_arch_list()
    major, minor = torch.cuda.get_device_capability(device)
    if not builds or any(_runs_on(build, (major, minor)) for build in builds):
        return None
    return (
        f"PyTorch {torch.__version__} has no code for the {torch.cuda.get_device_name(device)} (sm_{major}{minor}), "
        f"only for {', '.join(builds)}. pytorch.org lists its builds for other CUDA versions"
    )


@cache
def say_once(message: str) -> None:
    say(message)


def _chosen_device(wanted: str, option: str) -> str:
    """Apple's MPS is used only when asked for: YOLO users report wrong losses on it."""
    if wanted != "auto":
        if fault := _why_unusable(wanted):
            raise UserError(f"{option}{wanted}, but {fault}. Use auto or cpu.")
        return wanted
    if not torch.cuda.is_available():
        return "cpu"
    if fault := _why_unusable("cuda"):
        say_once(f"Falling back to the CPU: {fault}.")
        return "cpu"
    return "cuda"


def choose_hardware(accelerator: str = "auto", precision: str = "auto") -> Hardware:
    device = _chosen_device(accelerator, "trainer.accelerator=")
    if precision == "fp16" and device == "cpu":
        raise UserError("trainer.precision=fp16 needs a GPU. On a CPU use auto, bf16 or fp32.")
    if precision == "auto" and device == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    elif precision == "auto":
        precision = "bf16" if device == "cpu" and _cpu_has_bf16() else "fp32"
    return Hardware(device, precision)


def inference_hardware(device: str = "auto") -> Hardware:
    """The same for validation and prediction, whatever training used, so that their figures agree."""
    device = _chosen_device(device, "--device ")
    return choose_hardware("cpu") if device == "cpu" else Hardware(device, "fp32")


@contextmanager
def true_fp32() -> Iterator[None]:
    """By default, cards since Ampere round a convolution's inputs to the 10 bits of TF32.

    The settings are the whole process's, so only one thread at a time may be in here. These are the ones by
    operator, because reading the older `allow_tf32` raises once anyone has set them.
    """
    operators = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    before = [operator.fp32_precision for operator in operators]
    try:
        for operator in operators:
            operator.fp32_precision = "ieee"
        yield
    finally:
        for operator, precision in zip(operators, before, strict=True):
            operator.fp32_precision = precision


def cause_of(error: Exception) -> str:
    """CUDA's errors go on for several lines about debugging."""
    return str(error).strip().partition("\n")[0]


def verified(wanted: Hardware, loss_on: Callable[[Hardware], float]) -> Hardware:
    """The first of `wanted`, its device in fp32, and the CPU, that computes a batch's loss as the CPU does."""
    if wanted.device == "cpu":
        return wanted
    expected = loss_on(REFERENCE)
    for hardware in dict.fromkeys((wanted, Hardware(wanted.device, "fp32"))):
        try:
            loss = loss_on(hardware)
        except torch.OutOfMemoryError:  # the batch's fault, not the device's
            raise
        except RuntimeError as error:  # cuDNN, for one, drops old cards before PyTorch does
            say(f"{hardware.device} in {hardware.precision} fails ({cause_of(error)}): falling back.")
            continue
        if math.isclose(loss, expected, rel_tol=LOSS_TOLERANCE):
            return hardware
        say(
            f"{hardware.device} in {hardware.precision} gives a loss of {loss:.4g}, and the "
            f"CPU {expected:.4g}: falling back."
        )
    return choose_hardware("cpu")
