"""Candidates' crops on one split, each at its own operating point. `evaluate` and a sweep's leaderboard use it."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path

from msgspec.structs import replace

from komatrain.comparison.candidates import Candidate, load_candidate
from komatrain.comparison.entrants import PointOptions, entrant_of, people_labelled, shared_specs
from komatrain.comparison.order_scores import order_scores
from komatrain.comparison.stress import judge_under_stress
from komatrain.console import track
from komatrain.datasets.corpus.corpus import Corpus, identity
from komatrain.errors import UserError
from komatrain.evaluation.figures import Assessment
from komatrain.evaluation.legibility import Ocr, legibility
from komatrain.evaluation.ready import Truth
from komatrain.evaluation.report import Chart, write_report
from komatrain.evaluation.results import CandidateResult, LabelResult
from komatrain.evaluation.scoring import Entrant, compare, sensitivity_charts
from komatrain.evaluation.summary import plain_summary
from komatrain.evaluation.tables import Table, result_tables
from komatrain.evaluation.tesseract import Tesseract
from komatrain.files import PathLike, as_list
from komatrain.labels import Label
from komatrain.models.info import Network
from komatrain.models.loading import load_ranker
from komatrain.pages import Page
from komatrain.runs.folder import RunFolder

Scores = dict[Label, LabelResult]


def _training_curves(names: Sequence[str]) -> Chart:
    chart = Chart("Training: validation ready", "minutes", {})
    for name in names:
        rows = RunFolder(name).results() if RunFolder(name).exists else []
        if rows and "val/ready" in rows[0]:
            minutes = [row["seconds"] / 60 for row in rows]
            areas = [row.get("val/area_ratio") or None for row in rows]
            chart.add(name, minutes, [row["val/ready"] for row in rows], areas)
    return chart


def _cross_validated(name: str) -> Assessment | None:
    run = RunFolder(name)
    return run.record.assessment if run.exists and run.record.folds else None


def _is_blank(page: Page) -> bool:
    """Blank pages are identical in every book, so meeting one in training contaminates nothing."""
    return not page.regions and page.content is not None and not page.content.sketch


class Bakeoff:
    """Each candidate's crops on one split, from which the figures and the report both come."""

    def __init__(
        self,
        candidates: PathLike | Sequence[PathLike],
        data: PathLike | Corpus,
        split: str = "val",
        options: PointOptions | None = None,
        class_map: Mapping[str, str] | None = None,
    ) -> None:
        options = options or PointOptions()
        self.corpus = data if isinstance(data, Corpus) else Corpus.load(data)
        self.split = split
        self.pages = people_labelled(self.corpus, split)
        if not self.pages:
            raise UserError(
                f"{self.corpus.folder} has no {split} pages. Choose some with `prepare --{split}`, or another --split."
            )
        self.candidates = [
            load_candidate(str(name), self.corpus, class_map or {}, options.merge_fragments)
            for name in as_list(candidates)
        ]
        specs = shared_specs(self.corpus, self.candidates, options)
        self.truths = {spec.name: truth for spec in specs if len(truth := Truth.where_annotated(self.pages, spec))}
        self.entrants: dict[Label, dict[int, Entrant]] = {}
        """By label, then by the candidate's place in the list."""
        for candidate in self.candidates:
            self._require_scorable(candidate)
        for candidate in self.candidates:
            candidate.run_on(self.pages)
        for label, truth in self.truths.items():
            validation = Truth.where_annotated(people_labelled(self.corpus, "val"), truth.spec)
            for number, candidate in enumerate(self.candidates):
                if label in candidate.labels:
                    self.entrants.setdefault(label, {})[number] = entrant_of(candidate, truth, validation, options)

    def _require_scorable(self, candidate: Candidate) -> None:
        if not candidate.ranker and self.truths.keys().isdisjoint(candidate.labels):
            raise UserError(
                f"{candidate.name} finds {' and '.join(candidate.labels) or 'nothing'}, and the {self.split} pages of "
                f"{self.corpus.folder} have none that people labelled."
            )

    def _compared(self, seed: int) -> list[Scores]:
        scores: list[Scores] = [{} for _ in self.candidates]
        for label, entrants in track(self.entrants.items(), "scoring"):
            contaminated = [one.name for one in self.candidates if self._pages_trained_on(one, {label})]
            for number, result in zip(entrants, compare(list(entrants.values()), seed, contaminated), strict=True):
                scores[number][label] = result
        return scores

    def _add_legibility(self, scores: Sequence[Scores], ocr: Ocr) -> None:
        threads = None if isinstance(ocr, Tesseract) else 1  # a user's function may not be safe on several
        for label, entrants in self.entrants.items():
            crops = [entrant.crops for entrant in entrants.values()]
            for number, read in zip(entrants, legibility(self.truths[label], crops, ocr, threads), strict=True):
                scores[number][label] = replace(scores[number][label], ocr=read)

    def _with_stress(self, network: Network, scores: Scores, seed: int) -> Scores:
        points = {self.truths[label].spec: own.operating_point for label, own in scores.items() if own.operating_point}
        return {
            label: replace(
                scores[label],
                stress={name: one.balanced_ready for name, one in judged.items()},
                stress_area_ratios={name: one.median_area_ratio for name, one in judged.items()},
            )
            for label, judged in judge_under_stress(network, self.pages, points, seed).items()
        }

    def _pages_trained_on(self, candidate: Candidate, labels: Set[Label]) -> int | None:
        if candidate.lineage is None:
            return None
        trained = set(candidate.lineage.pages)
        reported = {page.name for page in self.pages if candidate.ranker or labels & set(page.annotated)}
        # A page with no image is known by its boxes, and a run may have seen it with or without the machine-made ones.
        return sum(
            not trained.isdisjoint((identity(page), identity(page.as_people_labelled_it())))
            for page in self.corpus.pictures
            if page.name in reported and not _is_blank(page)
        )

    def results(
        self, order: PathLike | None = None, stress: bool = False, seed: int = 0, ocr: Ocr | None = None
    ) -> list[CandidateResult]:
        ranker = load_ranker(order) if order else None
        compared = self._compared(seed)
        if ocr:
            self._add_legibility(compared, ocr)
        results = []
        for number, (candidate, scores) in enumerate(zip(self.candidates, compared, strict=True)):
            if stress and candidate.network:
                scores = self._with_stress(candidate.network, scores, seed)
            trained_on = self._pages_trained_on(candidate, scores.keys())
            panels = self.entrants.get("panel", {}).get(number)
            result = CandidateResult(
                candidate=candidate.name,
                split=self.split,
                split_inside_a_book=self.split != "train" and self.corpus.splits_inside_a_book(self.split),
                contaminated=bool(trained_on),
                pages_trained_on=trained_on,
                cross_validated=_cross_validated(candidate.name) if trained_on else None,
                labels=scores,
                ranker=str(order) if order and panels else None,
            )
            results.append(replace(result, **order_scores(candidate, self.pages, panels, ranker, seed)))
        return results

    def write_report(self, path: Path, results: Sequence[CandidateResult], first: Sequence[Table] = ()) -> None:
        groups = [list(own.values()) for own in self.entrants.values()]
        charts = [
            *(chart for own in track(groups, "drawing the report") for chart in sensitivity_charts(own)),
            _training_curves([candidate.name for candidate in self.candidates]),
        ]
        cards = [card for own in groups for entrant in own for card in entrant.cards()]
        title = f"Ready on {self.corpus.folder.name}, {self.split}"
        write_report(path, title, plain_summary(results), [*first, *result_tables(results)], charts, cards)
