"""`komatrain evaluate`: a bake-off, with each candidate at its own operating point."""

from collections.abc import Mapping, Sequence

from komatrain.comparison.bakeoff import Bakeoff
from komatrain.comparison.candidates import candidate_files
from komatrain.comparison.entrants import PointOptions, people_labelled
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import UserError
from komatrain.evaluation.legibility import FEWEST_LETTERS, Ocr, transcribed
from komatrain.evaluation.operating_point import parse_padding
from komatrain.evaluation.results import CandidateResult
from komatrain.evaluation.tesseract import Tesseract
from komatrain.files import PathLike, as_list
from komatrain.labels import Label
from komatrain.models.locating import files_of
from komatrain.outputs import Outputs

AreaBudget = float | str | Sequence[str] | Mapping[Label, float]
"""One for all labels; a mapping by label; or entries of the forms `4` and `text=4`, as `--area-budget` takes them."""


def _area_budgets(given: AreaBudget, labels: Sequence[Label]) -> dict[Label, float]:
    if isinstance(given, Mapping):
        return dict(given)
    for_all: dict[Label, float] = {}
    by_label = {}
    for entry in [str(given)] if isinstance(given, str | int | float) else given:
        label, _, number = entry.rpartition("=")
        try:
            budget = float(number)
        except ValueError:
            raise UserError(f"--area-budget {entry} needs a number, as in 4 or text=4.") from None
        if label:
            by_label[label] = budget
        else:
            for_all = dict.fromkeys(labels, budget)
    return for_all | by_label


def _require_words(corpus: Corpus, split: str) -> None:
    pages = people_labelled(corpus, split)
    if pages and not any(transcribed(page, label) for page in pages for label in page.annotated):
        raise UserError(
            f"--ocr compares with each region's `words`, and none on the {split} pages of {corpus.folder} has "
            f"{FEWEST_LETTERS} letters or more. Prepare it from labels that have transcriptions, or leave --ocr out."
        )


def evaluate(
    candidates: PathLike | Sequence[PathLike],
    data: PathLike,
    *,
    split: str = "val",
    order: PathLike | None = None,
    tune: bool = False,
    conf: float | None = None,
    pad: str | None = None,
    style: str | None = None,
    area_budget: AreaBudget | None = None,
    merge_fragments: bool = False,
    stress: bool = False,
    ocr: str | Ocr | None = None,
    class_map: Mapping[str, str] | None = None,
    report: PathLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> list[CandidateResult]:
    """Score models and prediction files on one split of a corpus. The results are in the order given.

    `style` chooses the operating points that models store for it. It doesn't choose pages.
    `ocr` is `tesseract`, `tesseract:LANG`, or a function from a crop, as a PIL image, to its text.
    """
    if seed < 0:
        raise UserError(f"--seed can't be {seed}. Give a whole number of 0 or more.")
    names = [str(candidate) for candidate in as_list(candidates)]
    corpus = Corpus.load(data)
    budgets = {} if area_budget is None else _area_budgets(area_budget, corpus.labels)
    options = PointOptions(tune, conf, parse_padding(pad) if pad else None, merge_fragments, budgets, style)
    engine = Tesseract.parse(ocr) if isinstance(ocr, str) else ocr
    if engine:
        _require_words(corpus, split)
    outputs = Outputs([*corpus.files, *(source.location for source in corpus.sources)], overwrite)
    outputs.protect(files_of(order) if order else [])
    outputs.protect(file for name in names for file in candidate_files(name))
    report_file = outputs.file(report) if report else None
    bakeoff = Bakeoff(names, corpus, split, options, class_map)
    outputs.protect(image for candidate in bakeoff.candidates for image in candidate.images)
    results = bakeoff.results(order, stress, seed, engine)
    if report_file:
        bakeoff.write_report(report_file, results)
    return results
