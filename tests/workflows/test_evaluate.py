import json
import shutil

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from komatrain.comparison import candidates
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.formats.coco import as_coco
from komatrain.errors import UserError
from komatrain.evaluation.operating_point import OperatingPoint, untuned
from komatrain.evaluation.results import CandidateResult
from komatrain.evaluation.tables import result_tables
from komatrain.labels import TEXT, LabelSpec, spec_of
from komatrain.models.info import DetectorInfo
from komatrain.models.weights import read_weights
from komatrain.pages import Region, write_pages
from komatrain.workflows.convert import convert
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.predict import predict_to_file
from komatrain.workflows.prepare import prepare
from tests.support import PUBLIC, ROOT, cli, needs_public_data, page, picture, put

FIXTURES = ROOT / "tests" / "fixtures" / "v1"
BOXES = [(10, 10, 60, 110), (300, 300, 350, 400)]


def saved(path, pages):
    write_pages(path, pages)
    return path


def validating(folder, pages):
    Corpus(folder, pages, {"val": sorted({own.book for own in pages})}, []).save(folder / "c")
    return folder / "c"


def with_crops(own, grown_by=0):
    def crop(x0, y0, x1, y1):
        return x0 - grown_by, y0 - grown_by, x1 + grown_by, y1 + grown_by

    return replace(own, regions=tuple(replace(region, crop=crop(*region.box)) for region in own.regions))


def notes(results):
    return " ".join(note for table in result_tables(results) for note in table.notes)


@pytest.fixture
def books(tmp_path):
    pages = [page(*BOXES, book=f"<b>{book}", number=n) for book in range(6) for n in range(2)]
    return prepare(saved(tmp_path / "labels.jsonl", pages), tmp_path / "books", val=[f"<b>{n}" for n in range(6)])


def test_the_json_contract_and_a_paired_comparison(books, tmp_path):
    lacking = saved(tmp_path / "lacking.jsonl", books.pages[4:])
    perfect, behind = json.loads(
        cli("evaluate", tmp_path / "labels.jsonl", lacking, "--data", books.folder, "--json").stdout
    )
    expected = {
        "ready": 1,
        "ceiling": 1,
        "regions": 24,
        "crops": 24,
        "verdicts": {"ready": 24, "merge": 0, "miss": 0, "split": 0, "trunc": 0},
    }
    assert (
        perfect["candidate"].endswith("labels.jsonl")
        and perfect["text"].items() >= expected.items()
        and "panel" not in perfect
    )
    assert perfect["text"]["leader"] and perfect["text"]["map50_95"] == perfect["text"]["precision"] == 1
    own = behind["text"]
    assert (own["verdicts"]["miss"], own["missing_pages"], own["resampled"]) == (8, 4, "books")
    assert (own["against_leader"]["difference"], own["against_leader"]["books_lost"]) == (pytest.approx(-1 / 3), 2)
    assert own["interval"][0] < own["ready"] < own["interval"][1]


def test_own_crops_are_scored_as_they_are_and_spraying_never_leads(books, tmp_path):
    sprayed = [replace(p, regions=tuple(replace(r, crop=r.box) for r in p.regions * 2)) for p in books.pages]
    modest = [replace(p, regions=(Region("text", (20, 20, 30, 30), crop=BOXES[0]),)) for p in books.pages]
    results = evaluate([saved(tmp_path / "a.jsonl", sprayed), saved(tmp_path / "b.jsonl", modest)], books.folder)
    assert [(r.text.ready, r.text.over_budget, r.text.leader) for r in results] == [
        (1, True, False),
        (0.5, False, True),
    ]
    assert "over the crop budget" in notes(results)
    assert evaluate(tmp_path / "b.jsonl", books.folder, pad="uniform:0")[0].text.ready == 0


