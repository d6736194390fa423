"""What a comparison comes to, in a few plain sentences. The report opens with them."""

from collections.abc import Iterator, Sequence

from komatrain.errors import counted
from komatrain.evaluation.figures import Figure
from komatrain.evaluation.results import CandidateResult, LabelResult
from komatrain.evaluation.tables import by_label
from komatrain.evaluation.words import VERDICTS, figure_in_words, points_in_words
from komatrain.labels import Label


def _of_one(candidate: CandidateResult, result: LabelResult, label: Label) -> Iterator[str]:
    figure = Figure(result.ready, result.interval, result.regions, result.pages or 0, result.ceiling)
    yield f"With {candidate.candidate}, {figure_in_words(figure, label)}."
    commonest = max(VERDICTS, key=result.verdicts.__getitem__)
    if count := result.verdicts[commonest]:
        fault = VERDICTS[commonest]
        yield f"Its commonest fault, on {counted(count, 'region')}, is that {fault[0].lower()}{fault[1:]}"


def _standing(candidate: CandidateResult, result: LabelResult, label: Label) -> Iterator[str]:
    name, held_out = candidate.candidate, candidate.cross_validated
    if candidate.contaminated:
        yield f"{name} trained on {counted(candidate.pages_trained_on or 0, 'page')} of these, which flatters it."
        if held_out and held_out.label == label:
            yield f"By its cross-validation, {figure_in_words(held_out.overall, label)}."
    if result.over_budget:
        yield f"{name} isn't ranked: its crops are too {'many' if result.over_crop_budget else 'loose'}."
    elif (behind := result.against_leader) and not candidate.contaminated:
        standing = "is clearly worse than" if behind.interval[1] < 0 else "can't be told apart from"
        yield f"{name} {standing} {behind.leader}: {points_in_words(behind.difference, behind.interval)}."


def plain_summary(results: Sequence[CandidateResult]) -> list[str]:
    """A paragraph for each label, and one for each reading order."""
    paragraphs = []
    for label, scores in by_label(results).items():
        leader, best = max(scores, key=lambda score: (score[1].leader, score[1].ready))
        sentences = [f"{leader.candidate} does best on {label}."] if best.leader and len(scores) > 1 else []
        sentences += _of_one(leader, best, label)
        sentences += [sentence for candidate, result in scores for sentence in _standing(candidate, result, label)]
        paragraphs.append(" ".join([*sentences, *filter(None, [best.too_few_regions])]))
    for one in results:
        if order := one.order:
            paragraphs.append(
                f"{one.ranker or one.candidate} puts the panels in exactly the right order on {order.exact:.1%} of "
                f"{counted(order.pages, 'page')} (95% interval {order.interval[0]:.1%} to {order.interval[1]:.1%})."
            )
    return list(dict.fromkeys(paragraphs))
