"""`komatrain generate`: a corpus of generated books."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from komatrain.datasets.corpus.builder import save_corpus
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.generated.books import write_books
from komatrain.datasets.generated.look import STYLES
from komatrain.errors import UserError, require_choice
from komatrain.files import OutputFolder, PathLike
from komatrain.runs.lineage import GENERATED


def generate(
    out: PathLike,
    *,
    styles: Sequence[str] = ("manga", "western"),
    books: int = 10,
    pages: int = 10,
    val_books: int = 0,
    test_books: int = 0,
    seed: int = 0,
    height: int = 1000,
    overwrite: bool = False,
) -> Corpus:
    """Draw `books` books of `pages` pages. The last of them are held out, if a number is given."""
    for style in styles:
        require_choice("--style", style, STYLES)
    val, test = val_books, test_books
    if val + test >= books:
        raise UserError(f"Holding out {val + test} of {books} books leaves none to train on.")
    drawn = write_books(OutputFolder(Path(out), overwrite), styles, books, pages, seed, height)
    names = list(dict.fromkeys(page.book for page in drawn))
    source = replace(GENERATED, books=tuple(names))
    return save_corpus(
        Path(out), drawn, [source], val=names[books - test - val : books - test], test=names[books - test :], seed=seed
    )
