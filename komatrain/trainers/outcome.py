"""What a detector's run says of its model, once it has trained."""

import numpy as np
from msgspec.structs import replace

from komatrain.callbacks.progress import describe
from komatrain.callbacks.state import RunState
from komatrain.evaluation.figures import Assessment, assess
from komatrain.evaluation.words import outcome_in_words
from komatrain.runs.folder import Record
from komatrain.trainers.plan import Plan


def _assessment(plan: Plan, state: RunState) -> Assessment | None:
    """None for a run of format version 1 that was resumed, and kept an epoch from before."""
    if not state.ready_kept:
        return None
    before = np.array(state.ready_before) if state.ready_before else None
    return assess(plan.truth, np.array(state.ready_kept), before, plan.folds)


def _kept_epoch(plan: Plan, state: RunState) -> list[str]:
    kept = state.best or {}
    epoch = f"{kept['epoch']} of {state.epochs}"
    if not plan.few_regions:
        lines = [f"Best epoch {epoch}, on the validation pages that chose it: {describe(kept)}."]
    else:
        pages = "by cross-validation" if plan.folds else "on the validation pages"
        lines = [f"Kept epoch {epoch}, the latest that none beat by more than chance, {pages}: {describe(kept)}."]
    if plan.continues:
        lines.append(f"Before training, with the operating point searched anew: {describe(state.history[0])}.")
    if kept["epoch"] == 0:
        cause = "Every epoch was clearly worse than" if plan.few_regions else "No epoch beat"
        lines.append(f"{cause} the starting weights, so they were kept.")
    return lines


def with_outcome(record: Record, plan: Plan, state: RunState) -> Record:
    assessment, limits = _assessment(plan, state), (*plan.caveats, *state.caveats)
    summary = (*_kept_epoch(plan, state), *outcome_in_words(assessment), *limits)
    return replace(record, summary=summary, assessment=assessment, limits=limits)
