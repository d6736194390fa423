import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from komatrain.datasets.io.images import as_rgb, load_page
from komatrain.datasets.spreads import has_gutter
from komatrain.errors import UserError
from komatrain.geometry import as_boxes, boxes_of, iou
from komatrain.inference.detection import detect_pixels
from komatrain.inference.views import fitted_input
from komatrain.pages import read_pages, write_pages
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.predict import predict, predict_to_file
from komatrain.workflows.prepare import prepare
from tests.black_boxes import BlackBoxes
from tests.support import cli, drawn, page, put

ALL = ["text", "panel", "order"]


def assert_found_once_and_whole(size, boxes):
    pixels = np.full(size[::-1], 255, dtype=np.uint8)
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = 0
    found = detect_pixels(BlackBoxes(), [(page(size=size), pixels)])[0]["panel"].boxes
    assert len(found) == len(boxes) and iou(as_boxes(boxes)[:, None], found).max(axis=1).min() > 0.93
    return pixels


@pytest.mark.parametrize("seed", range(8))
def test_a_region_over_any_seam_of_a_strip_comes_out_once_and_whole(seed):
    rng, boxes, top = np.random.default_rng(seed), [], 10
    while top < 7000:
        bottom = top + int(rng.choice([30, 100, 250, 900]))
        boxes.append((int(rng.integers(0, 60)), top, int(rng.integers(120, 224)), bottom))
        top = bottom + int(rng.integers(6, 200))
    assert_found_once_and_whole((224, 8400), boxes)
    assert_found_once_and_whole((8400, 224), [(y0, x0, y1, x1) for x0, y0, x1, y1 in boxes])


def test_a_region_over_a_spreads_gutter_comes_out_once_and_whole():
    bleeding = [(20, top, 223, top + 20) for top in range(130, 290, 30)]
    pixels = assert_found_once_and_whole(
        (448, 320), [(20, 10, 430, 80), (210, 90, 240, 120), *bleeding, (250, 130, 430, 310)]
    )
    assert has_gutter(pixels)


def test_a_panel_model_is_never_shown_more_than_its_boxes_can_span():
    assert max(fitted_input(BlackBoxes.info, np.zeros((1024, 724), np.uint8), None)[0].shape) < 960


def save(pixels, path):
    path.parent.mkdir(exist_ok=True, parents=True)
    Image.fromarray(pixels).save(path)
    return path


def test_folders_archives_and_pdfs_give_the_same_regions_and_their_crops(corpus, tmp_path):
    pictures = [Image.open(own.image) for own in corpus.split("val")[:2]]
    for name, image in zip(("2.png", "10.png"), pictures, strict=True):
        save(np.asarray(image), tmp_path / "loose [1]" / name)
    put(tmp_path / "loose [1]" / "ComicInfo.xml", "<ComicInfo><Manga>YesAndRightToLeft</Manga></ComicInfo>")
    put(tmp_path / "loose [1]" / "._2.png", "litter")
    shutil.move(shutil.make_archive(tmp_path / "z", "zip", tmp_path / "loose [1]"), tmp_path / "packed.cbz")
    pictures[0].save(tmp_path / "printed.pdf", save_all=True, append_images=pictures[1:], resolution=150, quality=95)
    predict_to_file(
        [tmp_path / "loose [1]", tmp_path / "packed.cbz"],
        ALL,
        tmp_path / "p.jsonl",
        crops=tmp_path / "crops",
        draw=tmp_path / "drawn",
    )
    pages = read_pages(tmp_path / "p.jsonl")
    assert [(p.name, p.member, p.direction) for p in pages] == [
        ("loose [1]:0", None, "rtl"),
        ("loose [1]:1", None, "rtl"),
        ("packed:0", "2.png", "rtl"),
        ("packed:1", "10.png", "rtl"),
    ]
    assert pages[0].regions == pages[2].regions and 0 < pages[0].order_confidence <= 1
    x0, y0, x1, y1 = pages[0].in_reading_order("panel")[1].crop
    expected = load_page(pages[0])[int(y0) : int(np.ceil(y1)), int(x0) : int(np.ceil(x1))]
    assert np.array_equal(Image.open(tmp_path / "crops" / "loose [1]" / "0000-panel-001.png"), expected)
    assert (
        len(list(tmp_path.glob("crops/*/*"))) == sum(len(p.regions) for p in pages)
        and len(list(tmp_path.glob("drawn/*/*"))) == 4
    )
    with pytest.raises(UserError, match="--direction"):
        list(predict(tmp_path / "printed.pdf", ALL))
    printed = list(predict(tmp_path / "printed.pdf", "panel"))
    assert [(p.member, p.size) for p in printed] == [(n, image.size) for n, image in enumerate(pictures)]
    assert np.median(iou(boxes_of(printed[0].regions)[:, None], boxes_of(pages[0].labelled("panel"))).max(axis=1)) > 0.9


