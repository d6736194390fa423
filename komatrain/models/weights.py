"""Weights files of any family, and the weights that training starts from."""

import copy
from collections.abc import Mapping
from pathlib import Path

import torch

from komatrain.configs.schema import DetectorConfig
from komatrain.errors import UserError, nearest
from komatrain.files import write_file
from komatrain.models.checkpoint import last_epoch
from komatrain.models.family import Start, Weights
from komatrain.models.locating import SHIPPED, is_last_epoch, starting_file
from komatrain.models.registry import FAMILIES, family_named, family_of_file
from komatrain.runs.folder import RunFolder


def read_weights(path: Path, class_map: Mapping[str, str] | None = None) -> Weights:
    if is_last_epoch(path):
        last = last_epoch(path, read_weights(RunFolder(path.parent).model_file))
        return Weights(as_stored(last.model).float(), last.info)
    if (family := family_of_file(path)) is None:
        suffixes = " or ".join(family.suffix for family in FAMILIES.values())
        raise UserError(f"{path} holds no weights that can be trained. Give a detector's run, or a {suffixes} file.")
    return family.read(path, class_map or {})


def write_weights(path: Path, weights: Weights) -> None:
    write_file(path, family_named(weights.info.family).serialise(weights))


def as_stored(model: torch.nn.Module) -> torch.nn.Module:
    """A copy as a weights file holds it, in half precision, so that validation scores what is saved."""
    stored = copy.deepcopy(model).cpu().half().eval().requires_grad_(False)
    stored.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    for tensor in stored.state_dict().values():
        tensor.nan_to_num_()  # a variance may overflow half precision
    return stored


def _start_from(name: str, fetch: bool) -> Start:
    if path := starting_file(name):
        weights = read_weights(path)
        return Start(family_named(weights.info.family), weights)
    for family in FAMILIES.values():
        if start := family.start_from(name, fetch):
            return start
    known = [own for family in FAMILIES.values() for own in family.own_names]
    known += [own for own, file in SHIPPED.items() if family_of_file(Path(file))]
    hint = f" {nearest(name, known)}" if Path(name).parent == Path() else ""
    raise UserError(f"model.weights={name} is no weights file, detector run or architecture.{hint}")


def starting_point(config: DetectorConfig, fetch: bool = True) -> Start:
    """Without `fetch`, pretrained weights that would be downloaded count as their bare architecture."""
    start = _start_from(config.model.weights, fetch)
    for family in FAMILIES.values():
        if family is not start.family and config.train.optimizer in family.own_optimizers:
            raise UserError(
                f"train.optimizer={config.train.optimizer} is for {family.name} models, and "
                f"model.weights={config.model.weights} is {start.family.name}. Use Muon, AdamW or SGD."
            )
    return start
