"""The largest images and archives that are read."""

from komatrain.errors import UserError

MAX_PIXELS = 170_000_000
MAX_ASPECT = 500
"""A strip is run in tiles as wide as itself, so its cost follows this ratio, however few pixels it has."""
ANY_ASPECT_UP_TO = 4000
"""The last slice of a webtoon can be a single row."""
MAX_ENTRY_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 16 << 30
MAX_ENTRIES = 500_000
MAX_NESTING = 4


def check_size(where: object, width: int, height: int, mend: str = "slice it") -> None:
    size = f"{where} is {width:,} x {height:,} px."
    if width * height > MAX_PIXELS:
        raise UserError(f"{size} The limit is {MAX_PIXELS:,} pixels: {mend}.")
    if max(width, height) > max(ANY_ASPECT_UP_TO, MAX_ASPECT * min(width, height)):
        raise UserError(f"{size} The limit is {MAX_ASPECT} times as long as it is wide: {mend}.")
