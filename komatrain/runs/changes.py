"""How the settings that a run or a sweep began with differ from those that it is given now."""

import os

from komatrain.configs.loading import Settings, config_from, settings_of
from komatrain.configs.schema import RunConfig

FREE_TO_CHANGE = ("data", "out", "trainer.", "cache.", "wandb.")
"""Settings that don't change what is learnt, so a run may resume with others."""


def fixed_settings(config: RunConfig) -> Settings:
    return {name: value for name, value in settings_of(config).items() if not name.startswith(FREE_TO_CHANGE)}


def differences(before: Settings, now: Settings) -> list[str]:
    shared = (name for name in now if name in before)
    return [f"{name}: {before[name]} -> {now[name]}" for name in shared if before[name] != now[name]]


def _weights_changes(before: str, now: str, digest_before: str | None, digest_now: str | None) -> list[str]:
    """A file may move or be renamed. One that is gone can only be told by its name."""
    same_name = os.path.basename(before) == os.path.basename(now)
    if digest_before == digest_now and (digest_now or same_name):
        return []
    if same_name and os.path.dirname(now) and not os.path.exists(now):
        return []
    if before == now or (digest_before and digest_now):
        return [f"model.weights={now} holds other weights"]
    return [f"model.weights: {before} -> {now}"]


def config_changes(stored: Settings, config: RunConfig, digest_before: str | None, digest_now: str | None) -> list[str]:
    """The digests are of the starting weights. A key that is newer than the stored settings had its default."""
    now = fixed_settings(config)
    if stored.get("task") != config.task:
        return [f"task: {stored.get('task')} -> {config.task}"]
    before = fixed_settings(config_from({name: value for name, value in stored.items() if name in now}))
    weights = now.pop("model.weights", None)
    changes = differences(before, now)
    if weights:
        changes += _weights_changes(before["model.weights"], weights, digest_before, digest_now)
    return changes