def test_a_file_of_crops_needs_no_search_for_a_label_that_it_never_found(corpus, tmp_path):
    pages = [
        replace(p, regions=tuple(replace(r, crop=r.box) for r in p.labelled("text"))) for p in corpus.split("test")
    ]
    (result,) = evaluate(saved(tmp_path / "p.jsonl", pages), corpus.folder, split="test")
    assert (result.panel.ready, result.panel.operating_point) == (0, None)


def test_a_point_is_searched_on_validation_pages_only(tmp_path):
    pages = [page(*BOXES, book=book) for book in "abc"]
    corpus = prepare(saved(tmp_path / "l.jsonl", pages), tmp_path / "c", val=["b"], test=["c"])
    tight = page((15, 15, 55, 105), (305, 305, 345, 395), book="c")
    (result,) = evaluate(saved(tmp_path / "p.jsonl", [pages[1], tight]), corpus.folder, split="test")
    assert (result.text.ready, result.text.operating_point.cap, result.text.tuned_on_these_pages) == (0, 0, False)
    with pytest.raises(UserError, match="--conf and --pad"):
        evaluate(saved(tmp_path / "p.jsonl", [tight]), corpus.folder, split="test")


def test_predictions_go_to_the_window_that_holds_their_centre_and_ambiguity_is_an_error(tmp_path):
    def halves(book):
        common = {"image": str(picture(tmp_path / book / "1.png", (400, 280))), "size": (400, 280), "book": book}
        return [
            page((200, 10, 300, 90), window=(200, 0, 400, 280), **common),
            page((10, 10, 50, 90), window=(0, 0, 200, 280), number=1, **common),
        ]

    corpus = prepare(saved(tmp_path / "l.jsonl", [*halves("a"), *halves("b")]), tmp_path / "c", val=["a"])
    elsewhere = page(
        (380, 20, 600, 180), (20, 20, 100, 180), book="a", number=9, image="/other/disk/1.png", size=(800, 560)
    )
    assert evaluate(saved(tmp_path / "p.jsonl", [elsewhere]), corpus.folder, pad="uniform:0")[0].text.ready == 1
    volume = {
        "volume": "unknown",
        "pages": [{"img_width": 400, "img_height": 280, "img_path": "1.png", "blocks": [{"box": [10, 10, 50, 90]}]}],
    }
    with pytest.raises(UserError, match="could be for any of"):
        evaluate(put(tmp_path / "x.mokuro", volume), corpus.folder)
    assert evaluate(put(tmp_path / "x.mokuro", volume | {"volume": "a"}), corpus.folder)[0].text.ready == 0.5


def test_every_kind_of_candidate(corpus, text_run, tmp_path):
    predict_to_file(corpus.folder / "pages.jsonl", text_run.path, tmp_path / "own.jsonl")
    torch.save({"model": read_weights(text_run.best).model, "train_args": {"imgsz": 896}}, tmp_path / "plain.pt")
    results = put(tmp_path / "results.json", as_coco(corpus.pages)["annotations"])
    kumiko = convert(corpus.folder, "kumiko", tmp_path / "k.json")
    run, own, plain, coco, panels, classical = evaluate(
        [text_run.path, tmp_path / "own.jsonl", tmp_path / "plain.pt", results, kumiko, "classical"], corpus.folder
    )
    assert run.text.verdicts == own.text.verdicts and plain.text.ready > 0.6 and plain.pages_trained_on is None
    assert coco.text.ready >= coco.text.ceiling and coco.sfx.regions == sum(
        len(p.labelled("sfx")) for p in corpus.split("val")
    )
    assert panels.text is None and (panels.order.exact, panels.pages_wholly_right) == (1, 1)
    assert 0 < classical.text.ready < run.text.ready and "resample pages" in notes([run])


def test_contamination_follows_the_picture_under_any_name(corpus, text_run, tmp_path):
    seen = corpus.split("train")[0]
    renamed = replace(seen, book="other", image=str(shutil.copy(seen.image, tmp_path / "x.jpg")))
    data = prepare(saved(tmp_path / "l.jsonl", [renamed, *corpus.split("test")]), tmp_path / "c", val=["other"])
    results = evaluate(text_run.path, data.folder)
    assert results[0].pages_trained_on == 1 and "contaminated" in notes(results)
    assert not evaluate(text_run.path, corpus.folder, split="test")[0].contaminated


