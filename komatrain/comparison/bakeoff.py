"""Candidates' crops on one split, each at its own operating point. `evaluate` and a sweep's leaderboard use it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from komatrain.comparison.candidates import Candidate, load_candidate
from komatrain.comparison.order_scores import order_scores
from komatrain.comparison.stress import stressed_ready
from komatrain.console import track
from komatrain.datasets.corpus.corpus import Corpus, identity
from komatrain.errors import UserError
from komatrain.evaluation.operating_point import OperatingPoint, search, untuned
from komatrain.evaluation.ready import Truth
from komatrain.evaluation.report import Chart, write_report
from komatrain.evaluation.results import CandidateResult
from komatrain.evaluation.scoring import Entrant, compare, sensitivity_charts
from komatrain.evaluation.tables import Table, result_tables
from komatrain.files import PathLike, as_list
from komatrain.geometry import as_boxes
from komatrain.inference.detection import NOTHING
from komatrain.labels import BUILT_IN, Label, Policy
from komatrain.models.loading import load_ranker
from komatrain.runs.folder import RunFolder


@dataclass(frozen=True)
class PointOptions:
    """What the user has said about operating points."""

    tune: bool = False
    confidence: float | None = None
    padding: tuple[Policy, float] | None = None
    merge_fragments: bool = False


def _searched(candidate: Candidate, corpus: Corpus, label: Label) -> OperatingPoint:
    truth = Truth.where_annotated(corpus.split("val"), corpus.spec(label))
    if label == "sfx" and not len(truth):
        return untuned(truth.spec)
    candidate.run_on(truth.pages)
    if not len(truth) or not any(page.name in candidate.found for page in truth.pages):
        raise UserError(
            f"{candidate.name} has no operating point for {label}, and there are no labelled validation pages "
            "with its predictions to find one on. Add them, or give --conf and --pad."
        )
    return search(truth, [candidate.found.get(page.name, {}).get(label, NOTHING) for page in truth.pages])


def _entrant(candidate: Candidate, corpus: Corpus, split: str, truth: Truth, asked: PointOptions) -> Entrant:
    label, pages = truth.label, truth.pages
    found = [candidate.found.get(page.name, {}).get(label, NOTHING) for page in pages]
    missing = sum(page.name not in candidate.found for page in pages)
    own = [candidate.lines[page.name].labelled(label) if page.name in candidate.lines else [] for page in pages]
    stored, point, tuned_here = candidate.points.get(label), None, False
    if asked.padding or asked.confidence is not None:
        base = stored or OperatingPoint(0.25 if candidate.network else 0, "uniform", 0)
        point = OperatingPoint(
            base.confidence if asked.confidence is None else asked.confidence,
            *(asked.padding or (base.policy, base.cap)),
        )
    elif stored and not asked.tune:
        point, tuned_here = stored, not set(candidate.tuned_on).isdisjoint(map(identity, pages))
    elif asked.tune or (asked.merge_fragments and label == "text") or not candidate.has_crops(label):
        point, tuned_here = _searched(candidate, corpus, label), split == "val"
    if point:
        crops = [point.crops(one, page.bounds) for one, page in zip(found, pages, strict=True)]
    else:
        crops = [as_boxes(region.crop or region.box for region in regions) for regions in own]
    return Entrant(candidate.name, truth, found, point, crops, tuned_here, missing)


def _training_curves(names: Sequence[str]) -> Chart:
    histories = {name: RunFolder(name).results() for name in names if RunFolder(name).exists}
    lines = {
        name: ([row["seconds"] / 60 for row in rows], [row["val/ready"] for row in rows])
        for name, rows in histories.items()
        if rows and "val/ready" in rows[0]
    }
    return Chart("Training: validation ready", "minutes", lines)


class Bakeoff:
    """Each candidate's crops on one split, from which the figures and the report both come."""

    def __init__(
        self,
        candidates: PathLike | Sequence[PathLike],
        data: PathLike,
        split: str = "val",
        asked: PointOptions | None = None,
        class_map: Mapping[str, str] | None = None,
    ) -> None:
        asked = asked or PointOptions()
        if asked.tune and (asked.padding or asked.confidence is not None):
            raise UserError("Give --tune, or --conf and --pad, not both.")
        self.corpus, self.split = Corpus.load(data), split
        self.pages = self.corpus.split(split)
        if not self.pages:
            raise UserError(f"{data} has no {split} pages. Choose some with `prepare --{split}`, or another --split.")
        self.candidates = [
            load_candidate(str(name), self.corpus, class_map or {}, asked.merge_fragments)
            for name in as_list(candidates)
        ]
        truths = {
            label: truth
            for label in BUILT_IN
            if len(truth := Truth.where_annotated(self.pages, self.corpus.spec(label)))
        }
        self.entrants: dict[Label, dict[int, Entrant]] = {label: {} for label in truths}
        for number, candidate in enumerate(self.candidates):
            candidate.run_on(self.pages)
            scorable = [label for label in candidate.labels if label in truths]
            if not scorable and not candidate.ranker:
                raise UserError(
                    f"{candidate.name} finds {' and '.join(candidate.labels)}, and the "
                    f"{split} pages of {data} have none."
                )
            for label in scorable:
                self.entrants[label][number] = _entrant(candidate, self.corpus, split, truths[label], asked)

    def results(self, order: PathLike | None = None, stress: bool = False, seed: int = 0) -> list[CandidateResult]:
        ranker, results = load_ranker(order) if order else None, []
        compared = {
            label: dict(zip(own, compare(list(own.values()), seed), strict=True))
            for label, own in track(self.entrants.items(), "scoring")
            if own
        }
        for number, candidate in enumerate(self.candidates):
            scores = {label: own[number] for label, own in compared.items() if number in own}
            if stress and candidate.network:
                points = {label: score.operating_point for label, score in scores.items() if score.operating_point}
                for label, ready in stressed_ready(candidate.network, self.pages, points, seed).items():
                    scores[label] = replace(scores[label], stress=ready)
            reported = [page for page in self.pages if candidate.ranker or set(page.annotated) & scores.keys()]
            trained = set(candidate.lineage.pages) if candidate.lineage else None
            seen = (
                None
                if trained is None
                else sum(
                    identity(page) in trained
                    for page in reported
                    if page.regions or not page.content or page.content.sketch
                )
            )
            result = CandidateResult(
                candidate=candidate.name,
                split=self.split,
                split_inside_a_book=self.split != "train" and self.corpus.splits_inside_a_book(self.split),
                contaminated=bool(seen),
                pages_trained_on=seen,
                ranker=str(order) if order and "panel" in scores else None,
                text=scores.get("text"),
                sfx=scores.get("sfx"),
                panel=scores.get("panel"),
            )
            results.append(
                replace(
                    result, **order_scores(candidate, self.pages, self.entrants.get("panel", {}).get(number), ranker)
                )
            )
        return results

    def write_report(self, path: Path, results: Sequence[CandidateResult], first: Sequence[Table] = ()) -> None:
        groups = [list(own.values()) for own in self.entrants.values() if own]
        charts = [
            *(chart for own in track(groups, "drawing the report") for chart in sensitivity_charts(own)),
            _training_curves([c.name for c in self.candidates]),
        ]
        cards = [card for own in groups for entrant in own for card in entrant.cards()]
        write_report(
            path, f"Ready on {self.corpus.folder.name}, {self.split}", [*first, *result_tables(results)], charts, cards
        )
