"""The shipped detectors, at their own operating points, on pages that they have never seen."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from komatrain.geometry import area, as_boxes, boxes_of, overlap
from komatrain.models.loading import load_detector
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.generate import generate
from komatrain.workflows.predict import predict
from tests.support import drawn

TEXT = ["text", "text-lite"]
PANEL = ["panel", "panel-lite"]


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return generate(tmp_path_factory.mktemp("unseen") / "corpus", books=17, pages=1, val_books=16, seed=91)


def crops_on(picture, model, tmp_path, **options):
    picture.save(path := tmp_path / "page.png")
    (page,) = predict(path, model, **options)
    return as_boxes(region.crop for region in page.labelled(model.removesuffix("-lite")))


def found_whole(crops, boxes):
    """For each box: some crop holds 95% of it, and under 10% of any other."""
    share = overlap(crops[:, None], boxes) / area(boxes)
    return ((share >= 0.95) & ((share >= 0.1).sum(axis=1, keepdims=True) == 1)).any(axis=0)


def lettered(picture, middle, size, words="Where did you put it?\nWe are late again!"):
    """In Pillow's own font, which no generated page has. Returns the box of the ink."""
    options = {"font": ImageFont.load_default(size), "anchor": "mm", "align": "center", "spacing": size // 4}
    draw = ImageDraw.Draw(picture)
    draw.multiline_text(middle, words, "black", **options)
    return draw.multiline_textbbox(middle, words, **options)


@pytest.mark.parametrize("model", TEXT + PANEL)
def test_they_have_seen_generated_pages_alone(model):
    stages = load_detector(model).info.lineage.stages
    assert {source.format for stage in stages for source in stage.sources} == {"generated"}


@pytest.mark.parametrize("model", TEXT + PANEL)
def test_their_crops_are_whole_and_tight(unseen, model):
    label = model.removesuffix("-lite")
    score = evaluate(model, unseen.folder)[0].labels[label]
    assert score.ready > {"text": 0.8, "panel": 0.65}[label]  # generated layouts are harder than most real ones
    assert score.median_area_ratio < {"text": 1.8, "panel": 1.25}[label]


@pytest.mark.parametrize("model", TEXT)
def test_lettering_of_every_size_on_a_strip_gets_one_box_each(tmp_path, model):
    strip = Image.new("RGB", (1600, 5000), (235, 235, 250))
    sizes = {400: 30, 1200: 70, 2400: 150}
    boxes = [lettered(strip, (800, y), size) for y, size in sizes.items()]
    boxes.append(lettered(strip, (800, 4000), 330, "Look out,\nplease!"))
    crops = crops_on(strip, model, tmp_path)
    assert len(crops) == 4 and found_whole(crops, as_boxes(boxes)).all()
    assert not found_whole(crops_on(strip, model, tmp_path, scale=0.4), as_boxes(boxes))[-1]


@pytest.mark.parametrize("model", TEXT)
@pytest.mark.parametrize("size", [10, 20, 60])
def test_a_balloon_that_was_cut_out_of_its_page_is_found(tmp_path, model, size):
    picture = Image.new("L", (14 * size, 5 * size), 120)
    ImageDraw.Draw(picture).ellipse((2, 2, picture.width - 2, picture.height - 2), "white", "black", 1 + size // 15)
    box = lettered(picture, (7 * size, 2.5 * size), size)
    assert found_whole(crops_on(picture, model, tmp_path), as_boxes([box])).all()


@pytest.mark.parametrize("model", TEXT + PANEL)
def test_nine_pages_in_one_image_give_what_they_give_apart(tmp_path, model):
    sheet = Image.new("RGB", (2100, 3000), "white")
    apart, boxes = 0, []
    for number, (column, row) in enumerate(np.ndindex(3, 3)):
        page, pixels = drawn(100 + number, "manga", kind="tiers")
        own = boxes_of(page.labelled(model.removesuffix("-lite")))
        apart += found_whole(crops_on(Image.fromarray(pixels), model, tmp_path), own).sum()
        sheet.paste(Image.fromarray(pixels), (700 * column, 1000 * row))
        boxes.append(own + (700 * column, 1000 * row) * 2)
    assert found_whole(crops_on(sheet, model, tmp_path), np.vstack(boxes)).sum() >= 0.75 * apart > 10
