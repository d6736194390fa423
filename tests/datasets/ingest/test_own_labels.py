import json

import pytest
from PIL import Image

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.ingest.class_names import as_labels, meanings
from komatrain.datasets.ingest.predictions import read_predictions
from komatrain.errors import UserError
from komatrain.pages import Region, write_pages
from komatrain.workflows.prepare import prepare, summary
from tests.support import coco, page, picture, put

CLASSES = ["text", "Speech Bubble", "Faces", "head"]


@pytest.fixture
def source(tmp_path):
    picture(tmp_path / "b" / "1.png")
    return put(tmp_path / "b" / "coco.json", coco(["1.png"], boxes=[(10, 10, 50, 80)] * 4, classes=CLASSES))


def labels_of(corpus):
    return [region.label for region in corpus.pages[0].regions]


def test_own_classes_are_kept_beside_ours_and_through_another_prepare(source, tmp_path):
    corpus = prepare(source, tmp_path / "c", labels=["face", "balloon"], map={"head": "face"})
    assert labels_of(corpus) == ["text", "balloon", "face", "face"]
    assert corpus.pages[0].annotated == ("balloon", "face", "text") and corpus.sources[0].text_boxes == "lettering"
    assert summary(corpus)[0] == "train: 1 book, 1 page, 1 text, 1 balloon, 2 face"
    manifest = json.loads((tmp_path / "c" / "corpus.json").read_text())
    assert [spec["name"] for spec in manifest["labels"]] == ["text", "balloon", "face"]
    manifest["labels"][2]["cover"] = 0.8
    put(tmp_path / "c" / "corpus.json", manifest)
    for number, again in enumerate((tmp_path / "c", tmp_path / "c" / "pages.jsonl")):
        copy = Corpus.load(prepare(again, tmp_path / f"d{number}").folder)
        assert labels_of(copy) == labels_of(corpus) and copy.spec("face").cover == 0.8


def test_a_source_in_a_yaml_file_has_its_own_labels(source, tmp_path):
    listing = put(tmp_path / "s.yaml", "sources:\n- {path: b, labels: [face], map: {head: ignore}}")
    corpus = prepare(listing, tmp_path / "c")
    assert labels_of(corpus) == ["text", "face"]
    assert "class ignored: 2 (Speech Bubble 1, head 1)" in summary(corpus)
    assert {note.image for note in corpus.notes} == {"1.png"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "--label NAME"),
        ({"labels": ["face", "head", "fase"]}, "--label fase.*Did you mean Faces"),
        ({"labels": ["face"], "map": {"head": "pannel"}}, "Did you mean panel"),
        ({"labels": ["my face"]}, "can't be called"),
        ({"labels": "face"}, "Give a list"),
    ],
)
def test_a_slip_in_a_label_is_refused(source, tmp_path, options, words):
    with pytest.raises(UserError, match=words):
        prepare(source, tmp_path / "c", **options)


def test_an_own_label_wins_over_an_alias_and_names_match_in_any_unicode_form():
    meaning = meanings(["Captions", "dialogue", "カ\u3099オ"], {"ガオ": "SFX"}, ["caption"])
    assert list(as_labels(meaning).values()) == ["caption", "text", "sfx"]


def test_a_mapped_label_of_a_pages_file_is_complete_under_its_new_name(tmp_path):
    write_pages(tmp_path / "p.jsonl", [page((1, 1, 9, 9), label="frame"), page(label="frame", number=1)])
    assert prepare(tmp_path / "p.jsonl", tmp_path / "c").labels == ("frame",)
    pages = prepare(tmp_path / "p.jsonl", tmp_path / "d", map={"frame": "panel"}).pages
    assert [own.annotated for own in pages] == [("panel",), ("panel",)]


def test_roboflows_unused_first_category_is_no_text_class(source, tmp_path):
    dataset = coco(["1.png"], classes=["text-bubbles", "bubble"])
    dataset["categories"][0]["supercategory"] = "none"
    dataset["annotations"][0]["category_id"] = 1
    assert labels_of(prepare(put(source, dataset), tmp_path / "c")) == ["text"]


def test_predictions_may_have_the_corpuss_own_labels(source, tmp_path):
    corpus = prepare(source, tmp_path / "c", labels=["face"], map={"head": "face"})
    results = put(tmp_path / "r.json", [{"image_id": 0, "category_id": 2, "bbox": [1, 1, 9, 9], "score": 0.5}])
    assert read_predictions(results, corpus, {})[0][0].regions == (Region("face", (1, 1, 10, 10), score=0.5),)
    write_pages(tmp_path / "p.jsonl", [page((1, 1, 9, 9), label="visage")])
    assert read_predictions(tmp_path / "p.jsonl", corpus, {"visage": "face"})[0][0].labels == {"face"}


@pytest.mark.parametrize(
    ("stored", "orientation", "polygon"),
    [((400, 600), 1, ((20, 40), (400, 40), (20, 160))), ((200, 300), 6, ((280, 10), (280, 200), (220, 10)))],
)
def test_a_polygon_and_words_follow_their_box(tmp_path, stored, orientation, polygon):
    exif = Image.Exif()
    exif[274] = orientation
    image = picture(tmp_path / "1.jpg", stored, exif=exif)
    region = Region("text", (10, 20, 250, 80), polygon=((10, 20), (250, 20), (10, 80)), words="やあ")
    write_pages(tmp_path / "p.jsonl", [page(size=(200, 300), image=str(image), regions=(region,))])
    corpus = prepare(tmp_path / "p.jsonl", tmp_path / "c")
    (kept,) = Corpus.load(corpus.folder).pages[0].regions
    xs, ys = zip(*polygon, strict=True)
    assert (kept.polygon, kept.box, kept.words) == (polygon, (min(xs), min(ys), max(xs), max(ys)), "やあ")
    assert "polygons, kept beside their upright boxes: 1 (text 1)" in summary(corpus)