def test_stress_is_seeded_and_gives_the_crop_area_too(corpus, tmp_path):
    Corpus(tmp_path, corpus.split("val")[:1], corpus.splits, corpus.sources).save(tmp_path / "c")
    first, again = (evaluate("panel", tmp_path / "c", stress=True)[0].panel for _ in range(2))
    assert first.stress == again.stress and {"glare", "turned 90°"} <= first.stress.keys()
    assert first.stress["glare"] > 0.5 and 0.95 <= first.stress_area_ratios["glare"] < 1.5


def test_a_page_is_wholly_right_with_every_panel_ready_none_extra_and_in_order(tmp_path):
    rows = [(20, 20, 780, 390), (20, 410, 780, 790), (20, 810, 780, 1180)]
    labelled = [rows, rows, rows, rows, rows[::-1]]
    found = [rows, rows[::-1], rows[:2], [*rows, (0, 0, 15, 15)], rows]
    pages = [page(*own, label="panel", number=n, ordered=True, direction="ltr") for n, own in enumerate(labelled)]
    predictions = saved(tmp_path / "p.jsonl", [page(*own, label="panel", number=n) for n, own in enumerate(found)])
    (result,) = evaluate(predictions, validating(tmp_path, pages), order="order")
    assert (result.pages_wholly_right, result.order.exact) == (2 / 5, 4 / 5)


def test_loose_crops_are_marked_and_never_lead_unless_the_budget_is_raised(books, tmp_path):
    loose = saved(tmp_path / "loose.jsonl", [with_crops(own, grown_by=40) for own in books.pages])
    tight = saved(tmp_path / "tight.jsonl", [with_crops(own) for own in books.pages[1:]])
    results = evaluate([loose, tight], books.folder)
    assert [(r.text.ready == 1, r.text.over_budget, r.text.leader) for r in results] == [
        (True, True, False),
        (False, False, True),
    ]
    assert "loose.jsonl: over the area budget of 2.5" in notes(results)
    for raised in (5, ["text=5"], {"text": 5}):
        assert evaluate([loose, tight], books.folder, area_budget=raised)[0].text.leader


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seed": -1}, "--seed"),
        ({"area_budget": 0.5}, "1 or more"),
        ({"area_budget": "nan"}, "1 or more"),
        ({"area_budget": "text=big"}, "needs a number"),
        ({"area_budget": "txet=3"}, "Did you mean text"),
        ({"conf": float("nan")}, "--conf"),
        ({"ocr": "easyocr"}, "Give tesseract"),
        ({"ocr": str}, "`words`"),
    ],
)
def test_a_bad_option_is_named(books, tmp_path, options, cause):
    with pytest.raises(UserError, match=cause):
        evaluate(tmp_path / "labels.jsonl", books.folder, **options)


def test_a_file_that_is_no_candidate_is_told_so(books, tmp_path):
    with pytest.raises(UserError, match=r"checkpoint.*run's folder"):
        evaluate(shutil.copy(FIXTURES / "unfinished" / "last.ckpt", tmp_path), books.folder)
    for path in (picture(tmp_path / "page.jpg"), put(tmp_path / "results.csv", "epoch,ready")):
        with pytest.raises(UserError, match="neither a model nor"):
            evaluate(path, books.folder)


