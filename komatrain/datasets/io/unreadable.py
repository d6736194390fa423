"""What becomes of a page or a book that can't be read."""

from collections.abc import Callable, Sized

from komatrain.console import say
from komatrain.errors import UserError

OnUnreadable = Callable[[UserError], None]


def stop(error: UserError) -> None:
    raise error


class Skipped:
    """An `OnUnreadable` that names each on stderr and lets the work go on."""

    def __init__(self) -> None:
        self.errors: list[UserError] = []

    def __call__(self, error: UserError) -> None:
        say(f"Skipped: {error}")
        self.errors.append(error)


def require_all_read(errors: Sized) -> None:
    if errors:
        raise UserError(f"{len(errors)} of the inputs, named above, couldn't be read. All the rest are done.")
