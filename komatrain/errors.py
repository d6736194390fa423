"""The exceptions that end a command with one message and no traceback."""

import difflib
from collections.abc import Iterable, Sequence


class UserError(Exception):
    """A mistake in the input. The message names the file or key, and the mend."""


class Stopped(BaseException):
    """A signal asked the process to stop. Like KeyboardInterrupt, `except Exception` lets it through."""

    def __init__(self, signal_number: int, requeued: bool | None = None) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
        self.requeued = requeued
        """Whether SLURM will run the job again. None if the stop wasn't SLURM's doing."""


def nearest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice, or lists them when none is close."""
    options = list(choices)
    lowered = {option.lower(): option for option in options}
    if close := difflib.get_close_matches(wrong.lower(), lowered, n=1, cutoff=0.5):
        return f"Did you mean {lowered[close[0]]}?"
    return f"Choose from: {first_few(options, 20)}."


def require_choice(name: str, value: str, choices: Iterable[str]) -> None:
    options = list(choices)
    if value not in options:
        raise UserError(f"{name} can't be {value!r}. {nearest(value, options)}")


def require_version(where: object, version: int, newest: int) -> None:
    if version > newest:
        raise UserError(
            f"{where} has format version {version}, and this komatrain reads up to {newest}. Upgrade komatrain."
        )


def first_few(items: Sequence[object], limit: int = 5) -> str:
    shown = ", ".join(str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
