"""The model card: what the model scores, what went into it, and whom to credit."""

import os
import re

from komatrain import __version__
from komatrain.evaluation.tables import ready_at_area
from komatrain.files import write_file
from komatrain.runs.folder import Record, RunFolder
from komatrain.runs.lineage import Lineage, Stage, Terms
from komatrain.runs.shipping import QUESTION, provenance, shipping_answer

_TITLES = {"text": "Text detector", "panel": "Panel detector", "order": "Reading-order ranker"}


def _literal(text: str) -> str:
    """Users' names can't start markup. An underscore inside a word starts none, and is left as it reads."""
    return re.sub(r"([\\`*\[\]<>|&#]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))


def _stage(stage: Stage) -> list[str]:
    lines = []
    if stage.corpus_fingerprints:
        lines += [f"Corpus fingerprint: {', '.join(f'`{one}`' for one in stage.corpus_fingerprints)}", ""]
    for source in stage.sources:
        lines.append(f"- **{_literal(source.name)}**: {_literal(str(source.licence))}")
        facts = {
            "Books": ", ".join(source.books),
            "Label version": source.label_version,
            "Text boxes are drawn around": source.text_boxes,
            "Credit": source.credit,
        }
        lines += [f"  - {name}: {_literal(fact)}" for name, fact in facts.items() if fact]
    return [*lines, ""]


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
    lines = [f"# {title}: {_literal(own.name)}", "", f"Trained with komatrain {__version__}.", ""]
    lines += [
        "## Results",
        "",
        *(f"- {_literal(line)}" for line in record.summary or ["Training hasn't finished."]),
        "",
    ]
    lines += [*_exports(record), "## Data", "", *_stage(own), "The labels and splits are copied in `corpus/`.", ""]
    if record.task != "order":
        weights = run.settings["model.weights"]
        if os.path.isabs(weights):  # a card is published, and a path is private
            weights = os.path.basename(weights)
        lines += ["## Starting weights", "", f"`model.weights`: {_literal(weights)}", ""]
        for stage in reversed(ancestors):
            lines += [f"### {_literal(stage.name)}", "", *_stage(stage)]
        lines += [] if ancestors else ["No pretraining.", ""]
    lines += _licence(record.lineage, terms)
    write_file(run.card, "\n".join(lines) + "\n")
