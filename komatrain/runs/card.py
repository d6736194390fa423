"""The model card: what the model is for, how well it does, what went into it, and whom to credit."""

import os
import re

from komatrain import __version__
from komatrain.errors import counted
from komatrain.evaluation.figures import Assessment, Figure
from komatrain.evaluation.tables import ready_at_area, span
from komatrain.evaluation.words import TERMS, change_in_words, figure_in_words, outcome_in_words, points_in_words
from komatrain.files import write_file
from komatrain.runs.folder import Record, RunFolder
from komatrain.runs.lineage import GENERATED, Lineage, Stage, Terms
from komatrain.runs.shipping import QUESTION, provenance, shipping_answer

_TITLES = {"text": "Text detector", "panel": "Panel detector", "order": "Reading-order ranker"}
_PURPOSES = {
    "text": "It finds the text on a comic page, and crops each block for OCR or translation. It doesn't read it.",
    "panel": "It finds the panels on a comic page, and gives a crop of each, as for reading panel by panel.",
    "order": "It puts a page's panels in reading order, given their boxes and the reading direction.",
}
_USUAL_LIMIT = "Pages must be upright. On styles that it didn't train on, score it before you trust it."


def _literal(text: str) -> str:
    """Users' names can't start markup. An underscore inside a word starts none, and is left as it reads."""
    return re.sub(r"([\\`*\[\]<>|&#]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))


def _stage(stage: Stage) -> list[str]:
    lines = []
    if stage.corpus_fingerprints:
        lines += [f"Corpus fingerprint: {', '.join(f'`{one}`' for one in stage.corpus_fingerprints)}", ""]
    generated = [source for source in stage.sources if source.format == GENERATED.format]
    if generated:
        books = sum(len(source.books) for source in generated)
        count = f", {counted(books, 'book')}" if books else ""
        lines.append(f"- **{_literal(generated[0].name)}**{count}: {_literal(str(generated[0].licence))}")
    for source in stage.sources:
        if source in generated:
            continue
        lines.append(f"- **{_literal(source.name)}**: {_literal(str(source.licence))}")
        facts = {
            "Books": ", ".join(source.books),
            "Label version": source.label_version,
            "Text boxes are drawn around": source.text_boxes,
            "Credit": source.credit,
        }
        lines += [f"  - {name}: {_literal(fact)}" for name, fact in facts.items() if fact]
    return [*lines, ""]


def _against_its_start(assessment: Assessment) -> list[str]:
    change = change_in_words(assessment.overall)
    if change is None:
        return [
            "**Better than its start?** Its starting weights didn't find this label, so there is nothing to compare.",
            "",
        ]
    by_style = [f"- {_literal(style)}: {change_in_words(figure)}" for style, figure in assessment.styles.items()]
    return [f"**Better than its start?** {change}", "", *by_style, *([""] if by_style else [])]


def _opening(record: Record, purpose: str, terms: Terms) -> list[str]:
    """All that someone needs who must decide whether to use the model."""
    lines = [purpose, ""]
    if assessment := record.assessment:
        lines += [f"**How well?** {_literal(figure_in_words(assessment.overall, assessment.label))}.", ""]
        lines += _against_its_start(assessment)
    verdict = shipping_answer(record.lineage, terms).verdict
    lines += [f"**Closed products:** {verdict}. See [Licence](#licence).", "", "**Limits**", ""]
    return [*lines, *(f"- {_literal(limit)}" for limit in (*record.limits, _USUAL_LIMIT)), ""]


def _figure_row(name: str, figure: Figure) -> str:
    cells = [_literal(name), f"{figure.ready:.1%}", span(figure.interval), f"{figure.regions:,}", f"{figure.pages:,}"]
    cells.append(f"{figure.ceiling:.1%}")
    if figure.before is not None and figure.change_interval:
        cells += [f"{figure.before:.1%}", points_in_words(figure.ready - figure.before, figure.change_interval)]
    return f"| {' | '.join(cells)} |"


def _figures(assessment: Assessment) -> list[str]:
    headings = ["", "Ready", "95% interval", "Regions", "Pages", "Ceiling"]
    headings += ["Its start", "Change"] if assessment.overall.before is not None else []
    figures = [("Mean of the styles" if assessment.styles else "All", assessment.overall), *assessment.styles.items()]
    method = (
        f"All of the corpus's training and validation pages taught this model, so its figures come from "
        f"{assessment.folds}-fold cross-validation: each page was scored by a shorter fit that never saw it. Those "
        "fits had less to learn from, but their boxes also chose the operating point."
        if assessment.folds
        else "The figures are from the validation pages. Those didn't train, but they chose the epoch and the "
        "operating point, so expect a little less on others."
    )
    return [
        f"| {' | '.join(headings)} |",
        "|---" * len(headings) + "|",
        *(_figure_row(name, figure) for name, figure in figures),
        "",
        method,
        "",
        *(
            f"- *{term.capitalize()}*: {TERMS[term]}"
            for term in ("ready", "95% interval", "ceiling", "operating point")
        ),
        "",
    ]


def _results(record: Record) -> list[str]:
    told = [line for line in record.summary if line not in (*record.limits, *outcome_in_words(record.assessment))]
    lines = ["## Results", "", *(_figures(record.assessment) if record.assessment else [])]
    lines += ["How training went:", ""] if record.assessment else []
    return [*lines, *(f"- {_literal(line)}" for line in told or ["Training hasn't finished."]), ""]


def _exports(record: Record) -> list[str]:
    rows = [
        f"| {e.file} | {ready_at_area(e.ready, e.area_ratio)} | {e.reference_ready:.1%} | "
        f"{e.megabytes:.1f} | {e.milliseconds:.0f} | "
        + ("passed |" if e.passed else f"**FAILED**: {e.regions_lost} regions lost |")
        for e in record.exports
    ]
    head = [
        "## Exports",
        "",
        f"| File | Ready | {record.weights_file} | MB | ms a page | Check |",
        "|---|---|---|---|---|---|",
    ]
    return [*head, *rows, ""] if rows else []


def _licence(lineage: Lineage, terms: Terms) -> list[str]:
    answer = shipping_answer(lineage, terms)
    lines = ["## Licence", "", f"**{QUESTION} {answer.verdict}.**", ""]
    lines += [f"- {_literal(reason)}" for reason in answer.reasons]
    lines += ["", terms.notice, "", "This follows from the licences as they are recorded. It isn't legal advice.", ""]
    lines += [f"- {_literal(line)}" for line in provenance(lineage)]
    return lines


def write_card(run: RunFolder, terms: Terms) -> None:
    record = run.record
    *ancestors, own = record.lineage.stages
    labels = run.settings.get("labels")
    is_usual = not labels or labels[0] == record.task
    title = _TITLES[record.task] if is_usual else f"Detector of {_literal(', '.join(labels or ()))}"
    purpose = (
        _PURPOSES[record.task] if is_usual else "It finds these regions on a comic page, and gives a crop of each."
    )
    lines = [f"# {title}: {_literal(own.name)}", "", *_opening(record, purpose, terms), *_results(record)]
    lines += [f"Trained with komatrain {__version__}.", ""]
    lines += [*_exports(record), "## Data", "", *_stage(own), "The labels and splits are copied in `corpus/`.", ""]
    if record.task != "order":
        weights = run.settings["model.weights"]
        if os.path.isabs(weights):  # a card is published, and a path is private
            weights = os.path.basename(weights)
        lines += ["## Starting weights", "", f"`model.weights`: {_literal(weights)}", ""]
        for stage in dict.fromkeys(reversed(ancestors)):  # a starter may have trained twice on one corpus
            lines += [f"### {_literal(stage.name)}", "", *_stage(stage)]
        lines += [] if ancestors else ["No pretraining.", ""]
    lines += _licence(record.lineage, terms)
    write_file(run.card, "\n".join(lines) + "\n")
