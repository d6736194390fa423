"""Generated books, written out as a corpus."""

from collections.abc import Sequence
from random import Random

from msgspec.structs import replace

from komatrain.console import track
from komatrain.datasets.corpus.duplicates import with_content
from komatrain.datasets.generated.drawing import draw_page
from komatrain.datasets.generated.look import Look
from komatrain.datasets.io.images import encode
from komatrain.outputs import OutputFolder
from komatrain.pages import Page


def write_books(
    folder: OutputFolder, styles: Sequence[str], books: int, pages: int, seed: int, height: int = 1000
) -> list[Page]:
    """The books take the styles in turn. Their images are staged, and each page has its content."""
    staged = []
    paths = []
    for number in track(range(books), "drawing books"):
        style = styles[number % len(styles)]
        book, rng = f"{style}-{seed}-{number}", Random(f"book {seed} {number}")
        look = Look.random(rng, style)
        for index in range(pages):
            page, pixels = draw_page(rng, look, height, length=rng.uniform(5, 9))
            name = f"images/{book}/{index:03d}.jpg"
            paths.append(folder.write(name, encode(pixels, ".jpg", 90)).resolve())
            staged.append(replace(page, book=book, page=index, image=str(folder.staged_path(name))))
    return [replace(page, image=str(path)) for page, path in zip(with_content(staged), paths, strict=True)]
