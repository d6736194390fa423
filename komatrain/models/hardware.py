"""Which device and precision to run on."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass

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


def _cpu_has_bf16() -> bool:
    """Emulated bf16 is far slower than fp32, so ask for the instructions themselves."""
    capped = any(os.environ.get(name) for name in ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"))
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported() and not capped


def choose_hardware(accelerator: str = "auto", precision: str = "auto") -> Hardware:
    """Apple's MPS is used only when asked for: YOLO users report wrong losses on it."""
    present = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    device = accelerator if accelerator != "auto" else "cuda" if present["cuda"] else "cpu"
    if not present[device]:
        raise UserError(f"trainer.accelerator={device}, but PyTorch finds no such device. Use auto or cpu.")
    if precision == "fp16" and device == "cpu":
        raise UserError("trainer.precision=fp16 needs a GPU. On a CPU use auto, bf16 or fp32.")
    if precision == "auto" and device == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    elif precision == "auto":
        precision = "bf16" if device == "cpu" and _cpu_has_bf16() else "fp32"
    return Hardware(device, precision)


def inference_hardware(accelerator: str = "auto") -> Hardware:
    """The same for validation and prediction, whatever training used, so that their figures agree."""
    hardware = choose_hardware(accelerator)
    return hardware if hardware.device == "cpu" else Hardware(hardware.device, "fp32")


def verified(wanted: Hardware, loss_on: Callable[[Hardware], float]) -> Hardware:
    """The first of `wanted`, its device in fp32, and the CPU, that computes a batch's loss as the CPU does."""
    if wanted.device == "cpu":
        return wanted
    expected = loss_on(REFERENCE)
    for hardware in dict.fromkeys((wanted, Hardware(wanted.device, "fp32"))):
        loss = loss_on(hardware)
        if math.isclose(loss, expected, rel_tol=0.1):
            return hardware
        say(
            f"{hardware.device} in {hardware.precision} gives a loss of {loss:.4g}, and the "
            f"CPU {expected:.4g}: falling back."
        )
    return choose_hardware("cpu")