def test_with_several_styles_every_figure_is_their_mean(tmp_path):
    old = [page(*BOXES, book="old", number=n, style="old") for n in range(18)]
    new = [page(BOXES[0], BOXES[0], book="new", number=n, style="new") for n in range(2)]
    new += [page(*BOXES, book="new", number=n, style="new") for n in range(2, 8)]
    all_of_old = saved(tmp_path / "a.jsonl", [with_crops(own) for own in old])
    some_of_each = saved(tmp_path / "b.jsonl", [with_crops(own) for own in old[:9] + new])
    behind, leader = (one.text for one in evaluate([all_of_old, some_of_each], validating(tmp_path, old + new)))
    assert behind.verdicts["ready"] > leader.verdicts["ready"] and leader.leader
    assert (leader.ready, leader.ceiling, sum(leader.verdict_shares.values())) == (0.625, 0.875, 1)
    assert behind.ready == 0.5 and sum(behind.interval) / 2 == pytest.approx(0.5)
    difference = behind.against_leader
    assert difference.difference == -0.125 and sum(difference.interval) / 2 == pytest.approx(-0.125, abs=0.04)


def test_a_users_own_label_is_a_key_beside_ours_in_json_tables_and_report(tmp_path):
    face = Region("face", (400, 600, 500, 700))
    pages = [replace(own, annotated=("face", "text"), regions=(*own.regions, face)) for own in [page(*BOXES)]]
    predictions = saved(tmp_path / "p.jsonl", map(with_crops, pages))
    (result,) = evaluate(predictions, validating(tmp_path, pages), report=tmp_path / "r.html")
    assert list(result.labels) == ["text", "face"] and (result.text.regions, result.panel) == (2, None)
    assert result.to_json()["face"]["ready"] == 1 and "labels" not in result.to_json()
    assert CandidateResult.from_json(json.dumps(result.to_json())) == result
    assert "face: 1 regions" in (tmp_path / "r.html").read_text()


def test_a_result_stored_by_version_1_is_read():
    figures = dict.fromkeys(["ready", "ceiling", "crops_per_region", "map50", "map50_95", "precision", "recall"], 0.5)
    stored = {
        **figures,
        "regions": 2,
        "crops": 1,
        "verdicts": {},
        "interval": [0, 1],
        "resampled": "pages",
        "styles": {},
        "median_area_ratio": None,
        "over_budget": False,
        "operating_point": None,
        "tuned_on_these_pages": False,
        "missing_pages": 0,
        "books": {"b": {"ready": 0.5, "regions": 2}},
    }
    top = {"candidate": "trial-1", "split": "test", "split_inside_a_book": False, "contaminated": False}
    assert CandidateResult.from_json(json.dumps(top | {"panel": stored})).panel.ready == 0.5
    with pytest.raises(UserError, match=r"test\.json isn't a result"):
        CandidateResult.from_json(json.dumps(top | {"panel": {}}), "test.json")


class Fixed:
    """A detector that finds the middle of the page, for each of its labels."""

    fixed_input, batch = None, 1

    def __init__(self, *labels, **stored):
        self.info = DetectorInfo(1, labels, size=128, iou=0.5, **stored)

    def __call__(self, tiles):
        count = len(self.info.classes)
        return np.vstack([np.tile([[64], [64], [32], [32]], count), 0.9 * np.eye(count)])[None]


@pytest.fixture
def judged(tmp_path, monkeypatch):
    """Scores such detectors on a page whose middle is labelled 5 px wider all round, as text, sfx and face."""
    regions = tuple(Region(label, (43, 43, 85, 85)) for label in ("text", "sfx", "face"))
    image = str(picture(tmp_path / "1.png", (128, 128)))
    data = validating(
        tmp_path, [page(image=image, size=(128, 128), annotated=("face", "sfx", "text"), regions=regions)]
    )

    def run(*networks, **options):
        by_path = {str(put(tmp_path / f"{n}.pt", "")): network for n, network in enumerate(networks)}
        monkeypatch.setattr(candidates, "load_model", lambda name, *_: by_path[name])
        return evaluate(list(by_path), data, **options)

    return run


def test_conf_alone_pads_as_predict_does(judged):
    network = Fixed("text")
    assert judged(network, conf=0.25)[0].text.operating_point == network.info.point("text")
    assert judged(network, conf=0.5)[0].text.ready == 1


