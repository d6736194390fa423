"""Runs on a corpus that is too small to spare a validation set."""

from functools import partial

import pytest
from lxml import html
from msgspec.structs import replace

from komatrain.callbacks import validation
from komatrain.configs.loading import load_config
from komatrain.datasets.corpus.corpus import identity
from komatrain.evaluation.operating_point import EMIT_NOTHING, OperatingPoint
from komatrain.models.family import Weights
from komatrain.models.hardware import choose_hardware
from komatrain.models.weights import read_weights
from komatrain.pages import write_pages
from komatrain.trainers import cross_validation
from komatrain.trainers.inputs import start_of
from komatrain.trainers.plan import make_plan
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.prepare import prepare, summary
from komatrain.workflows.train import train

QUICK = ["train.epochs=2", "train.repeats=1", "train.generated_pages=2"]


@pytest.fixture(scope="module")
def five_pages(corpus, tmp_path_factory):
    write_pages(file := tmp_path_factory.mktemp("few") / "five.jsonl", corpus.split("val"))
    return file


@pytest.fixture(scope="module")
def small(five_pages):
    return prepare(five_pages, five_pages.parent / "corpus", style="new")


@pytest.fixture(scope="module")
def watched(small):
    """The run, the pages of each of its fits, and those that each fold was scored on."""
    fit, fitted, scored = cross_validation.fit_detector, [], []

    def fit_detector(config, plan, *rest):
        fitted.append({page.name for page in plan.train})
        return fit(config, plan, *rest)

    def found_by(weights, device, pages, *rest, **options):
        scored.append({page.name for page in pages})
        return validation.found_by(weights, device, pages, *rest, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cross_validation, "fit_detector", fit_detector)
        patch.setattr(cross_validation, "found_by", found_by)
        run = train("text-lite", [f"data={small.folder}", f"out={small.folder.parent / 'run'}", *QUICK])
    return run, fitted, scored


def test_prepare_says_that_too_few_validate_and_how_many_more_pages_would_help(small):
    line = next(line for line in summary(small) if "too small for text" in line)
    assert "cross-validate on 5 pages" in line and "more pages would help" in line


def test_every_page_is_scored_unseen_and_then_teaches(small, watched):
    run, (*folds, last), scored = watched
    names = {page.name for page in small.pages}
    assert len(folds) == 2 and last == names == scored[0] | scored[1]
    assert [names - trained for trained in folds] == scored
    info = read_weights(run.best).info
    assert info.epoch == 2 and {identity(page) for page in small.pages} <= set(info.lineage.pages)
    assert info.style_points["new"]["text"] == info.points["text"]
    assert not (run.path / "folds").exists()


def test_default_validation_pages_that_happen_to_have_no_text_stop_nothing(small, tmp_path):
    write_pages(file := tmp_path / "pages.jsonl", [*small.pages[:4], replace(small.pages[4], regions=())])
    corpus = prepare(file, tmp_path / "corpus")
    assert not any(page.regions for page in corpus.split("val"))
    config = load_config("text-lite", [f"data={corpus.folder}", "out=run"])
    plan = make_plan(config, corpus, start_of(config))
    assert (plan.folds, len(plan.train), len(plan.val)) == (2, 5, 5)


def test_the_rate_follows_how_much_the_start_fails(small):
    config = load_config("text-lite", [f"data={small.folder}", "out=run"])
    start = start_of(config)
    plan = make_plan(config, small, start)
    blind = replace(start.info, points={"text": OperatingPoint(EMIT_NOTHING, "contact", 0)})
    part_for = partial(cross_validation.part_of_rate, config, plan, hardware=choose_hardware("cpu", "fp32"))
    assert part_for(start.weights) == cross_validation.GENTLEST_RATE
    assert part_for(Weights(start.weights.model, blind)) == plan.truth.ceiling


def test_the_card_opens_with_purpose_figure_comparison_and_limits(small, watched):
    run = watched[0]
    opening, rest = run.card.read_text().split("## Results")
    regions = sum(len(page.labelled("text")) for page in small.pages)
    figure = run.record.assessment.overall
    assert (figure.regions, figure.pages) == (regions, 5) and figure.interval[0] < figure.ready <= figure.interval[1]
    for words in ("It finds the text", f"of {regions} text regions on 5 pages", "Better than its start?", "more pages"):
        assert words in opening
    assert "2-fold cross-validation" in rest and rest.count("### text-lite-starter") == 1


def test_a_run_that_learnt_the_validation_pages_does_not_lead_on_them(small, watched, tmp_path):
    ours, shipped = evaluate([watched[0].path, "text-lite"], small.folder, report=tmp_path / "report.html")
    assert ours.contaminated and not ours.text.leader and shipped.text.leader
    assert ours.cross_validated == watched[0].record.assessment
    text = " ".join(html.parse(tmp_path / "report.html").getroot().body.text_content().split())
    assert text.index("By its cross-validation") < text.index("The crop cuts part of the region off")
    assert "What the labels score as their own crops" in text


def test_pages_that_the_user_named_for_validation_never_train(five_pages, small, tmp_path):
    named = prepare(five_pages, tmp_path / "corpus", val=[f"{small.pages[0].book}:4-4"])
    assert any(line.startswith("The validation set is too small. ") for line in summary(named))
    run = train("text-lite", [f"data={named.folder}", f"out={tmp_path / 'run'}", *QUICK])
    info = read_weights(run.best).info
    assert run.record.folds == 0 and identity(named.split("val")[0]) not in info.lineage.pages
    assert info.epoch == 2 and info.points["text"].cap <= 0.15


def test_the_last_epoch_can_be_scored_when_another_was_kept(corpus, tmp_path):
    ruin = ["train.lr=0.5", "train.warmup_steps=0", "train.average_decay=0"]
    run = train("text-lite", [f"data={corpus.folder}", f"out={tmp_path / 'run'}", *QUICK, *ruin])
    kept, last = evaluate([run.path, run.last], corpus.folder)
    first_row, *_, last_row = run.results()
    assert kept.text.ready == first_row["val/ready"] > last_row["val/ready"] == last.text.ready
