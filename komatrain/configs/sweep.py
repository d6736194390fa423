"""A sweep's own settings and its search space, told apart from those of the recipe that it varies."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from komatrain.configs.loading import (
    Settings,
    build,
    config_from,
    flattened,
    layered,
    parse_overrides,
    recipe_files,
    recipe_settings,
)
from komatrain.configs.schema import DetectorConfig, TrainerConfig, key
from komatrain.configs.yaml_text import parse_yaml
from komatrain.errors import UserError
from komatrain.files import PathLike, read_text


@dataclass
class SlurmConfig:
    partition: str | None = key(None, "The partition. By default the cluster's own default.")
    account: str | None = key(None, "The account to charge.")
    gpus: int = key(1, "GPUs a node for each trial. 0 trains on CPUs.", low=0)
    cpus: int = key(8, "Cores for each process.", low=1)
    memory_gb: int | None = key(None, "Memory a node.", low=1)
    minutes: int = key(240, "Each job's time limit. A trial that needs longer requeues itself.", low=1)
    warning_seconds: int = key(90, "How long before that limit a trial is told to stop.", low=1)


@dataclass
class SweepConfig:
    trials: int | None = key(None, "How many trials. By default the whole grid, or 20.", low=1)
    sampler: str = key(
        "auto", "`auto` is a grid if the space has only lists, else `tpe`.", choices=("auto", "grid", "tpe", "random")
    )
    prune: bool = key(True, "Stop a trial whose ready is under the median of the finished ones at that epoch.")
    launcher: str = key("local", "Where trials run.", choices=("local", "slurm"))
    parallel: int | None = key(None, "Trials at once. By default one a GPU, or for every 4 cores; on SLURM, 4.", low=1)
    slurm: SlurmConfig = field(default_factory=SlurmConfig)


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False


Space = dict[str, list[Any] | Range]
DEFAULT_SPACE: Space = {"train.lr": Range(0.0005, 0.006, True), "augment.scale": Range(0.05, 0.5)}
DEFAULT_TRIALS = 20
_OWN = ("trials", "sampler", "prune", "launcher", "parallel", "slurm")


@dataclass(frozen=True)
class Sweep:
    options: SweepConfig
    space: Space
    recipe: Settings
    overrides: Settings
    files: Sequence[Path] = ()
    """The recipes and the space files that it was read from."""
    moved_weights: Mapping[str, str] = field(default_factory=dict)
    """Where the weights are now that the space named when the sweep began."""

    @property
    def is_grid(self) -> bool:
        lists = all(isinstance(values, list) for values in self.space.values())
        if self.options.sampler == "grid" and not lists:
            raise UserError("sampler=grid needs a list of values for every key of the space.")
        return self.options.sampler == "grid" or (self.options.sampler == "auto" and lists)

    @property
    def trial_count(self) -> int:
        if not self.is_grid:
            return self.options.trials or DEFAULT_TRIALS
        points = sum(1 for _ in self.corners())
        return min(self.options.trials or points, points)

    def corners(self) -> Iterator[Settings]:
        """Every combination of the listed values, and of the ranges' ends."""
        options = [[own.low, own.high] if isinstance(own, Range) else own for own in self.space.values()]
        if math.prod(map(len, options)) > 10_000:
            raise UserError("The space has over 10,000 combinations of listed values and range ends. Make it smaller.")
        return (dict(zip(self.space, values, strict=True)) for values in itertools.product(*options))

    def config(self, point: Settings, out: Path | None = None) -> DetectorConfig:
        varied = dict(point)
        if varied.get("model.weights") in self.moved_weights:
            varied["model.weights"] = self.moved_weights[varied["model.weights"]]
        recipe = self.recipe
        if "recipe" in varied:
            shared = {name: recipe[name] for name in ("data", "out") if name in recipe}
            recipe = recipe_settings(varied.pop("recipe")) | shared
        config = config_from(layered(layered(recipe, self.overrides), varied) | ({"out": str(out)} if out else {}))
        if not isinstance(config, DetectorConfig):
            raise UserError("A sweep selects by ready, so it needs a detector's recipe, such as text or panel.")
        _require_room(self.options, config.trainer)
        # Trials are compared on one validation split, which a cross-validated run would train on.
        return replace(config, train=replace(config.train, folds=0))