def test_conf_alone_keeps_a_files_own_crops(books, tmp_path):
    regions = tuple(
        Region("text", (20, 20, 30, 30), score=s, crop=box) for s, box in zip((0.9, 0.2), BOXES, strict=True)
    )
    path = saved(tmp_path / "p.jsonl", [replace(own, regions=regions) for own in books.pages])
    assert evaluate(path, books.folder, conf=0.5)[0].text.ready == 0.5


def test_a_second_label_with_too_few_regions_keeps_its_point(judged):
    stored = OperatingPoint(0.45, "uniform", 0.01)
    (result,) = judged(Fixed("text", "sfx", "face", points={"sfx": stored}), tune=True)
    assert result.text.operating_point.cap == 0.2 and not result.text.too_few_to_tune
    assert (result.sfx.operating_point, result.labels["face"].operating_point) == (stored, untuned(spec_of("face")))
    assert "wasn't searched" in notes([result])


def test_candidates_share_the_first_stored_spec_of_an_own_label_and_a_raised_budget(judged):
    lenient = Fixed("face", "text", label_specs=(LabelSpec(name="face", cover=0.5), replace(TEXT, area_budget=4)))
    usual = Fixed("face", "text", label_specs=(spec_of("face"), TEXT))
    for networks, ready in (([lenient, usual], 1), ([usual, lenient], 0)):
        results = judged(*networks, pad="uniform:0", stress=True)
        assert [(r.labels["face"].ready, r.labels["face"].stress["glare"]) for r in results] == [(ready, ready)] * 2
        assert [r.text.area_budget for r in results] == [4, 4]


def test_nothing_is_scored_against_machine_made_labels_on_any_split(tmp_path):
    pages = [page(*BOXES), page(*BOXES, number=1, machine_made=True)]
    Corpus(tmp_path, pages, {"train": ["b"]}, []).save(tmp_path / "c")
    predictions = saved(tmp_path / "p.jsonl", map(with_crops, pages))
    assert evaluate(predictions, tmp_path / "c", split="train")[0].text.regions == 2


def test_the_report_never_replaces_an_input(tmp_path):
    image, other_image = picture(tmp_path / "1.png"), picture(tmp_path / "2.png")
    pages = [page(BOXES[0], image=str(image), size=(200, 300))]
    data = validating(tmp_path, pages)
    predictions = saved(tmp_path / "p.jsonl", [*pages, replace(pages[0], page=1, image=str(other_image))])
    run = shutil.copytree(FIXTURES / "panel", tmp_path / "run")
    (tmp_path / "link.html").symlink_to(data / "corpus.json")
    for path in (data / "pages.jsonl", tmp_path / "link.html", image, other_image, predictions, run / "results.csv"):
        before = path.read_bytes()
        with pytest.raises(UserError, match="write over the input"):
            evaluate([predictions, run] if run in path.parents else predictions, data, report=path, overwrite=True)
        assert path.read_bytes() == before
    with pytest.raises(UserError, match="--overwrite"):
        evaluate(predictions, data, report=put(tmp_path / "r.html", "mine"))


def test_a_users_ocr_gets_the_crop_that_covers_most_and_the_labels_own_box(tmp_path):
    regions = (
        Region("text", (10, 10, 60, 110), words="Wholly, right!"),
        Region("text", (100, 10, 150, 110), words="Wholly right"),
        Region("text", (100, 200, 150, 250), words="Oh 2!"),
    )
    labelled = page(image=str(picture(tmp_path / "1.png")), size=(200, 300), regions=regions)
    found = with_crops(replace(labelled, regions=(Region("text", (0, 0, 30, 30)), Region("text", (10, 10, 60, 105)))))
    texts = {(58, 108): "WHOLLY\nRIGHT", (50, 95): "wholly rigt"}
    (result,) = evaluate(
        saved(tmp_path / "p.jsonl", [found]), validating(tmp_path, [labelled]), ocr=lambda crop: texts[crop.size]
    )
    assert (result.text.ocr.texts, result.text.ocr.read, result.text.ocr.ceiling) == (2, 0.5, 1)
    assert ["(all)", "2", "100.0%", "50.0%"] in [row for table in result_tables([result]) for row in table.rows]


