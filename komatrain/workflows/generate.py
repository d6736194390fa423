"""`komatrain generate`: a corpus of generated books."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from komatrain.datasets.corpus.builder import build_corpus
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.corpus.placement import SplitOptions
from komatrain.datasets.corpus.writing import CorpusOutput
from komatrain.datasets.generated.books import write_books
from komatrain.datasets.generated.look import STYLES
from komatrain.errors import UserError, require_choice
from komatrain.files import PathLike
from komatrain.outputs import Outputs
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
    first_test = books - test_books
    first_val = first_test - val_books
    if first_val < 1:
        raise UserError(f"Holding out {val_books + test_books} of {books} books leaves none to train on.")
    output = CorpusOutput(Outputs([], overwrite), Path(out))
    with output.folder:
        drawn = write_books(output.folder, styles, books, pages, seed, height)
        names = list(dict.fromkeys(page.book for page in drawn))
        source = replace(GENERATED, books=tuple(names))
        options = SplitOptions(val=names[first_val:first_test], test=names[first_test:], seed=seed)
        earlier = [output.before] if output.before else []
        corpus = build_corpus(Path(out), drawn, [source], options, earlier=earlier).as_read_back()
        output.stage(corpus)
    return corpus
