"""Results, as text on stdout."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table as RichTable

if TYPE_CHECKING:
    from komatrain.evaluation.results import CandidateResult
    from komatrain.evaluation.tables import Table
    from komatrain.runs.folder import ExportRecord, RunFolder
    from komatrain.sweeps.leaderboard import Leaderboard
    from komatrain.workflows.audit import Audit
    from komatrain.workflows.doctor import Checkup

FINDINGS_SHOWN = 10


def lines(texts: Iterable[str]) -> None:
    print(*texts, sep="\n")


def as_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def tables(every: Iterable[Table]) -> None:
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 400)
    for table in every:
        shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for heading in table.headings:
            shown.add_column(heading, overflow="fold")
        for row in table.rows:
            shown.add_row(*row)
        print(table.title)
        console.print(shown)
        lines([*table.notes, ""])


def run(folder: RunFolder) -> None:
    lines([*folder.record.summary, str(folder.model_file)])


def evaluation(results: list[CandidateResult]) -> None:
    from komatrain.evaluation.tables import result_tables

    tables(result_tables(results))


def leaderboard(board: Leaderboard) -> None:
    tables([board.table()])


def audit(result: Audit) -> None:
    from komatrain.evaluation.tables import Table, percent

    labels = list(result.regions)
    rows = [[book, *(percent(own.get(label)) for label in labels)] for book, own in result.ceilings.items()]
    counts = ", ".join(f"{count:,} {label}" for label, count in result.regions.items())
    tables([Table(f"Ready ceiling by book ({result.pages:,} pages; {counts})", ["book", *labels], rows)])
    for kind, count in result.counts.items():
        print(f"{kind}: {count:,}")
        for note in [note for note in result.findings if note.kind == kind][:FINDINGS_SHOWN]:
            print("", *filter(None, (note.page, note.image, note.detail)), sep="  ")
        if count > FINDINGS_SHOWN:
            print("  ... --json lists more")
    if not result.counts:
        print("No findings.")


def checkup(result: Checkup) -> None:
    lines(f"{'ok' if check.passed else 'FAILED':<8}{check.name:<13}{check.detail}." for check in result.checks)
    if result.passed:
        print("Settings to use:", *result.settings)


def export(file: Path, result: ExportRecord) -> None:
    from komatrain.evaluation.tables import ready_at_area

    verdict = "passed" if result.passed else f"FAILED, having lost {result.regions_lost} regions"
    print(
        f"{file}: ready {ready_at_area(result.ready, result.area_ratio)} "
        f"against {result.reference_ready:.1%} before the export, {verdict}. "
        f"{result.megabytes:.1f} MB, {result.milliseconds:.0f} ms a page on one core."
    )