def test_fragments_merge_into_regions(books, tmp_path):
    words = [
        (x0 + dx, y0 + dy, x0 + dx + 20, y0 + dy + 45) for x0, y0, _, _ in BOXES for dx in (0, 30) for dy in (0, 55)
    ]
    path = saved(tmp_path / "ocr.jsonl", [page(*words, book=p.book, number=p.page) for p in books.pages])
    assert [evaluate(path, books.folder, merge_fragments=merge)[0].text.ready for merge in (False, True)] == [0, 1]


@needs_public_data
@pytest.mark.parametrize(("book", "ready"), [("balloon_dream", 0.867), ("Treasure_Comics", 0.593)])
def test_kumiko_scores_as_published(book, ready, tmp_path):
    corpus = prepare([PUBLIC / "books" / f"{name}.jsonl" for name in (book, "rasetugari")], tmp_path / "c", val=[book])
    (result,) = evaluate(PUBLIC / "predictions" / "kumiko" / f"{book}.json", corpus.folder, pad="uniform:0.02")
    assert round(result.panel.ready, 3) == ready


@pytest.mark.system
def test_real_tesseract_words_merge_into_balloons(tmp_path):
    from PIL import Image, ImageDraw, ImageFont

    from benchmarks.bakeoff import tesseract_words

    image, boxes = Image.new("L", (900, 1200), 255), []
    for at in ((80, 90), (480, 420), (150, 880)):
        text = {
            "xy": at,
            "text": "WHERE DID YOU\nFIND THAT OLD\nBOX OF THINGS",
            "font": ImageFont.load_default(28),
            "align": "center",
        }
        ImageDraw.Draw(image).multiline_text(**text, fill=0)
        boxes.append(ImageDraw.Draw(image).multiline_textbbox(**text))
    image.save(tmp_path / "p.png")
    labelled = page(*boxes, image=str(tmp_path / "p.png"), size=image.size)
    corpus = prepare(saved(tmp_path / "l.jsonl", [labelled]), tmp_path / "c", val=["b"])
    words = saved(tmp_path / "words.jsonl", [tesseract_words(labelled, "eng")])
    assert (
        evaluate(words, corpus.folder, merge_fragments=True)[0].text.ready
        == 1
        > evaluate(words, corpus.folder)[0].text.ready
    )


@pytest.mark.system
def test_the_report_in_a_browser(corpus, text_run, tmp_path):
    from playwright.sync_api import sync_playwright

    odd = '<img src=x onerror="document.title=1"> & $本$'
    pages = [replace(p, book=odd) if p.book in corpus.splits["test"] else p for p in corpus.pages]
    data = prepare(saved(tmp_path / "l.jsonl", pages), tmp_path / "c", val=[odd, *corpus.splits["val"]])
    results = evaluate([text_run.path, "classical"], data.folder, report=tmp_path / "r.html")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        tab, fetched = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page(), []
        tab.on("request", lambda request: fetched.append(request.url))
        tab.goto((tmp_path / "r.html").as_uri())
        assert [url for url in fetched if not url.startswith("data:")] == [(tmp_path / "r.html").as_uri()]
        assert tab.title().startswith("Ready") and tab.get_by_role("cell", name=odd).count() >= 1
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
        for name, value in (("verdict", "merge"), ("candidate", "classical"), ("label", "text")):
            tab.select_option(f"select[name={name}]", value)
        assert tab.locator(".failure:visible").count() == results[1].text.verdicts["merge"] > 0
        tab.select_option("select[name=book]", odd)
        assert set(tab.locator("figure:visible").evaluate_all("cards => cards.map(card => card.dataset.book)")) == {odd}
