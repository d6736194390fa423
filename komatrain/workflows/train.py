"""`komatrain train`."""

from collections.abc import Sequence

from komatrain.configs.loading import load_config
from komatrain.files import PathLike
from komatrain.runs.folder import RunFolder
from komatrain.trainers.run import train_config


def train(recipe: PathLike, overrides: Sequence[str] = (), *, overwrite: bool = False) -> RunFolder:
    """Train by a recipe and `KEY=VALUE` overrides, which must include `data` and `out`.

    Calling it again with the same arguments continues an interrupted run, and leaves a finished one alone.
    """
    return train_config(load_config(recipe, overrides), overwrite=overwrite)
