"""`komatrain demo`: the whole job on generated books, with no download."""

from pathlib import Path

from komatrain.console import say
from komatrain.datasets.io.images import encode, load_page
from komatrain.files import PathLike, refuse_existing, write_file
from komatrain.inference.overlay import draw_regions
from komatrain.pages import read_pages, write_pages
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.generate import generate
from komatrain.workflows.predict import predict_to_file
from komatrain.workflows.train import train


def demo(out: PathLike = "demo", *, minutes: float = 0.5, overwrite: bool = False) -> list[str]:
    """Generate books, train all three models, score them on an unseen book, and draw one of its pages."""
    out = Path(out)
    refuse_existing(out, overwrite)
    corpus = generate(out / "corpus", books=20, pages=6, val_books=7, test_books=1, overwrite=overwrite)
    runs = []
    for recipe in ("text", "panel", "order"):
        say(f"\nTraining {recipe}")
        budget = [f"train.minutes={minutes}"] if recipe != "order" else ["order.folds=2", "order.baseline=false"]
        runs.append(train(recipe, [f"data={corpus.folder}", f"out={out / recipe}", *budget], overwrite=overwrite).path)
    text, panel, order = evaluate(runs, corpus.folder, split="test")
    write_pages(out / "unseen.jsonl", corpus.split("test"))
    predict_to_file(out / "unseen.jsonl", runs, out / "predictions.jsonl", overwrite=overwrite)
    pages = read_pages(out / "predictions.jsonl")
    page = min(pages, key=lambda page: abs(len(page.labelled("panel")) - 6) + abs(len(page.labelled("text")) - 8))
    write_file(out / "page.png", encode(draw_regions(page, load_page(page)), ".png"))
    lines = [f"On the unseen book {page.book}:"]
    for label, score in (("text", text.text), ("panel", panel.panel)):
        if score:
            ready = f"{score.ready:.1%} (ceiling {score.ceiling:.1%})"
            lines.append(f"  {label} ready {ready}, {score.crops_per_region:.2f} crops per region")
    lines += [f"  order accuracy {order.order.exact:.1%} of {order.order.pages} pages"] if order.order else []
    return [*lines, f"A page with its crops and order: {out / 'page.png'}"]