def _require_room(options: SweepConfig, trainer: TrainerConfig) -> None:
    """Or a trial would fail only after its wait in the queue."""
    slurm = options.slurm
    if options.launcher != "slurm":
        if trainer.num_nodes > 1:
            raise UserError(f"trainer.num_nodes={trainer.num_nodes} in a sweep needs launcher=slurm.")
        return
    on_gpus = trainer.accelerator == "cuda" or (trainer.accelerator == "auto" and slurm.gpus)
    if on_gpus and trainer.devices > slurm.gpus:
        raise UserError(
            f"trainer.devices={trainer.devices}, but each trial asks SLURM for slurm.gpus={slurm.gpus} a node. "
            f"Set slurm.gpus={trainer.devices}."
        )
    if slurm.warning_seconds >= 60 * slurm.minutes:
        raise UserError(
            f"slurm.warning_seconds={slurm.warning_seconds} would stop a job of slurm.minutes={slurm.minutes} as it "
            "starts. Lower the one, or raise the other."
        )


def _choice(value: Any) -> Any:
    """Optuna stores only plain values, and a key that takes a list, such as `labels`, reads one from text."""
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value


def _space(settings: Settings) -> Space:
    space: Space = {}
    ranges: dict[str, dict[str, Any]] = {}
    for name, value in settings.items():
        key_name, _, part = name.rpartition(".")
        if part in ("low", "high", "log"):
            ranges.setdefault(key_name, {})[part] = value
        elif isinstance(value, list) and value:
            space[name] = list(dict.fromkeys(map(_choice, value)))
        else:
            raise UserError(f"space.{name} must be a list such as [1, 2], or a range such as {{low: 1, high: 2}}.")
    for name, parts in ranges.items():
        try:
            low, high = (end if isinstance(end, int) else float(end) for end in (parts["low"], parts["high"]))
        except (KeyError, TypeError, ValueError):
            raise UserError(f"space.{name} needs a number for both low and high.") from None
        if low >= high or (parts.get("log") and low <= 0):
            raise UserError(f"space.{name} needs low under high, and above 0 if log is true.")
        space[name] = Range(low, high, bool(parts.get("log")))
    for name in space.keys() & {"data", "out", "task"}:
        raise UserError(f"{name} can't be in the space: trials are compared on one task and corpus.")
    return space


def load_sweep(recipe: PathLike, overrides: Sequence[str]) -> Sweep:
    from_recipe = recipe_settings(recipe)
    typed = parse_overrides(overrides)
    files = recipe_files(recipe)
    own: Settings = {}
    space: Settings = {}
    for layer in (from_recipe, typed):
        for name in list(layer):
            if name == "space":
                path = Path(str(layer.pop(name))).expanduser()
                files.append(path)
                tree = parse_yaml(read_text(path), path)
                space |= flattened(tree.get("space", tree))
            elif name.startswith("space."):
                value = layer.pop(name)
                if layer is typed:
                    value = parse_yaml(f"value: {value}", name)["value"]
                space |= flattened({name.removeprefix("space."): value})
            elif name.partition(".")[0] in _OWN:
                own[name] = layer.pop(name)
    searched = _space(space) or DEFAULT_SPACE
    if "train.folds" in searched or str(typed.get("train.folds", 0)) not in ("0", "1"):
        raise UserError("A sweep compares its trials on one validation split, so it takes no train.folds.")
    if isinstance(recipes := searched.get("recipe"), list):
        files += [file for one in recipes for file in recipe_files(str(one))]
    return Sweep(build(SweepConfig, own), searched, from_recipe, typed, files)