def test_a_pages_file_keeps_its_pages_and_other_labels(corpus, tmp_path):
    given = replace(corpus.pages[1], book="kept", page=41)
    write_pages(tmp_path / "in.jsonl", [given])
    (result,) = predict(tmp_path / "in.jsonl", "text")
    assert (result.name, result.image, result.labelled("panel")) == ("kept:41", given.image, given.labelled("panel"))
    assert result.labelled("text") and all(region.score and region.crop for region in result.labelled("text"))


def test_a_spread_is_split_a_wide_page_is_not_and_a_blank_one_has_no_regions(tmp_path):
    left, right = (
        as_rgb(np.asarray(Image.fromarray(drawn(seed, kind="columns")[1]).resize((700, 1000)))) for seed in (1, 2)
    )
    save(np.hstack([left, right]), tmp_path / "b" / "1.png")
    save(np.rot90(drawn(5, "western", kind="tiers")[1]), tmp_path / "b" / "2.png")
    save(np.random.default_rng(0).integers(240, 250, (1000, 700), dtype=np.uint8), tmp_path / "b" / "3.png")
    pages = list(predict(tmp_path / "b", ALL, direction="rtl"))
    assert [(p.page, p.window) for p in pages] == [
        (0, (700, 0, 1400, 1000)),
        (1, (0, 0, 700, 1000)),
        (2, None),
        (3, None),
    ]
    assert all(region.crop[0] >= 700 for region in pages[0].regions) and len(pages[0].labelled("panel")) >= 6
    assert pages[3].regions == () and "text" in pages[3].annotated


def test_slices_are_joined_into_the_strip_that_they_were(tmp_path):
    pixels = as_rgb(drawn(3, "webtoon", length=6)[1])
    for number, part in enumerate(np.array_split(pixels, 11)):
        save(part, tmp_path / "chapter" / f"{number}.png")
    predict_to_file(tmp_path / "chapter", ["panel", "order"], tmp_path / "p.jsonl", join=True)
    (joined,), (whole,) = (
        read_pages(tmp_path / "p.jsonl"),
        predict(save(pixels, tmp_path / "w.png"), ["panel", "order"], direction="ltr"),
    )
    assert joined.regions == whole.regions != () and np.array_equal(as_rgb(load_page(joined)), pixels)


def test_a_scan_three_times_the_size_gives_the_same_crops(corpus, tmp_path):
    pages = [
        replace(p, image=str(save(load_page(p, 3), tmp_path / "big" / f"{p.page}.jpg"))) for p in corpus.split("val")
    ]
    write_pages(tmp_path / "big.jsonl", pages)
    enlarged = prepare(tmp_path / "big.jsonl", tmp_path / "c", val=[pages[0].book])
    usual, large = (evaluate("text", data.folder)[0].text for data in (corpus, enlarged))
    assert usual.ready > 0.7 and abs(usual.verdicts["ready"] - large.verdicts["ready"]) <= 2


def test_an_unreadable_page_is_named_the_rest_are_done_and_the_status_says_so(corpus, tmp_path):
    book = shutil.copytree(corpus.folder / "images" / corpus.pages[0].book, tmp_path / "book")
    (book / "001.jpg").write_bytes((book / "001.jpg").read_bytes()[:3000])
    put(book / "torn.cbz", "no archive")
    result = cli("predict", book, "--model", "panel", "--out", tmp_path / "p.jsonl")
    assert (
        result.returncode == 2
        and "001.jpg" in result.stderr
        and "torn.cbz" in result.stderr
        and "Traceback" not in result.stderr
    )
    assert [own.page for own in read_pages(tmp_path / "p.jsonl")] == [0, 2, 3, 4]
    with pytest.raises(UserError, match="--overwrite"):
        predict_to_file(book, "panel", tmp_path / "p.jsonl")
