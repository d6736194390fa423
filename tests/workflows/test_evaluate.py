import json
import shutil

import pytest
import torch
from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.formats.coco import as_coco
from komatrain.errors import UserError
from komatrain.evaluation.tables import result_tables
from komatrain.models.weights import read_weights
from komatrain.pages import Region, write_pages
from komatrain.workflows.convert import convert
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.predict import predict_to_file
from komatrain.workflows.prepare import prepare
from tests.support import PUBLIC, cli, needs_public_data, page, picture, put

BOXES = [(10, 10, 60, 110), (300, 300, 350, 400)]


def saved(path, pages):
    write_pages(path, pages)
    return path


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


def test_a_detector_with_a_ranker_and_under_stress(corpus, tmp_path):
    Corpus(tmp_path, corpus.split("val")[:2], corpus.splits, corpus.sources).save(tmp_path / "c")
    first, again = (evaluate("panel", tmp_path / "c", order="order", stress=True)[0] for _ in range(2))
    assert first.panel.stress == again.panel.stress and {"glare", "turned 90°"} <= first.panel.stress.keys()
    assert first.order.pages == 2 and first.pages_wholly_right in (0, 0.5, 1)
    assert first.pages_wholly_right < 1 or first.panel.ready == 1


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
