"""Results as tables of text. The terminal, the HTML report and the ranker's report all show these."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from komatrain.errors import counted
from komatrain.evaluation.bootstrap import FEWEST_BOOKS
from komatrain.evaluation.evidence import Interval
from komatrain.evaluation.operating_point import FEWEST_REGIONS
from komatrain.evaluation.results import CandidateResult, LabelResult, OrderResult, OrderScore
from komatrain.evaluation.words import TERMS, figure_in_words
from komatrain.labels import Label, in_usual_order

_FAILURES = ("trunc", "merge", "split", "miss")
_Scores = Sequence[tuple[CandidateResult, LabelResult]]


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    @property
    def terms(self) -> dict[str, str]:
        """What its headings mean."""
        return {heading: TERMS[heading] for heading in self.headings if heading in TERMS}


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def span(interval: Interval, signed: bool = False) -> str:
    low, high = (format(100 * end, "+.1f" if signed else ".1f") for end in interval)
    return f"[{low}, {high}]"


def area_ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def ready_at_area(ready: float | None, area: float | None) -> str:
    return percent(ready) if area is None else f"{percent(ready)} at area {area_ratio(area)}"


def _marks(candidate: CandidateResult, result: LabelResult) -> Iterator[str]:
    if result.over_crop_budget:
        yield f"over the crop budget of {result.crop_budget:g} per region, so it can't lead"
    if result.over_area_budget:
        yield f"over the area budget of {result.area_budget:g}, so it can't lead (--tune keeps to it where it can)"
    if candidate.contaminated:
        yield f"contaminated: it or an ancestor trained on {candidate.pages_trained_on} of these pages"
    if (held_out := candidate.cross_validated) and candidate.labels.get(held_out.label) is result:
        yield f"by its cross-validation, {figure_in_words(held_out.overall, held_out.label)}"
    if result.tuned_on_these_pages:
        yield "its operating point was tuned on these pages"
    if result.too_few_to_tune:
        yield f"its operating point wasn't searched, since that takes {FEWEST_REGIONS} validation regions"
    if result.missing_pages:
        yield f"it lacks {counted(result.missing_pages, 'page')}, scored as missed"


def _notes(scores: _Scores) -> Iterator[str]:
    for one, result in scores:
        if marks := list(_marks(one, result)):
            yield f"{one.candidate}: {'; '.join(marks)}."
    candidate, first = scores[0]
    if first.too_few_regions:
        yield first.too_few_regions
    if first.styles:
        yield f"Ready, the failures, the ceiling and the differences are means over {len(first.styles)} styles."
    if first.resampled == "pages":
        few = f"under {FEWEST_BOOKS} books in a style" if first.styles else f"under {FEWEST_BOOKS} books"
        yield f"With {few}, the intervals resample pages. They say nothing of other books."
    if candidate.split_inside_a_book:
        yield "The split is inside a book, whose other pages train: expect less on other books."


def _extent(candidate: CandidateResult, result: LabelResult) -> str:
    return f"{counted(result.pages or 0, 'page')} in {counted(len(result.books), f'{candidate.split} book')}"


def _with_interval(ready: float, interval: Interval | None, area: float | None) -> str:
    return f"{ready_at_area(ready, area)} {span(interval)}" if interval else ready_at_area(ready, area)


def _main_table(label: Label, scores: _Scores) -> Table:
    rows = [
        [
            f"{one.candidate} *" if r.leader and len(scores) > 1 else one.candidate,
            str(r.operating_point or "its own crops"),
            percent(r.ready),
            span(r.interval),
            area_ratio(r.median_area_ratio),
            *(percent(r.verdict_shares.get(failure)) for failure in _FAILURES),
            f"{r.crops_per_region:.2f}",
            percent(r.ceiling),
        ]
        for one, r in scores
    ]
    headings = ["candidate", "operating point", "ready", "95% interval", "crop area", *_FAILURES]
    candidate, first = scores[0]
    title = f"{label}: {first.regions:,} regions on {_extent(candidate, first)}"
    return Table(title, [*headings, "crops/region", "ceiling"], rows, list(_notes(scores)))


def _leader_tables(label: Label, scores: _Scores) -> Iterator[Table]:
    if behind := [(one.candidate, r.against_leader) for one, r in scores if r.against_leader]:
        rows = [
            [
                name,
                f"{100 * d.difference:+.1f}",
                span(d.interval, signed=True),
                f"{d.books_won} of {d.books}",
                str(d.books_lost),
            ]
            for name, d in behind
        ]
        headings = ["candidate", "difference", "95% interval", "books won", "books lost"]
        yield Table(f"{label}: against the leader (*), {behind[0][1].leader}", headings, rows)


def _ocr_tables(label: Label, scores: _Scores) -> Iterator[Table]:
    if read := [(one.candidate, r.ocr) for one, r in scores if r.ocr]:
        _, first = read[0]
        rows = [["(all)", str(first.texts), percent(first.ceiling), *(percent(own.read) for _, own in read)]]
        if len(first.books) > 1:
            rows += [
                [book, str(of.texts), percent(of.ceiling), *(percent(own.books[book].read) for _, own in read)]
                for book, of in first.books.items()
            ]
        headings = ["book", "texts", "the labels' own boxes", *(name for name, _ in read)]
        yield Table(f"{label}: read by OCR", headings, rows, ["An outside check: nothing is chosen by it."])


def _breakdowns(label: Label, scores: _Scores) -> Iterator[Table]:
    names = [one.candidate for one, _ in scores]
    results = [result for _, result in scores]
    first = results[0]
    if len(first.books) > 1:
        rows = [
            [book, str(own.regions), str(own.pages)]
            + [
                _with_interval(r.books[book].ready, r.books[book].interval, r.books[book].median_area_ratio)
                for r in results
            ]
            for book, own in first.books.items()
        ]
        yield Table(f"{label}: ready by book, with 95% intervals", ["book", "regions", "pages", *names], rows)
    if first.style_figures:
        rows = [
            [style, str(own.regions), str(own.pages)]
            + [
                _with_interval(r.styles[style], r.style_figures[style].interval, r.style_area_ratios[style])
                for r in results
            ]
            for style, own in first.style_figures.items()
        ]
        yield Table(f"{label}: ready by style, with 95% intervals", ["style", "regions", "pages", *names], rows)
    if effects := dict.fromkeys(effect for r in results for effect in r.stress):
        rows = [
            [key, *(ready_at_area(r.stress.get(key), r.stress_area_ratios.get(key)) for r in results)]
            for key in effects
        ]
        yield Table(f"{label}: ready under simulated stress", ["", *names], rows)


def _label_tables(label: Label, scores: _Scores) -> Iterator[Table]:
    yield _main_table(label, scores)
    yield from _leader_tables(label, scores)
    yield from _ocr_tables(label, scores)
    yield from _breakdowns(label, scores)
    rows = [[one.candidate, *(f"{v:.3f}" for v in (r.map50, r.map50_95, r.precision, r.recall))] for one, r in scores]
    yield Table(f"{label}: for comparison only", ["candidate", "mAP50", "mAP50-95", "precision", "recall"], rows)


def order_tables(what: str, results: Mapping[str, OrderResult], notes: Sequence[str] = ()) -> Iterator[Table]:
    def cell(score: OrderScore | None) -> str:
        return (
            "-"
            if score is None
            else f"{score.exact:.1%} ({score.wrong} wrong), pairs {score.pairwise:.1%}, tau {score.kendall_tau:.3f}"
        )

    rows = [
        [
            name,
            str(r.pages),
            str(r.wrong),
            percent(r.exact),
            f"{span(r.interval)} by {r.resampled}",
            percent(r.pairwise),
            f"{r.kendall_tau:.3f}",
        ]
        for name, r in results.items()
    ]
    yield Table(what, ["", "pages", "wrong", "exact", "95% interval", "pairwise", "Kendall's tau"], rows, notes)
    first_name, first = next(iter(results.items()))
    for part in ("books", "layouts"):
        rows = [
            [key, str(own.pages), *(cell(getattr(r, part).get(key)) for r in results.values())]
            for key, own in getattr(first, part).items()
        ]
        yield Table(f"{what}: by {part[:-1]}", [part[:-1], "pages", *results], rows)
    if first.disagreements:
        rows = [
            [d.page, f"{d.kendall_tau:.2f}", percent(d.confidence), " ".join(map(str, d.order))]
            for d in first.disagreements
        ]
        yield Table(
            f"{what}: where {first_name} and the labels disagree most", ["page", "tau", "confidence", "it reads"], rows
        )


def by_label(results: Sequence[CandidateResult]) -> dict[Label, _Scores]:
    labels = in_usual_order(label for one in results for label in one.labels)
    return {label: [(one, one.labels[label]) for one in results if label in one.labels] for label in labels}


def result_tables(results: Sequence[CandidateResult]) -> Iterator[Table]:
    for label, scores in by_label(results).items():
        yield from _label_tables(label, scores)
    notes = [
        f"{one.candidate}: contaminated, it trained on {one.pages_trained_on} of these pages."
        for one in results
        if one.contaminated and not one.labels
    ]
    for what, part in (("panel order", "order"), ("text order", "text_order")):
        if ordered := {one.ranker or one.candidate: getattr(one, part) for one in results if getattr(one, part)}:
            yield from order_tables(what, ordered, notes)
    if whole := [
        [one.candidate, percent(one.pages_wholly_right)] for one in results if one.pages_wholly_right is not None
    ]:
        yield Table("Pages wholly right: every panel ready, none extra, in order", ["candidate", "pages"], whole)
