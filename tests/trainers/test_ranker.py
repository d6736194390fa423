import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from komatrain.configs.loading import load_config
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.generated.order_pages import layout_pages
from komatrain.errors import UserError
from komatrain.geometry import as_boxes, boxes_of
from komatrain.inference.ordering import panel_attempts, with_order
from komatrain.models.loading import load_ranker
from komatrain.models.locating import require_model_file
from komatrain.models.ranker.onnx_file import FORMAT_VERSION, Ranker, RankerInfo, write_ranker
from komatrain.pages import Region, write_pages
from komatrain.runs.lineage import Lineage
from komatrain.trainers.ranker import attempts_by, attempts_by_cuts, cross_validate, fit, pairs_of
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.prepare import prepare
from komatrain.workflows.train import train
from tests.support import ROOT, page, put

box = st.tuples(st.integers(0, 500), st.integers(0, 900), st.integers(20, 300), st.integers(20, 300))
boxes = st.lists(box.map(lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3])), max_size=10, unique=True).map(as_boxes)
GRID = [(20, 20, 390, 590), (410, 20, 780, 590), (20, 610, 390, 1180), (410, 610, 780, 1180)]


@pytest.fixture(scope="module")
def ranker():
    return load_ranker("order")


def several(count, seed, kinds=("tiers", "grid", "sidebar")):
    return [own for own in layout_pages(count, seed, kinds) if len(own.regions) > 1]


def corpus_of(pages, folder, **options):
    write_pages(folder / "p.jsonl", pages)
    return prepare(folder / "p.jsonl", folder / "corpus", **options)


@pytest.mark.parametrize("recipe", ["order", "order-inkwell"])
def test_onnx_gives_scikit_learns_orders(recipe, tmp_path):
    options = load_config(recipe, ["order.trees=25"]).order
    pairs = pairs_of(several(60, 1), options, 0)
    classifier = fit(pairs, pairs.page >= 0, options, 0)
    write_ranker(tmp_path / "o.onnx", classifier, RankerInfo(FORMAT_VERSION, options.features, Lineage()))
    unseen = several(200, 2, ["tiers", "dense", "spread", "strip", "columns"])
    theirs, ours = (
        attempts_by(classifier, options.features, unseen),
        panel_attempts(unseen, Ranker(tmp_path / "o.onnx")),
    )
    assert recipe == "order" or classifier.n_features_in_ == 14
    assert [one.places.tolist() for one in ours] == [one.places.tolist() for one in theirs]
    assert [one.confidence for one in ours] == pytest.approx([one.confidence for one in theirs], abs=0.01)


@given(boxes, st.sampled_from(["rtl", "ltr"]), st.randoms(), st.sampled_from([0.25, 3]))
def test_the_order_is_a_permutation_whatever_the_input_order_and_scale(ranker, boxes, direction, rng, scale):
    places, confidence = ranker(page(direction=direction), boxes)
    assert sorted(places) == list(range(len(boxes))) and 0 <= confidence <= 1
    shuffle = rng.sample(range(len(boxes)), len(boxes))
    scaled = page(direction=direction, size=(int(800 * scale), int(1200 * scale)))
    assert ranker(scaled, boxes[shuffle] * scale)[0].tolist() == places[shuffle].tolist()


def test_identical_boxes_and_very_many(ranker):
    assert sorted(ranker(page(direction="rtl"), as_boxes([GRID[0]] * 5))[0]) == list(range(5))
    cells = as_boxes((80 * x, 60 * y, 80 * x + 72, 60 * y + 52) for y in range(20) for x in range(10))
    assert ranker(page(direction="ltr"), cells)[0].tolist() == list(range(200))


@pytest.mark.parametrize(
    ("direction", "panels", "texts"), [("ltr", [0, 1, 2, 3], [0, 1, 2]), ("rtl", [1, 0, 3, 2], [2, 1, 0])]
)
def test_both_directions_and_text_by_its_panel(ranker, direction, panels, texts):
    words = [Region("text", box) for box in ((30, 40, 90, 200), (300, 50, 360, 200), (500, 400, 560, 560))]
    own = page(*GRID, label="panel", direction=direction)
    ordered = with_order(replace(own, regions=(*own.regions, *words)), ranker)
    assert [region.order for region in ordered.regions] == panels + texts
    assert [region.panel for region in ordered.labelled("text")] == [panels[0], panels[0], panels[1]]
    alone = with_order(replace(own, regions=tuple(words[:2])), ranker)
    assert [(region.order, region.panel) for region in alone.regions] == [(n, None) for n in panels[:2]]


@pytest.mark.parametrize("kind", ["dense", "columns", "spread", "strip"])
def test_the_shipped_ranker_reads_unusual_layouts(ranker, kind):
    assert np.mean([one.exact for one in panel_attempts(several(80, 77, [kind]), ranker)]) >= 0.9


def test_nothing_of_a_held_out_book_trains():
    """One book is labelled backwards, on a layout of its own. Only its own pages could teach that."""
    rows = [(20, 20 + 40 * n, 780, 50 + 40 * n) for n in range(3)]
    odd = [page(*rows[::-1], label="panel", book="odd", number=n, ordered=True, direction="ltr") for n in range(30)]
    usual = several(40, 1)
    scored = cross_validate([*odd, *usual], np.repeat([0, 1], [30, len(usual)]), [], load_config("order").order, 0)
    assert not any(one.exact for one in scored.attempts[:30])
    assert all(one.exact for one in attempts_by(scored.classifier, "page", odd))


