"""Figures and terms in plain words, for model cards and reports."""

from komatrain.errors import counted
from komatrain.evaluation.evidence import Interval
from komatrain.evaluation.figures import Assessment, Figure

VERDICTS = {
    "trunc": "The crop cuts part of the region off.",
    "merge": "The crop holds the whole region, but also part of another.",
    "split": "The region is shared between two crops.",
    "miss": "The region wasn't found.",
}
TERMS = {
    "ready": "The share of labelled regions that get a usable crop: one with all of the region, and none of another.",
    "95% interval": "Where the figure would probably lie on more pages like these.",
    "ceiling": "What the labels score as their own crops. It is under 100% where labels overlap.",
    "crop area": "The size of a typical ready crop, as a multiple of its region's. Nearer 1 is easier to read.",
    "crops/region": "How many crops come out for each labelled region. Over 1 means some are doubled or false.",
    "operating point": "The confidence that a box needs to be kept, and how it is padded into a crop.",
    **VERDICTS,
}


def figure_in_words(figure: Figure, label: str) -> str:
    low, high = figure.interval
    return (
        f"{figure.ready:.1%} of {counted(figure.regions, f'{label} region')} on {counted(figure.pages, 'page')} "
        f"get a usable crop (95% interval {low:.1%} to {high:.1%})"
    )


def points_in_words(change: float, interval: Interval) -> str:
    return f"{100 * change:+.1f} points (95% interval {100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"


def change_in_words(figure: Figure) -> str | None:
    """The answer to "Is it better than its start?"."""
    if figure.before is None or figure.change_interval is None:
        return None
    low, high = figure.change_interval
    answer = "Yes" if low > 0 else "No, it is worse" if high < 0 else "These pages can't tell"
    change = points_in_words(figure.ready - figure.before, figure.change_interval)
    return f"{answer}: its start has {figure.before:.1%} on them, so the change is {change}."


def outcome_in_words(assessment: Assessment | None) -> list[str]:
    if assessment is None:
        return []
    change = change_in_words(assessment.overall)
    lines = [f"{figure_in_words(assessment.overall, assessment.label)}."]
    return [*lines, f"Better than its start? {change}"] if change else lines
