"""Results as tables of text. The terminal, the HTML report and the ranker's report all show these."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from komatrain.errors import counted
from komatrain.evaluation.bootstrap import FEWEST_BOOKS, Interval
from komatrain.evaluation.results import CandidateResult, LabelResult, OrderResult, OrderScore
from komatrain.labels import BUILT_IN, Label, spec_of

_FAILURES = ("trunc", "merge", "split", "miss")


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def span(interval: Interval, signed: bool = False) -> str:
    low, high = (f"{100 * end:{'+' * signed}.1f}" for end in interval)
    return f"[{low}, {high}]"


def _marks(candidate: CandidateResult, result: LabelResult, label: Label) -> Iterator[str]:
    if result.over_budget:
        yield f"over the crop budget of {spec_of(label).crop_budget} per region, so it can't lead"
    if candidate.contaminated:
        yield f"contaminated: it or an ancestor trained on {candidate.pages_trained_on} of these pages"
    if result.tuned_on_these_pages:
        yield "its operating point was tuned on these pages"
    if result.missing_pages:
        yield f"it lacks {counted(result.missing_pages, 'page')}, scored as missed"


def _label_tables(label: Label, results: Sequence[tuple[CandidateResult, LabelResult]]) -> Iterator[Table]:
    (candidate, first), names = results[0], [one.candidate for one, _ in results]
    rows = [
        [
            one.candidate + " *" * (r.leader and len(results) > 1),
            str(r.operating_point or "its own crops"),
            percent(r.ready),
            span(r.interval),
        ]
        + [percent(r.verdicts[failure] / r.regions) for failure in _FAILURES]
        + [
            f"{r.crops_per_region:.2f}",
            f"{r.median_area_ratio:.2f}" if r.median_area_ratio else "-",
            percent(r.ceiling),
        ]
        for one, r in results
    ]
    notes = [f"{one.candidate}: {'; '.join(marks)}." for one, r in results if (marks := list(_marks(one, r, label)))]
    if first.resampled == "pages":
        notes.append(f"With under {FEWEST_BOOKS} books, the intervals resample pages. They say nothing of other books.")
    if candidate.split_inside_a_book:
        notes.append("The split is inside a book, whose other pages train: expect less on other books.")
    headings = [
        "candidate",
        "operating point",
        "ready",
        "95% interval",
        *_FAILURES,
        "crops/region",
        "crop area",
        "ceiling",
    ]
    yield Table(
        f"{label}: {first.regions:,} regions in {counted(len(first.books), f'{candidate.split} book')}",
        headings,
        rows,
        notes,
    )
    if behind := [(one.candidate, r.against_leader) for one, r in results if r.against_leader]:
        rows = [
            [
                name,
                f"{100 * d.difference:+.1f}",
                span(d.interval, True),
                f"{d.books_won} of {d.books}",
                str(d.books_lost),
            ]
            for name, d in behind
        ]
        headings = ["candidate", "difference", "95% interval", "books won", "books lost"]
        yield Table(f"{label}: against the leader (*), {behind[0][1].leader}", headings, rows)
    if len(first.books) > 1:
        rows = [
            [book, str(own.regions), *(percent(r.books[book].ready) for _, r in results)]
            for book, own in first.books.items()
        ]
        yield Table(f"{label}: ready by book", ["book", "regions", *names], rows)
    for title, part in (("by style", "styles"), ("under simulated stress", "stress")):
        if keys := list(dict.fromkeys(key for _, r in results for key in getattr(r, part))):
            rows = [[key, *(percent(getattr(r, part).get(key)) for _, r in results)] for key in keys]
            yield Table(f"{label}: ready {title}", ["", *names], rows)
    rows = [[one.candidate, *(f"{v:.3f}" for v in (r.map50, r.map50_95, r.precision, r.recall))] for one, r in results]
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


def result_tables(results: Sequence[CandidateResult]) -> Iterator[Table]:
    for label in BUILT_IN:
        if scored := [(one, one.labels[label]) for one in results if label in one.labels]:
            yield from _label_tables(label, scored)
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
