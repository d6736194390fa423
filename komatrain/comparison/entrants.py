"""The terms on which a candidate is compared: each label's spec, and the operating point that gives its crops."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from komatrain.comparison.candidates import Candidate
from komatrain.datasets.corpus.corpus import Corpus, identity
from komatrain.errors import UserError, require_choice
from komatrain.evaluation.operating_point import FEWEST_REGIONS, OperatingPoint, search, untuned
from komatrain.evaluation.ready import Truth
from komatrain.evaluation.scoring import Entrant
from komatrain.geometry import as_boxes
from komatrain.labels import BUILT_IN, Label, LabelSpec, Policy
from komatrain.models.info import require_style
from komatrain.pages import Page

_AS_GIVEN = OperatingPoint(0, "uniform", 0)


@dataclass(frozen=True)
class PointOptions:
    """What the user has said about operating points."""

    tune: bool = False
    confidence: float | None = None
    padding: tuple[Policy, float] | None = None
    merge_fragments: bool = False
    area_budgets: Mapping[Label, float] = field(default_factory=dict)
    style: str | None = None
    """Models take this style's operating points, where they have any."""

    def __post_init__(self) -> None:
        if self.tune and self.sets_the_point:
            raise UserError("Give --tune, or --conf and --pad, not both.")
        if self.tune and self.style:
            raise UserError("--style chooses a stored operating point, and --tune a new one. Give one of them.")
        if self.confidence is not None and not 0 <= self.confidence <= 1:
            raise UserError(f"--conf can't be {self.confidence:g}. Give a confidence from 0 to 1.")
        for budget in self.area_budgets.values():
            if not budget >= 1:
                raise UserError(f"--area-budget can't be {budget:g}. It is a crop's area over its region's: 1 or more.")

    @property
    def sets_the_point(self) -> bool:
        return self.padding is not None or self.confidence is not None

    def applied_to(self, point: OperatingPoint) -> OperatingPoint:
        confidence = point.confidence if self.confidence is None else self.confidence
        return OperatingPoint(confidence, *(self.padding or (point.policy, point.cap)))


def people_labelled(corpus: Corpus, split: str) -> list[Page]:
    return [page.as_people_labelled_it() for page in corpus.split(split)]


def shared_specs(corpus: Corpus, candidates: Sequence[Candidate], options: PointOptions) -> list[LabelSpec]:
    """For each of the corpus's labels, the one spec by which all the candidates are judged."""
    for label in options.area_budgets:
        require_choice("The label in --area-budget", label, corpus.labels)
    infos = [info for candidate in candidates for info in candidate.infos]
    require_style(options.style, infos)
    specs = []
    for label in corpus.labels:
        stored = [spec for info in infos for spec in info.label_specs if spec.name == label and label in info.labels]
        usual = corpus.spec(label)
        spec = stored[0] if stored and label not in BUILT_IN else usual
        raised = next((own.area_budget for own in stored if own.area_budget > usual.area_budget), spec.area_budget)
        specs.append(replace(spec, area_budget=options.area_budgets.get(label, raised)))
    return specs


def _searched(candidate: Candidate, validation: Truth) -> OperatingPoint:
    candidate.run_on(validation.pages)
    if not len(validation) or not any(page.name in candidate.found for page in validation.pages):
        raise UserError(
            f"{candidate.name} has no operating point for {validation.label}, and there are no labelled validation "
            "pages with its predictions to find one on. Add them, or give --conf and --pad."
        )
    return search(validation, candidate.found_on(validation.pages, validation.label))


def _was_tuned_on(candidate: Candidate, pages: Sequence[Page]) -> bool:
    return bool(candidate.tuned_on) and not set(candidate.tuned_on).isdisjoint(map(identity, pages))


def _with_own_crops(candidate: Candidate, truth: Truth, missing: int, confidence: float) -> Entrant:
    found, crops = [], []
    for page, one in zip(truth.pages, candidate.found_on(truth.pages, truth.label), strict=True):
        regions = candidate.lines[page.name].labelled(truth.label) if page.name in candidate.lines else []
        found.append(one.above(confidence))
        crops.append(as_boxes(region.crop or region.box for region in regions)[one.scores >= confidence])
    return Entrant(candidate.name, truth, found, None, crops, missing, _was_tuned_on(candidate, truth.pages))


def entrant_of(candidate: Candidate, truth: Truth, validation: Truth, options: PointOptions) -> Entrant:
    """The candidate's crops on `truth`'s pages. A search for its point looks at `validation` alone."""
    label, pages = truth.label, truth.pages
    missing = sum(page.name not in candidate.found for page in pages)
    regrouped = options.merge_fragments and label == "text"
    if candidate.has_crops(label) and not (options.tune or options.padding or regrouped):
        return _with_own_crops(candidate, truth, missing, options.confidence or 0)
    info = next((own.for_style(options.style) for own in candidate.infos if label in own.labels), None)
    stored = (info.points if info else candidate.points).get(label)
    as_predict_runs_it = info.point(label) if info else None
    too_few = tuned_here = False
    if options.sets_the_point:
        point = options.applied_to(as_predict_runs_it or _AS_GIVEN)
    elif stored and not options.tune:
        point = stored
    elif label not in candidate.main_labels and len(validation) < FEWEST_REGIONS:
        point = as_predict_runs_it or untuned(truth.spec)
        too_few = True
    else:
        point = _searched(candidate, validation)
        tuned_here = not {page.name for page in validation.pages}.isdisjoint(page.name for page in pages)
    if point is stored:
        tuned_here = _was_tuned_on(candidate, pages)
    found = candidate.found_on(pages, label)
    crops = [point.crops(one, page.bounds) for one, page in zip(found, pages, strict=True)]
    return Entrant(candidate.name, truth, found, point, crops, missing, tuned_here, too_few)