def test_a_book_of_columns_is_scored_down_and_doesnt_teach_the_ranker_to_read_others_so():
    down = page(*GRID[::2], *GRID[1::2], label="panel", ordered=True, direction="ltr")
    columns = [replace(down, page=n, layout="columns") for n in range(200)]
    options = load_config("order", ["order.trees=20"]).order
    pairs = pairs_of([*columns, *several(40, 1)], options, 0)
    attempts = attempts_by(fit(pairs, pairs.page >= 0, options, 0), "page", [columns[0], down])
    assert [one.places.tolist() for one in attempts] == [[0, 1, 2, 3], [0, 2, 1, 3]]
    assert [one.exact for one in attempts_by_cuts([columns[0], down])] == [True, False]


def test_recursive_cuts_take_up_to_a_quarter_off_a_panel_and_read_facing_pages_in_turn():
    def is_read_so(*boxes, size=(800, 1200)):
        return attempts_by_cuts([page(*boxes, label="panel", ordered=True, direction="ltr", size=size)])[0].exact

    stack = [(0, 0, 400, 400), (0, 400, 400, 800)]
    assert is_read_so(stack[0], (400, 0, 800, 520), stack[1])
    assert is_read_so(*stack, (400, 0, 800, 560))
    assert is_read_so(*GRID, *((x0 + 800, y0, x1 + 800, y1) for x0, y0, x1, y1 in GRID), size=(1600, 1200))
    assert is_read_so((0, 10, 800, 800), (300, 0, 500, 790))


def test_a_run_leaves_out_test_books_counts_unordered_pages_and_reports(tmp_path):
    corpus = corpus_of(
        [*several(45, 4), page(*GRID, label="panel", book="grid", number=999)], tmp_path, test=["sidebar"], val=["grid"]
    )
    run = train(
        "order",
        [
            f"data={corpus.folder}",
            f"out={tmp_path / 'run'}",
            "order.generated_pages=30",
            "order.trees=20",
            "order.baseline=true",
        ],
    )
    assert [row["book"] for row in run.results()] == ["grid", "tiers", "(all)"]
    summary = "\n".join(run.record.summary)
    assert all(
        words in summary for words in ("leaving one book out", "order-inkwell", "Recursive cuts", "Skipped 1 page ")
    )
    test, val = (evaluate(run.path, corpus.folder, split=split)[0] for split in ("test", "val"))
    assert (test.contaminated, val.contaminated) == (False, True) and test.order.pages == len(corpus.split("test"))
    assert not list(run.path.glob("*.pkl")) and "4-6 panels" in (run.path / "report.html").read_text()


def test_a_corpus_with_no_order_is_refused_with_the_reason(tmp_path):
    corpus = corpus_of([page(*GRID, label="panel", number=n) for n in range(5)], tmp_path)
    with pytest.raises(UserError, match="--model order"):
        train("order", [f"data={corpus.folder}", f"out={tmp_path / 'run'}"])


def test_a_models_boxes_and_order_neither_train_nor_score_and_the_comparison_is_opt_in(tmp_path):
    by_people = [replace(own, book="people", page=n) for n, own in enumerate(several(10, 4))]
    backwards = page(*GRID[::-1], label="panel", ordered=True, direction="ltr")
    marks = [{"machine_made": True}, {"machine_made": ("order",)}, {"order_confidence": 0.9}]
    by_models = [replace(backwards, book="models", page=n, **mark) for n, mark in enumerate(marks)]
    Corpus(tmp_path, by_people + by_models, {"train": ["people", "models"]}, []).save(tmp_path / "c")
    settings = [f"data={tmp_path / 'c'}", f"out={tmp_path / 'run'}", "order.generated_pages=0", "order.trees=5"]
    run = train("order", settings)
    assert [(row["book"], row["pages"]) for row in run.results()][:-1] == [("people", len(by_people))]
    assert "order-inkwell" not in " ".join(run.record.summary)
    assert evaluate("order", tmp_path / "c", split="train")[0].order.books.keys() == {"people"}


@pytest.mark.system
def test_the_graph_runs_in_onnxruntime_web(ranker, tmp_path):
    cases = []
    for own in several(60, 9, ["tiers", "dense", "spread", "columns"]) + [page(GRID[0], direction="ltr")]:
        given_boxes = boxes_of(own.regions)[::-1]
        cases.append(
            {
                "boxes": given_boxes.tolist(),
                "size": own.size,
                "rtl": [int(own.direction == "rtl")],
                "order": ranker(own, given_boxes)[0].tolist(),
            }
        )
    script = re.search(r"```js\n(.*?)```", (ROOT / "docs" / "reading-order.md").read_text(), re.DOTALL)[1]
    driver = (
        f"\nconst out = [];\nfor (const c of {json.dumps(cases)}) out.push(await "
        "readingOrder(c.boxes, ...c.size, c.rtl[0]));"
    )
    put(tmp_path / "order.mjs", f"{script}{driver}\nconsole.log(JSON.stringify(out));")
    shutil.copy(require_model_file("order"), tmp_path / "order.onnx")
    subprocess.run(
        ["npm", "install", "--no-package-lock", "--ignore-scripts", "--prefix", ".", "onnxruntime-web"],
        cwd=tmp_path,
        check=True,
    )
    printed = subprocess.run(["node", "order.mjs"], cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert json.loads(printed) == [case["order"] for case in cases]
