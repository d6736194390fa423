"""`komatrain doctor`: a short real run on generated pages, and what it shows of this machine."""

import dataclasses
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock

from komatrain.callbacks.pace import MeasurePace, Pace
from komatrain.configs.loading import Settings, config_from, layered, parse_overrides, recipe_settings
from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.errors import UserError
from komatrain.files import PathLike
from komatrain.labels import BUILT_IN
from komatrain.models.hardware import Hardware, cause_of, choose_hardware
from komatrain.trainers import checks
from komatrain.trainers.checks import Check
from komatrain.trainers.gpu_settings import gpu_batch, with_batch
from komatrain.trainers.inputs import start_of
from komatrain.trainers.placement import Placement, find_placement, share_of_cores
from komatrain.trainers.run import train_config
from komatrain.workflows.generate import generate

_ONE_LONG_EPOCH: Settings = {
    "train.epochs": 1,
    "train.minutes": None,
    "train.repeats": 10**6,
    "train.epoch_size": 10**6,
    "train.generated": 0,
    "train.replay": False,
    "train.folds": 0,
    "trainer.loggers": [],
    "wandb.project": None,
}


@dataclass(frozen=True)
class Checkup:
    checks: tuple[Check, ...]
    samples_per_second: float | None = None
    settings: tuple[str, ...] = ()
    """To add to `train` and `sweep` on this machine."""

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)


def _config(recipe: PathLike, overrides: Sequence[str]) -> DetectorConfig:
    given = parse_overrides(overrides)
    if own := sorted(given.keys() & {"data", "out"}):
        raise UserError(f"doctor draws its own pages and keeps nothing, so leave out {own[0]}=.")
    settings = layered(recipe_settings(recipe), given)
    if settings.get("task") == "order":
        raise UserError("doctor needs a detector's recipe, such as text or panel. The ranker trains on any CPU.")
    config = config_from(settings | _ONE_LONG_EPOCH)
    assert isinstance(config, DetectorConfig)
    if not set(config.labels) <= BUILT_IN.keys():
        raise UserError("doctor's pages have only text, sfx and panels, so leave your own labels out.")
    return config


def _folder(placement: Placement) -> Path:
    """A launcher's processes must all see it, and only the working directory is likely to be shared."""
    if placement.count == 1:
        return Path(tempfile.mkdtemp(prefix="komatrain-doctor-"))
    (folder := Path(f".komatrain-doctor-{placement.port}").resolve()).mkdir(exist_ok=True)
    return folder


def _corpus(folder: Path) -> Corpus:
    with FileLock(folder / "lock"):
        path = folder / "corpus"
        return Corpus.load(path) if path.exists() else generate(path, books=8, pages=1, val_books=2)


def _pace(config: DetectorConfig, folder: Path, seconds: float) -> Path:
    file = folder / "pace.json"
    probe = {
        "class_path": f"{MeasurePace.__module__}.{MeasurePace.__name__}",
        "init_args": {"file": str(file), "seconds": seconds},
    }
    trainer = dataclasses.replace(config.trainer, callbacks=[probe])
    places = {"data": str(folder / "corpus"), "out": str(folder / "run")}
    train_config(dataclasses.replace(config, trainer=trainer, **places), overwrite=True)  # type: ignore[arg-type]
    return file


def _of_training(config: DetectorConfig, hardware: Hardware, pace: Pace, per_core: float, cores: int) -> Checkup:
    settings = [f"trainer.accelerator={hardware.device}", f"trainer.precision={hardware.precision}"]
    loader = f"one core makes {per_core:,.0f} samples a second"
    if hardware.device == "cuda":
        wanted = checks.workers_wanted(config, pace, per_core)
        settings.append(f"trainer.workers={min(wanted, cores - 1)}")
        loader += f", so a GPU wants {wanted + 1} cores, and has {cores}"
    training = f"{pace.samples_per_second:,.0f} samples a second at a batch of {config.train.batch}"
    if pace.busy is not None:
        training += f", with the GPU {pace.busy:.0%} busy"
    found = (checks.check_collectives(config, pace), Check("loader", True, loader), Check("training", True, training))
    return Checkup(found, pace.samples_per_second, tuple(settings))


def doctor(recipe: PathLike = "text", overrides: Sequence[str] = (), *, seconds: float = 8) -> Checkup | None:
    """Check the device, precision, cache, collectives and loader, and time `seconds` of training by the recipe.

    Under `srun` or `torchrun`, every process must call it. Rank 0 gets the result, and the others None.
    """
    config = _config(recipe, overrides)
    hardware, start = choose_hardware(config.trainer.accelerator, config.trainer.precision), start_of(config)
    placement = find_placement(config.trainer)
    folder = _folder(placement)
    try:
        pages, failure = _corpus(folder).split("train"), None
        if hardware.device == "cuda":  # as for a corpus of the usual size
            config = with_batch(config, pages, gpu_batch(config))
        try:
            file = _pace(config, folder, seconds)
        except (UserError, RuntimeError, OSError) as error:
            if placement.rank:
                raise
            failure = Check("training", False, cause_of(error))
        if placement.rank:
            return None
        maker, draw = BatchMaker(pages, config, start.family.input_rules), Draw(0, 0, 0, tuple(range(len(pages))), True)
        first = (
            checks.check_device(config, hardware),
            checks.check_precision(config, hardware, start, maker, draw),
            checks.check_cache(config),
        )
        if failure:
            return Checkup((*first, failure))
        cores = share_of_cores(placement) // (1 if placement.launcher else config.trainer.devices)
        pace = msgspec.json.decode(file.read_bytes(), type=Pace)
        rest = _of_training(config, hardware, pace, checks.samples_per_core(maker, draw, seconds / 8), max(1, cores))
        return dataclasses.replace(rest, checks=(*first, *rest.checks))
    finally:
        if not placement.rank:
            shutil.rmtree(folder, ignore_errors=True)
