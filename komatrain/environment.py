"""Environment variables that hold for a while."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def variables(values: Mapping[str, str], without: Iterable[str] = ()) -> Iterator[None]:
    """Set and unset some variables. On exit the whole environment is as it was, whatever else changed it."""
    before = dict(os.environ)
    os.environ.update(values)
    for name in without:
        os.environ.pop(name, None)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
