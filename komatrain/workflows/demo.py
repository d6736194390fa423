"""`komatrain demo`: the whole job on generated books, with no download."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from komatrain.console import say
from komatrain.datasets.corpus.corpus import MANIFEST, PAGES, Corpus
from komatrain.datasets.io.images import encode, load_page
from komatrain.errors import UserError
from komatrain.evaluation.results import CandidateResult
from komatrain.files import PathLike, write_file
from komatrain.inference.overlay import draw_regions
from komatrain.models.locating import SHIPPED
from komatrain.outputs import Outputs, recorded_in
from komatrain.pages import read_pages, write_pages
from komatrain.runs.folder import RANKER_FILES, RunFolder, detector_files
from komatrain.runs.lineage import GENERATED
from komatrain.trainers.inputs import changed_images
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.generate import generate
from komatrain.workflows.predict import predict_to_file
from komatrain.workflows.train import train

BOOKS = 20
BOOK_PAGES = 6
RECIPES = ("text", "panel", "order")
_UNSEEN = "unseen.jsonl"
_PREDICTIONS = "predictions.jsonl"
_PICTURE = "page.png"
_NAMES = [f"corpus/{MANIFEST}", *(f"{recipe}/run.json" for recipe in RECIPES), _UNSEEN, _PREDICTIONS, _PICTURE]
"""The corpus and the runs keep their own records, so one file stands for each."""


def _generated_corpus(folder: Path) -> Corpus | None:
    with suppress(UserError):
        corpus = Corpus.load(folder)
        generated = all(source.format == GENERATED.format for source in corpus.sources)
        if generated and len(corpus.pages) == BOOKS * BOOK_PAGES:
            return corpus
    return None


def _open(out: Path, overwrite: bool) -> Corpus:
    """Claim the folder, and return the demo's corpus. One that is whole is kept, as other runs may use its images."""
    interrupted = _PICTURE in recorded_in(out) and not (out / _PICTURE).exists()
    folder = Outputs([], overwrite).folder(out, continuing=interrupted)
    corpus = _generated_corpus(out / "corpus")
    if corpus and not folder.recorded and (out / _UNSEEN).is_file():  # format version 1 kept no record
        folder.adopt(_NAMES)
    folder.require_free(_NAMES)
    if corpus is None and (out / "corpus" / PAGES).exists():
        raise UserError(f"{out / 'corpus'} isn't the demo's corpus. Move it away, or choose another --out.")
    for recipe in RECIPES:
        names = RANKER_FILES if recipe == "order" else detector_files(f"best{Path(SHIPPED[recipe]).suffix}")
        RunFolder(out / recipe).require_free(names)
    folder.claim(_NAMES)
    with suppress(UserError):  # an image is missing or damaged
        if corpus and not changed_images(corpus.pages):
            return corpus
    return generate(out / "corpus", books=BOOKS, pages=BOOK_PAGES, val_books=7, test_books=1, overwrite=True)


def _scores(text: CandidateResult, panel: CandidateResult, order: CandidateResult) -> list[str]:
    lines = []
    for label, score in (("text", text.text), ("panel", panel.panel)):
        if score:
            ready = f"{score.ready:.1%} (ceiling {score.ceiling:.1%})"
            lines.append(f"  {label} ready {ready}, {score.crops_per_region:.2f} crops per region")
    if order.order:
        lines.append(f"  order accuracy {order.order.exact:.1%} of {order.order.pages} pages")
    return lines


def _draw_a_page(out: Path, corpus: Corpus, runs: Sequence[Path]) -> None:
    write_pages(out / _UNSEEN, corpus.split("test"))
    predict_to_file(out / _UNSEEN, runs, out / _PREDICTIONS, overwrite=True)
    pages = read_pages(out / _PREDICTIONS)
    page = min(pages, key=lambda page: abs(len(page.labelled("panel")) - 6) + abs(len(page.labelled("text")) - 8))
    write_file(out / _PICTURE, encode(draw_regions(page, load_page(page)), ".png"))


def demo(out: PathLike = "demo", *, minutes: float = 0.5, overwrite: bool = False) -> list[str]:
    """Generate books, train all three models, score them on an unseen book, and draw one of its pages."""
    out = Path(out)
    corpus = _open(out, overwrite)
    runs = []
    for recipe in RECIPES:
        say(f"\nTraining {recipe}")
        budget = [f"train.minutes={minutes}"] if recipe != "order" else ["order.folds=2", "order.baseline=false"]
        runs.append(train(recipe, [f"data={corpus.folder}", f"out={out / recipe}", *budget], overwrite=overwrite).path)
    scores = _scores(*evaluate(runs, corpus.folder, split="test"))
    _draw_a_page(out, corpus, runs)
    book = corpus.split("test")[0].book
    return [f"On the unseen book {book}:", *scores, f"A page with its crops and order: {out / _PICTURE}"]
