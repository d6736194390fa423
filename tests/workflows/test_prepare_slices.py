"""`prepare --strip`: labels that were drawn slice by slice."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.io.images import load_page
from komatrain.geometry import as_boxes, boxes_of
from komatrain.labels import TEXT
from komatrain.pages import clipped, write_pages
from komatrain.workflows.convert import convert
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.predict import predict_to_file
from komatrain.workflows.prepare import prepare
from komatrain.workflows.relink import relink
from tests.black_boxes import boxes_picture, standing_in
from tests.support import page, picture

WIDTH = 226


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labelled_slices(book, seed, length=7000):
    """The slices' pages, the whole boxes, and the strip's pixels."""
    rng, boxes, top = np.random.default_rng(seed), [], 20
    while top < length - 700:
        boxes.append((int(rng.integers(20, 60)), top, int(rng.integers(120, 200)), top + int(rng.integers(30, 600))))
        top = boxes[-1][3] + int(rng.integers(60, 400))
    strip = Image.open(boxes_picture(Path("whole.png"), *boxes, size=(WIDTH, length)))
    Path(book).mkdir()
    pages = []
    for number, (top, bottom) in enumerate(pairwise(range(0, length + 1, 250))):
        zoom = 2 if number == 3 else 1
        size = WIDTH * zoom, 250 * zoom
        strip.crop((0, top, WIDTH, bottom)).resize(size, Image.NEAREST).save(path := Path(book, f"{number}.png"))
        own = ((as_boxes(boxes) - (0, top, 0, top)) * zoom).tolist()
        whole = page(*own, book=book, number=number, size=size, image=str(path.resolve()), direction="ltr")
        pieces = clipped(whole).regions
        pages.append(replace(whole, regions=tuple(replace(piece, order=n) for n, piece in enumerate(pieces))))
    return pages, as_boxes(boxes), np.asarray(strip)


def whole_boxes(sections):
    return boxes_of(region for section in sections for region in section.in_reading_order("text") or section.regions)


@pytest.mark.parametrize("seed", range(3))
def test_slices_become_their_strip_with_whole_boxes(seed):
    pages, boxes, pixels = labelled_slices("a", seed)
    write_pages("in.jsonl", pages)
    plain = prepare("in.jsonl", "plain", train=["a"])
    prepare("in.jsonl", "corpus", train=["a"], strip=True)
    corpus = Corpus.load("corpus")
    sections = corpus.split("train")
    assert [own.image for own in corpus.pages] == [own.image for own in pages] and not list(
        Path("corpus").glob("*.png")
    )
    assert 1 < len(sections) < 4 and corpus.fingerprint != plain.fingerprint
    assert np.allclose(whole_boxes(sections), boxes, atol=1)
    assert np.array_equal(np.concatenate([load_page(section) for section in sections]), pixels)
    assert prepare("corpus", "again").fingerprint == corpus.fingerprint


def test_a_strip_is_scored_whole_from_a_model_or_its_predictions(monkeypatch):
    standing_in(monkeypatch, TEXT)
    (first, _, _), (second, boxes, _) = labelled_slices("a", 0, 1500), labelled_slices("b", 1)
    write_pages("in.jsonl", first + second)
    prepare("in.jsonl", "corpus", val=["b"], strip=True)
    predict_to_file("b", "text", "whole.jsonl", strip=True, pad="contact:0.1")
    predict_to_file("b", "text", "parted.jsonl", pad="contact:0.1")
    whole, parted = (result.labels["text"] for result in evaluate(["whole.jsonl", "parted.jsonl"], "corpus"))
    assert whole.regions == len(boxes) and parted.ready < 0.6 < whole.ready == 1


def test_a_strip_survives_another_format_and_a_move():
    pages, boxes, _ = labelled_slices("a", 0, 2000)
    write_pages("in.jsonl", pages)
    prepare("in.jsonl", "corpus", train=["a"], strip=True)
    convert("corpus", "coco", "coco.json")
    back = prepare("coco.json", "back", images=".", train=["a"], strip=True, empty="negative", direction="ltr")
    assert np.allclose(whole_boxes(back.split("train")), boxes, atol=1)
    Path("a").rename("moved")
    relink("corpus", "moved")
    assert load_page(Corpus.load("corpus").split("train")[0]).shape == (2000, WIDTH)


def test_a_box_over_the_edge_of_a_split_has_its_part_on_each_side():
    pages = [page((10, 50, 90, 100), size=(100, 100)), page((10, 0, 90, 30), size=(100, 100), number=1)]
    write_pages("in.jsonl", pages)
    corpus = prepare("in.jsonl", "corpus", val=["b:1-1"], strip=True, no_images=True)
    assert [section.regions[0].box for section in corpus.split("train", "val")] == [
        (10, 50, 90, 100),
        (10, 100, 90, 130),
    ]


def test_panels_that_each_fill_a_slice_stay_apart(capsys):
    images = [str(picture(Path(f"b/{number}.png"), seed=number).resolve()) for number in range(4)]
    pages = [page((0, 0, 200, 300), label="panel", size=(200, 300), number=n, image=i) for n, i in enumerate(images)]
    write_pages("in.jsonl", pages)
    (section,) = prepare("in.jsonl", "corpus", train=["b"], strip=True).split("train")
    assert len(section.regions) == 4 and "doesn't look like the slices" in capsys.readouterr().err
