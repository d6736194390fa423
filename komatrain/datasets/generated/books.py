"""Generated books, written out as a corpus."""

from collections.abc import Sequence
from random import Random

from msgspec.structs import replace

from komatrain.console import track
from komatrain.datasets.generated.drawing import draw_page
from komatrain.datasets.generated.look import Look
from komatrain.datasets.io.images import encode
from komatrain.files import OutputFolder
from komatrain.pages import Page


def write_books(
    folder: OutputFolder, styles: Sequence[str], books: int, pages: int, seed: int, height: int = 1000
) -> list[Page]:
    """The books take the styles in turn."""
    written = []
    for number in track(range(books), "drawing books"):
        style = styles[number % len(styles)]
        book, rng = f"{style}-{seed}-{number}", Random(f"book {seed} {number}")
        look = Look.random(rng, style)
        for index in range(pages):
            page, pixels = draw_page(rng, look, height, length=rng.uniform(5, 9))
            path = folder.file(f"images/{book}/{index:03d}.jpg")
            path.write_bytes(encode(pixels, ".jpg", 90))
            written.append(replace(page, book=book, page=index, image=str(path.resolve())))
    return written
