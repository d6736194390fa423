"""Decoders that are installed only on request, for their licence or for a system library that they need."""

import importlib
from types import ModuleType

from komatrain.errors import UserError


def import_extra(module: str, extra: str, needed_for: str, system_library: str = "") -> ModuleType:
    try:
        return importlib.import_module(module)
    except (ImportError, OSError, AttributeError, TypeError):  # ctypes raises the last three for a missing library
        also = f", and install {system_library}" if system_library else ""
        raise UserError(
            f'{needed_for}, which needs the `{extra}` extra. Run pip install ".[{extra}]" in komatrain\'s folder{also}.'
        ) from None
