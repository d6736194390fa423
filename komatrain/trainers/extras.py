"""A user's own Lightning callbacks and loggers: given as objects, or named in the config as Lightning's CLI does."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from komatrain.configs.schema import TrainerConfig
from komatrain.errors import UserError


def _class_at(path: str, stock: ModuleType) -> Any:
    module, _, name = path.rpartition(".")
    # The `lightning` package has the same classes as pytorch_lightning, but the two can't be mixed.
    if module.startswith("lightning.pytorch"):
        module = module.replace("lightning.pytorch", "pytorch_lightning", 1)
    return getattr(importlib.import_module(module) if module else stock, name)


def _made(key: str, entry: Any, base: type, stock: ModuleType) -> Any:
    entry = {"class_path": entry} if isinstance(entry, str) else entry
    if not isinstance(entry, Mapping) or "class_path" not in entry or entry.keys() - {"class_path", "init_args"}:
        raise UserError(f"Each entry of {key} is {{class_path: NAME, init_args: {{...}}}}, and {entry!r} isn't.")
    path = str(entry["class_path"])
    try:
        kind = _class_at(path, stock)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise UserError(f"{key}: {path} can't be imported ({error}). Install it, or put it on PYTHONPATH.") from None
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise UserError(f"{key}: {path} isn't a subclass of pytorch_lightning's {base.__name__}.")
    try:
        return kind(**(entry.get("init_args") or {}))
    except Exception as error:  # it is the user's own class, and may raise anything
        raise UserError(f"{key}: {path} can't be made from its init_args: {error}") from error


@dataclass(frozen=True)
class Extras:
    callbacks: tuple[Any, ...] = ()
    loggers: tuple[Any, ...] = ()

    def joined_by(self, config: TrainerConfig) -> "Extras":
        """These, after the ones that the config names."""
        from pytorch_lightning import callbacks, loggers

        from komatrain.trainers.ranks import starts_own_ranks

        for kind, given in ((callbacks.Callback, self.callbacks), (loggers.Logger, self.loggers)):
            for one in given:
                if not isinstance(one, kind):
                    raise UserError(f"{one!r} isn't a pytorch_lightning {kind.__name__}.")
        if self.callbacks and starts_own_ranks(config):
            raise UserError(
                f"With trainer.devices={config.devices}, other processes need the callbacks too, and objects don't "
                "reach them. Name them in trainer.callbacks."
            )
        named_callbacks = [_made("trainer.callbacks", one, callbacks.Callback, callbacks) for one in config.callbacks]
        named_loggers = [_made("trainer.loggers", one, loggers.Logger, loggers) for one in config.loggers]
        return Extras((*named_callbacks, *self.callbacks), (*named_loggers, *self.loggers))


NO_EXTRAS = Extras()
