"""From a recipe and `KEY=VALUE` overrides to a checked config."""

import dataclasses
import functools
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_origin

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from komatrain.configs.schema import DetectorConfig, RankerConfig
from komatrain.configs.yaml_text import parse_yaml
from komatrain.errors import UserError, nearest, require_choice
from komatrain.files import PathLike, read_text, relocated
from komatrain.labels import BUILT_IN, require_label_name

RECIPES = Path(__file__).parent / "recipes"
T = TypeVar("T")
Settings = dict[str, Any]
"""Values by dotted key."""
_RIVALS = {
    "train.minutes": "train.epochs",
    "train.lr": "train.finetune_lr",
    "train.batch": "trainer.gpu_batch",
    "task": "labels",
}
_TASK_LABELS = {"text": ["text", "sfx"], "panel": ["panel"]}
_PATHS = ("data", "out", "model.weights")


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def keys_of(schema: type, prefix: str = "") -> Iterator[tuple[str, dataclasses.Field[Any]]]:
    for field in dataclasses.fields(schema):
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            yield from keys_of(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


def flattened(tree: Mapping[Any, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for name, value in tree.items():
        flat.update(flattened(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value})
    return flat


def settings_of(config: Any) -> Settings:
    return flattened(dataclasses.asdict(config))


def parse_overrides(overrides: Sequence[str]) -> Settings:
    """Values stay text until the schema types them, so that `out=007` and `data=[a] b` remain paths."""
    settings: Settings = {}
    for override in overrides:
        name, equals, value = override.partition("=")
        if not equals:
            raise UserError(f"{override!r} isn't a setting. Write it as KEY=VALUE, such as train.minutes=5.")
        settings[name.strip()] = None if value in ("null", "None") else value
    return settings


def layered(base: Settings, over: Settings) -> Settings:
    """A setting clears the one below it that would otherwise overrule it."""
    cleared = {rival: None for name, rival in _RIVALS.items() if over.get(name) is not None}
    kept = {name: value for name, value in (base | cleared).items() if name != "labels" or value}
    return kept | over


def _is_a_runs_own(path: Path) -> bool:
    return path.name == "config.yaml" and path.with_name("run.json").is_file()


def _seen_from(run: Path, path: str, was_at: str) -> str:
    """Where a path in a run's config is, now that the run is at `run`."""
    if os.path.isabs(path):
        return str(relocated(path, was_at, run))
    # Format version 1 stored a path as it was typed, most likely in one of the folders above the run.
    return next((str((folder / path).resolve()) for folder in run.parents if (folder / path).exists()), path)


def _as_moved(own: Settings, run: Path) -> Settings:
    """A run's config is about the folder that holds it, and follows the inputs that moved with that."""
    paths = {name: str(own[name]) for name in ("data", "model.weights") if own.get(name)}
    if re.fullmatch(r"[\w-]+", paths.get("model.weights", "")):  # a name, such as text
        del paths["model.weights"]
    followed = {name: _seen_from(run, path, str(own.get("out") or run)) for name, path in paths.items()}
    return own | followed | {"out": str(run)}


def _layers(recipe: PathLike, seen: tuple[Path, ...] = ()) -> dict[Path, Settings]:
    """Each file's own settings, from the last `base` up to the recipe."""
    folder = seen[-1].parent if seen else Path()
    path = RECIPES / f"{recipe}.yaml" if str(recipe) in recipe_names() else folder / recipe
    if not path.is_file():
        raise UserError(f"There is no recipe or YAML file {str(recipe)!r}. {nearest(str(recipe), recipe_names())}")
    resolved = path.resolve()
    if resolved in seen:
        raise UserError(f"{path} is its own `base`.")
    own = flattened(parse_yaml(read_text(path), path))
    if _is_a_runs_own(resolved):
        own = _as_moved(own, resolved.parent)
        if seen:  # what builds on a run is another run
            del own["out"]
    base = own.pop("base", None)
    below = _layers(str(base), (*seen, resolved)) if base else {}
    return below | {resolved: own}


def recipe_settings(recipe: PathLike) -> Settings:
    """A recipe's settings, over those of the recipe that it names as its `base`."""
    return functools.reduce(layered, _layers(recipe).values())


def recipe_files(recipe: PathLike) -> list[Path]:
    return list(_layers(recipe))


def _as_list(name: str, value: Any) -> list[Any]:
    """On the command line a list is YAML, and its brackets may be left out."""
    if isinstance(value, str):
        listed = value if value.lstrip().startswith("[") else f"[{value}]"
        value = parse_yaml(f"value: {listed}", name)["value"]
    if value is not None and not isinstance(value, list):
        raise UserError(f"{name} can't be {value!r}: it takes a list.")
    return value or []


def _uninterpolated(value: Any) -> Any:
    """OmegaConf would take a user's `${` for a reference."""
    if isinstance(value, dict):
        return {name: _uninterpolated(own) for name, own in value.items()}
    if isinstance(value, list):
        return [_uninterpolated(own) for own in value]
    return value.replace("${", "\\${") if isinstance(value, str) else value


def build(schema: type[T], settings: Settings) -> T:
    known = dict(keys_of(schema))
    config = OmegaConf.structured(schema)
    for name, value in settings.items():
        if name not in known:
            same_leaf = [key for key in known if key.endswith("." + name.rpartition(".")[2])]
            hint = f"Did you mean {same_leaf[0]}?" if same_leaf else nearest(name, known)
            raise UserError(f"There is no setting {name}. {hint}")
        if get_origin(known[name].type) is list:
            value = _as_list(name, value)
        try:
            OmegaConf.update(config, name, _uninterpolated(value), merge=False)
            _check(name, OmegaConf.select(config, name, throw_on_missing=True), known[name].metadata)
        except OmegaConfBaseException:
            kind = getattr(known[name].type, "__name__", known[name].type)
            raise UserError(f"{name} can't be {value!r}: it takes {kind}.") from None
    built: T = OmegaConf.to_object(config)  # type: ignore[assignment]
    return built


def _check(name: str, value: Any, rules: Mapping[str, Any]) -> None:
    if value is None:
        return
    if rules["choices"]:
        require_choice(name, value, rules["choices"])
    low, high = rules["low"], rules["high"]
    if low is not None and not (math.isfinite(value) and low <= value <= (math.inf if high is None else high)):
        limits = f"at least {low}" if high is None else f"from {low} to {high}"
        raise UserError(f"{name} can't be {value}: it must be {limits}.")


def _check_labels(config: DetectorConfig) -> None:
    for label in config.labels:
        require_label_name(label)
        if config.labels.count(label) > 1:
            raise UserError(f"labels has {label} twice. Name each once.")
    for name, value in dataclasses.asdict(config.ready).items():
        if value is not None and name != "area_budget" and set(config.labels) <= BUILT_IN.keys():
            raise UserError(f"ready.{name} is for your own labels. Those of {', '.join(config.labels)} are fixed.")


def config_from(settings: Settings) -> DetectorConfig | RankerConfig:
    if "task" not in settings:
        raise UserError("The recipe needs `base: text`, `base: panel` or `base: order`, or a `task` of its own.")
    require_choice("task", str(settings["task"]), ("text", "panel", "order"))
    # A shell doesn't expand the ~ in model.weights=~/run, and nothing does in a YAML file.
    settings = settings | {name: os.path.expanduser(str(settings[name])) for name in _PATHS if settings.get(name)}
    if settings["task"] == "order":
        return build(RankerConfig, settings)
    config = build(DetectorConfig, settings)
    config.labels = config.labels or list(_TASK_LABELS[config.task])
    _check_labels(config)
    for name, side in (("model.size", config.model.size), ("train.window", config.train.window)):
        if side and side % 32:
            raise UserError(f"{name} can't be {side}: it must be a multiple of 32, such as {round(side / 32) * 32}.")
    if config.train.epochs is None and config.train.minutes is None:
        raise UserError("Set train.epochs or train.minutes.")
    ranks = config.trainer.ranks
    if config.train.batch % ranks:
        raise UserError(
            f"train.batch={config.train.batch} is shared by {ranks} devices, so it must be a multiple of {ranks}."
        )
    return config


def load_config(recipe: PathLike, overrides: Sequence[str] = ()) -> DetectorConfig | RankerConfig:
    return config_from(layered(recipe_settings(recipe), parse_overrides(overrides)))


def to_yaml(config: Any) -> str:
    return yaml.safe_dump(dataclasses.asdict(config), sort_keys=False, allow_unicode=True)
