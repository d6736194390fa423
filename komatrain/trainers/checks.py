"""The checks of `komatrain doctor`, each of one thing that training needs from a machine."""

import math
import shutil
import tempfile
import time
from dataclasses import dataclass

import torch

from komatrain.callbacks.pace import Pace
from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.datasets.training.cache import PageCache, is_local
from komatrain.labels import spec_of
from komatrain.models.family import Start
from komatrain.models.hardware import LOSS_TOLERANCE, REFERENCE, Hardware, cause_of
from komatrain.trainers.detector import trial_loss

SPARE_WORKERS = 1.5
"""Some batches take longer than others, and validation needs cores too."""


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def check_device(config: DetectorConfig, hardware: Hardware) -> Check:
    build = f"PyTorch {torch.__version__}"
    if hardware.device == "cuda":
        free, total = torch.cuda.mem_get_info()
        memory = f"{free / 1e9:.0f} of {total / 1e9:.0f} GB free"
        return Check("device", True, f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}, {memory}, {build}")
    if config.trainer.accelerator == "auto" and shutil.which("nvidia-smi"):
        return Check(
            "device",
            False,
            f"NVIDIA's driver is here, but {build} can use no GPU. Check the allocation, CUDA_VISIBLE_DEVICES and "
            "PyTorch's build, or set trainer.accelerator=cpu",
        )
    return Check("device", True, f"{hardware.device.upper()}, {build}")


def check_precision(config: DetectorConfig, hardware: Hardware, start: Start, maker: BatchMaker, draw: Draw) -> Check:
    model = start.family.build(config.model, start, [spec_of(label) for label in config.labels])
    loss_on = trial_loss(start.family, model, maker, draw)
    expected = loss_on(REFERENCE)
    try:
        loss = loss_on(hardware)
    except RuntimeError as error:
        return Check("precision", False, f"{hardware.precision} fails: {cause_of(error)}")
    detail = f"{hardware.precision} gives a loss of {loss:.4g}, and the CPU in fp32 {expected:.4g}"
    passed = math.isclose(loss, expected, rel_tol=LOSS_TOLERANCE)
    return Check("precision", passed, detail if passed else f"{detail}. Try trainer.precision=fp32")


def check_cache(config: DetectorConfig) -> Check:
    cache = PageCache(config.cache)
    try:
        cache.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache.folder, buffering=0) as file:
            file.write(bytes(1 << 20))
        free = shutil.disk_usage(cache.folder).free
    except OSError as error:
        return Check("cache", False, f"{cache.folder} can't be written ({error.strerror}). Set cache.dir")
    detail = f"{cache.folder}, {free / 1e9:.0f} GB free, for up to {config.cache.gigabytes:g}"
    return Check(
        "cache", True, detail if is_local(cache.folder) else f"{detail}. A local disk is faster: set cache.dir"
    )


def check_collectives(config: DetectorConfig, pace: Pace) -> Check:
    if pace.all_reduce_ms is None:
        return Check("collectives", True, "one process needs none. Set trainer.devices to try several")
    ranks = f"{config.trainer.ranks} ranks"
    if not pace.sums_agree:
        return Check("collectives", False, f"{ranks} get a wrong sum. On GPUs, try NCCL_P2P_DISABLE=1")
    return Check("collectives", True, f"{ranks} sum their gradients in {pace.all_reduce_ms:.1f} ms")


def samples_per_core(maker: BatchMaker, draw: Draw, seconds: float) -> float:
    maker(draw)
    started, samples = time.monotonic(), 0
    while time.monotonic() - started < seconds:
        samples += len(maker(draw).pixels)
    return samples / (time.monotonic() - started)


def workers_wanted(config: DetectorConfig, pace: Pace, per_core: float) -> int:
    """For each GPU, to feed it at the rate that it would have if it were always busy."""
    rate = pace.samples_per_second / config.trainer.ranks / max(pace.busy or 1, 0.25)
    return math.ceil(SPARE_WORKERS * rate / per_core)
