"""Ten labelled pages and two minutes, with the default commands: what they gain, and whether the card is honest."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random
from statistics import mean

from benchmarks.setting import Bench, main
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.corpus.splits import as_entries
from komatrain.evaluation.results import LabelResult
from komatrain.files import write_json
from komatrain.labels import BUILT_IN
from komatrain.pages import Page, read_pages, write_pages
from komatrain.runs.folder import RunFolder
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.predict import predict
from komatrain.workflows.prepare import prepare

BOOKS = {"text": ("PepperCarrot", "Craphound", "rasetugari"), "panel": ("tojime_no_siora", "Treasure_Comics")}
DRAWS, PAGES, MINUTES = 5, 10, 2


@dataclass(frozen=True)
class Draw:
    """All but the card's figures are from the book's other pages."""

    book: str
    shipped: float
    adapted: float
    ceiling: float
    area: float | None
    card: float
    card_interval: tuple[float, float]


def _score(model: object, corpus: Corpus, label: str, **options: object) -> LabelResult:
    return getattr(evaluate(model, corpus.folder, **options)[0], label)


def _parted(bench: Bench, book: str, label: str, seed: int) -> tuple[Corpus, Corpus]:
    """Ten pages as `prepare` splits them by default, and the rest for scoring."""
    pages = [page for page in read_pages(*bench.books(book)) if label in page.annotated]
    names = {page.name for page in Random(seed).sample(pages, PAGES)}
    folder = bench.out / "few-pages" / f"{book}-{seed}"
    write_pages(folder / "ten.jsonl", [page for page in pages if page.name in names])
    rest: list[Page] = [page for page in pages if page.name not in names]
    Corpus(folder / "rest", rest, as_entries(rest, ["val"] * len(rest)), []).save(folder / "rest")
    return prepare(folder / "ten.jsonl", folder / "ten", overwrite=True), Corpus.load(folder / "rest")


def _shipped_crops(bench: Bench, recipe: str, book: str) -> Path:
    path = bench.out / "few-pages" / f"{recipe}-{book}.jsonl"
    if not path.exists():
        write_pages(path, predict(bench.books(book), recipe))
    return path


def draw(bench: Bench, recipe: str, book: str, seed: int, *settings: str) -> Draw:
    label = recipe.removesuffix("-lite")
    ten, rest = _parted(bench, book, label, seed)
    minutes = f"train.minutes={bench.minutes or MINUTES}"
    run, _ = bench.train(recipe, f"{recipe}-{book}-{seed}", ten, minutes, *settings)
    before, after = _score(_shipped_crops(bench, recipe, book), rest, label), _score(run, rest, label)
    card = RunFolder(run).record.assessment.overall
    return Draw(book, before.ready, after.ready, after.ceiling, after.median_area_ratio, card.ready, card.interval)


def _stored_draw(bench: Bench, recipe: str, book: str, seed: int) -> Draw:
    """Kept as it is made, since all the draws take two hours. Delete the folder to measure anew."""
    file = bench.out / "few-pages" / "draws" / f"{recipe}-{book}-{seed}-{bench.minutes or MINUTES}.json"
    if not file.exists():
        write_json(file, asdict(draw(bench, recipe, book, seed)))
    return Draw(**json.loads(file.read_text()))


def _summary(draws: list[Draw], label: str) -> dict[str, object]:
    shipped, adapted = mean(one.shipped for one in draws), mean(one.adapted for one in draws)
    budget = BUILT_IN[label].area_budget
    return {
        "draws": len(draws),
        "shipped": round(shipped, 4),
        "adapted": round(adapted, 4),
        "part of the gap closed": round((adapted - shipped) / (mean(one.ceiling for one in draws) - shipped), 3),
        "worst change": round(min(one.adapted - one.shipped for one in draws), 4),
        "within the area budget": sum(one.area is not None and one.area <= budget for one in draws),
        "inside the card's interval": sum(one.card_interval[0] <= one.adapted <= one.card_interval[1] for one in draws),
    }


def _draws_of(bench: Bench, recipe: str) -> dict[str, object]:
    label = recipe.removesuffix("-lite")
    return {
        book: _summary([_stored_draw(bench, recipe, book, seed) for seed in range(DRAWS)], label)
        for book in BOOKS[label]
    }


def _adapted_from(bench: Bench, recipe: str, old: Path) -> dict[str, object]:
    manga = bench.task_corpus("text")
    pages = read_pages(*bench.books("Craphound"))
    folder = bench.out / "few-pages" / "western"
    write_pages(folder / "ten.jsonl", pages[:PAGES])
    ten = prepare(folder / "ten.jsonl", folder / "ten", style="western", overwrite=True)
    rest = prepare(bench.books("Craphound"), folder / "rest", val=["Craphound:10-22"], overwrite=True)
    new, _ = bench.train(recipe, f"{recipe}-both", ten, f"model.weights={old}", f"train.minutes={MINUTES}")
    return {
        style: {
            "before": round(_score(old, corpus, "text").ready, 4),
            "after": round(_score(new, corpus, "text").ready, 4),
            "after, at the style's own point": round(_score(new, corpus, "text", style=style).ready, 4),
        }
        for style, corpus in (("western", rest), ("manga", manga))
    }


def old_style(bench: Bench, recipe: str) -> dict[str, object]:
    """A manga model is trained, and then adapted on the first ten pages of Craphound."""
    minutes = f"train.minutes={bench.minutes or MINUTES}"
    old, _ = bench.train(recipe, f"{recipe}-manga", bench.task_corpus("text"), minutes)
    return _adapted_from(bench, recipe, old)


if __name__ == "__main__":
    main(
        __doc__,
        {
            "text": lambda bench: _draws_of(bench, "text"),
            "text-lite": lambda bench: _draws_of(bench, "text-lite"),
            "panel": lambda bench: _draws_of(bench, "panel"),
            "panel-lite": lambda bench: _draws_of(bench, "panel-lite"),
            "old-style": lambda bench: old_style(bench, "text"),
            "old-style-lite": lambda bench: old_style(bench, "text-lite"),
        },
    )
