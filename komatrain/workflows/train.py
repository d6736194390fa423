"""`komatrain train`."""

from collections.abc import Iterable, Sequence
from typing import Any

from komatrain.configs.loading import load_config, recipe_files
from komatrain.files import PathLike
from komatrain.runs.folder import RunFolder
from komatrain.trainers.extras import Extras
from komatrain.trainers.run import train_config


def train(
    recipe: PathLike,
    overrides: Sequence[str] = (),
    *,
    overwrite: bool = False,
    callbacks: Iterable[Any] = (),
    loggers: Iterable[Any] = (),
) -> RunFolder:
    """Train by a recipe and `KEY=VALUE` overrides, which must include `data` and `out`.

    Calling it again with the same arguments continues an interrupted run, and leaves a finished one alone.
    With `overwrite`, an older model in `out` stays until the new run has finished.
    `callbacks` and `loggers` are Lightning's, and join those of `trainer.callbacks` and `trainer.loggers`.
    """
    extras = Extras(tuple(callbacks), tuple(loggers))
    config = load_config(recipe, overrides)
    return train_config(config, overwrite=overwrite, extras=extras, recipes=recipe_files(recipe))
