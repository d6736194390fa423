"""A ranker's run: score it leaving one book out at a time, beside the baselines, then write the model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from sklearn.model_selection import GroupKFold

from komatrain.configs.loading import build, recipe_settings
from komatrain.configs.schema import RankerConfig
from komatrain.console import say
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.generated.order_pages import layout_pages
from komatrain.errors import UserError, counted
from komatrain.evaluation.order import Attempt, order_result, ordered_boxes, resampler_of
from komatrain.evaluation.report import write_report
from komatrain.evaluation.results import OrderResult
from komatrain.evaluation.tables import order_tables, span
from komatrain.files import write_csv, write_json
from komatrain.geometry import Array, boxes_of
from komatrain.inference.ordering import text_attempts
from komatrain.models.ranker.onnx_file import FORMAT_VERSION, Ranker, RankerInfo, ranker_inputs, write_ranker
from komatrain.pages import Page
from komatrain.runs.folder import RunFolder
from komatrain.runs.lineage import Lineage
from komatrain.runs.publishing import public_lineage
from komatrain.trainers.ranker import attempts_by_cuts, cross_validate

MANY_BOOKS = 50


def ordered_pages(corpus: Corpus) -> list[Page]:
    """As people labelled them: a model's boxes or order neither train a ranker nor score one."""
    pages = [page.as_people_labelled_it() for page in corpus.split("train", "val") if ordered_boxes(page) is not None]
    if not pages:
        raise UserError(
            f"{corpus.folder} has no page with two or more panels that people drew and ordered, outside its test "
            "books. Manga109, COCO, VOC and YOLO labels carry no order, and predictions don't count. "
            "The shipped ranker needs no training: use --model order."
        )
    return pages


def ranker_lineage(config: RankerConfig, corpus: Corpus) -> Lineage:
    pages = ordered_pages(corpus)
    return Lineage().then(Path(config.out).name, corpus, pages, (), config.order.generated_pages > 0)


def _folds(pages: Sequence[Page], wanted: int | None) -> tuple[Array, str]:
    books, book = np.unique([page.book for page in pages], return_inverse=True)
    if len(pages) < 2:
        raise UserError("Only one page has a reading order, and it takes two to train and to score. Label more.")
    if len(books) == 1:
        parts = min(len(pages), wanted or 5)
        fold = np.arange(len(pages)) * parts // len(pages)
        return fold, f"{parts} folds inside the one book (expect less on other books)"
    if wanted and wanted < len(books):
        fold = np.zeros(len(pages), dtype=int)
        for number, (_, held) in enumerate(GroupKFold(wanted).split(book, groups=book)):
            fold[held] = number
        return fold, f"{wanted} folds of whole books"
    if len(books) > MANY_BOOKS:
        say(f"{len(books)} books make as many fits. order.folds=10 groups them, and is faster.")
    return book, "leaving one book out"


def _comparison(ours: Sequence[Attempt], name: str, theirs: Sequence[Attempt]) -> str:
    gain = np.array([int(a.exact) - int(b.exact) for a, b in zip(ours, theirs, strict=True)])
    interval = span(resampler_of(ours).interval(gain, lowest=-1), signed=True)
    return (
        f"{name}, on the same folds: {sum(not one.exact for one in theirs)} wrong. This model is "
        f"{100 * gain.mean():+.1f} points, {interval}."
    )


def _rows(results: Mapping[str, OrderResult]) -> list[dict[str, object]]:
    (_, own), *baselines = results.items()
    return [
        {
            "book": book,
            "pages": s.pages,
            "wrong": s.wrong,
            "exact": s.exact,
            "pairwise": s.pairwise,
            "kendall_tau": s.kendall_tau,
        }
        | {f"wrong ({name})": other.books.get(book, other).wrong for name, other in baselines}
        for book, s in (*own.books.items(), ("(all)", own))
    ]


def _examples(ranker: Ranker) -> list[dict[str, object]]:
    examples = []
    for page in layout_pages(5, seed=1):
        boxes = boxes_of(page.regions)[::-1]
        own, size, rtl = ranker_inputs(page, boxes)
        order, confidence = ranker(page, boxes)
        examples.append(
            {
                "boxes": own.tolist(),
                "size": size.tolist(),
                "rtl": [float(rtl)],
                "order": order.tolist(),
                "confidence": confidence,
            }
        )
    return examples


def fit_ranker(config: RankerConfig, corpus: Corpus, run: RunFolder, lineage: Lineage) -> list[str]:
    pages = ordered_pages(corpus)
    options = config.order
    fold, method = _folds(pages, options.folds)
    scored = cross_validate(pages, fold, list(layout_pages(options.generated_pages, config.seed)), options, config.seed)
    write_ranker(run.ranker, scored.classifier, RankerInfo(FORMAT_VERSION, options.features, public_lineage(lineage)))
    ranker = Ranker(run.ranker)
    write_json(run.path / "order-examples.json", _examples(ranker))
    attempts = {"this model": scored.attempts, "Recursive cuts": attempts_by_cuts(pages)}
    if options.baseline:
        inkwell = build(RankerConfig, recipe_settings("order-inkwell")).order
        attempts["order-inkwell"] = cross_validate(pages, fold, [], inkwell, config.seed).attempts
    results = {name: order_result(own) for name, own in attempts.items()}
    own = results["this model"]
    summary = [
        f"Panel order, {method}: {own.wrong} of {own.pages} pages wrong ({own.exact:.1%} exact, "
        f"95% interval {own.interval[0]:.1%} to {own.interval[1]:.1%}), "
        f"{own.pairwise:.1%} of pairs right, Kendall's tau {own.kendall_tau:.3f}.",
        f"With boxes jittered by 1% of the page: {sum(not one.exact for one in scored.jittered)} wrong.",
        *(_comparison(scored.attempts, name, theirs) for name, theirs in list(attempts.items())[1:]),
    ]
    tables = list(order_tables("panel order", results, summary[1:]))
    if texts := text_attempts(pages):
        text = order_result(texts)
        summary.append(f"Text order, given the labelled order of the panels: {text.wrong} of {text.pages} pages wrong.")
        tables += order_tables("text order", {"this model": text}, summary[-1:])
    several = sum(len(page.labelled("panel")) > 1 for page in corpus.split("train", "val"))
    if several > len(pages):
        summary.append(f"Skipped {counted(several - len(pages), 'page')} without people's panels and order.")
    write_csv(run.results_file, _rows(results))
    write_report(run.path / "report.html", f"Reading order: {run.home.path.name}", summary[:1], tables)
    return [*summary, "report.html has the figures by book and layout, and the pages whose labels are worth a look."]
