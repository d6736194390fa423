"""`predict --strip`, `--scale` and `--layout`, with a detector that finds black rectangles exactly."""

import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from komatrain.datasets.slicing import in_pieces, joined
from komatrain.errors import UserError
from komatrain.geometry import as_boxes, boxes_of, iou
from komatrain.inference.journal import Journal, SectionLog
from komatrain.inference.pipeline import Pipeline
from komatrain.labels import LabelSpec
from komatrain.pages import read_pages
from komatrain.workflows.predict import predict, predict_to_file
from tests.black_boxes import boxes_picture, standing_in

FACE = LabelSpec(name="face", policy="uniform", cap=0.1, colour=(10, 200, 30))
WIDTH = 226
MODELS = ["text", "order"]


@pytest.fixture(autouse=True)
def network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return standing_in(monkeypatch, FACE)


def episode(seed=0, length=12_000, zooms=(1,), cuts=None):
    """Slices in `ep`, and the rectangles on their strip."""
    rng, boxes, top = np.random.default_rng(seed), [], 20
    while top < length - 950:
        bottom = top + int(rng.choice([30, 100, 250, 900]))
        boxes.append((int(rng.integers(20, 60)), top, int(rng.integers(120, 200)), bottom))
        top = bottom + int(rng.integers(40, 200))
    strip = Image.open(boxes_picture(Path("whole.png"), *boxes, size=(WIDTH, length)))
    Path("ep").mkdir()
    cuts = cuts or [0, *sorted(rng.choice(np.arange(2, length, 2), length // 300, replace=False).tolist()), length]
    for number, (top, bottom) in enumerate(pairwise(cuts)):
        zoom = zooms[number % len(zooms)]
        part = strip.crop((0, top, WIDTH, bottom))
        part.resize((int(WIDTH * zoom), int(part.height * zoom)), Image.NEAREST).save(f"ep/{number}.png")
    return as_boxes(boxes)


def outputs():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("seed", range(6))
def test_a_region_over_any_cut_is_found_once_whole_and_in_its_place(seed):
    boxes = episode(seed, zooms=(1, 1, 1, 1, 1, 1, 1, 1, 0.5, 1, 1, 1, 1, 1, 1, 1, 1, 2) if seed % 2 else (1,))
    predict_to_file("ep", MODELS, "p.jsonl", strip=True, crops="crops")
    pages = read_pages("p.jsonl")
    assert [Path(page.image).name for page in pages] == [f"{n}.png" for n in range(len(list(Path("ep").iterdir())))]
    assert not Path("p-strips").exists()
    found = boxes_of(joined(pages).in_reading_order("face"))
    assert len(found) == len(boxes) and iou(found, boxes).min() > 0.9
    by_page = [region.in_strip.order for page in pages for region in page.in_reading_order("face")]
    assert by_page == list(range(len(boxes)))
    assert all(sorted(region.order for region in page.regions) == list(range(len(page.regions))) for page in pages)
    for path, (x0, y0, x1, y1) in zip(sorted(Path("crops/ep").iterdir()), boxes, strict=True):
        ink = np.asarray(Image.open(path)) < 128
        shape = ink.any(axis=1).sum() / ink.any(axis=0).sum()
        assert shape == pytest.approx((y1 - y0) / (x1 - x0), rel=0.08) and not ink[[0, -1]].any()


def test_slices_in_an_archive_or_a_pages_file_give_the_same():
    episode(length=3000)
    predict_to_file("ep", MODELS, "folder.jsonl", strip=True)
    predict_to_file("ep", "text", "unordered.jsonl", strip=True)
    expected = [page.regions for page in read_pages("folder.jsonl")]
    assert [page.regions for page in predict(shutil.make_archive("book", "zip", "ep"), MODELS, strip=True)] == expected
    assert [page.regions for page in predict("unordered.jsonl", "order")] == expected


def test_overlays_and_pieces_show_a_region_on_each_of_its_slices():
    Path("ep").mkdir()
    for number, box in enumerate([(50, 200, 150, 300), (50, 0, 150, 300), (50, 0, 150, 40)]):
        boxes_picture(Path(f"ep/{number}.png"), box, size=(WIDTH, 300))
    predict_to_file("ep", "text", "p.jsonl", strip=True, draw="drawn")
    pages = read_pages("p.jsonl")
    assert [len(page.regions) for page in pages] == [0, 1, 0]
    assert np.allclose(pages[1].regions[0].in_strip.box, (50, -100, 150, 340), atol=2)
    assert np.allclose(
        [page.regions[0].box[1::2] for page in in_pieces(pages)], [(200, 300), (0, 300), (0, 40)], atol=2
    )
    for number, row in enumerate((250, 150, 20)):
        assert FACE.colour in map(tuple, np.asarray(Image.open(f"drawn/ep/000{number}.png"))[row])


@pytest.mark.parametrize("kept_bytes", [0, 90])
def test_a_damaged_slice_is_named_and_the_others_keep_their_numbers(kept_bytes):
    episode(length=3000, cuts=range(0, 3001, 500))
    Path("ep/2.png").write_bytes(Path("ep/2.png").read_bytes()[:kept_bytes])
    (error,) = predict_to_file("ep", MODELS, "p.jsonl", strip=True, crops="crops").unreadable
    pages = read_pages("p.jsonl")
    assert "2.png" in str(error) and [page.page for page in pages] == [0, 1, 3, 4, 5]
    places = sorted(region.in_strip.order for page in pages for region in page.regions)
    assert places == list(range(len(places))) != []


@pytest.mark.parametrize(
    ("owner", "method", "calls", "looks"), [(SectionLog, "remember", 2, 1), (Journal, "add", 9, 0)]
)
def test_an_interrupted_strip_continues_without_looking_again(monkeypatch, owner, method, calls, looks):
    episode()
    options = {"strip": True, "crops": "crops", "draw": "drawn"}
    allowed, real = [None] * calls, getattr(owner, method)

    def stopping(*given):
        if not allowed:
            raise KeyboardInterrupt
        allowed.pop()
        real(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, method, stopping)
        predict_to_file("ep", MODELS, "p.jsonl", **options)
    seen, look = [], Pipeline.found_on
    monkeypatch.setattr(Pipeline, "found_on", lambda *given: seen.append(given[1]) or look(*given))
    predict_to_file("ep", MODELS, "p.jsonl", **options)
    assert len(seen) == looks
    continued = outputs()
    predict_to_file("ep", MODELS, "p.jsonl", **options, overwrite=True)
    assert outputs() == continued and not list(Path().glob(".komatrain*"))


def test_an_episode_may_be_longer_than_any_image():
    for number in range(130):
        boxes_picture(Path(f"ep/{number}.png"), *[(4, 40, 20, 60)] * (number == 129), size=(40, 200))
    assert [len(page.regions) for page in predict("ep", "text", strip=True)] == [0] * 129 + [1]
    with pytest.raises(UserError, match="nothing was written"):
        predict_to_file("ep", "text", "p.jsonl", join=True)


def test_the_scale_is_the_networks_pixels_to_one_of_the_image(network, monkeypatch):
    shapes, real = [], type(network).__call__
    monkeypatch.setattr(type(network), "__call__", lambda own, tiles: shapes.append(tiles.shape) or real(own, tiles))
    (page,) = predict(boxes_picture(Path("a/0.png"), (20, 20, 100, 80)), "text", scale=2)
    assert shapes == [(1, 640, 448, 3)] and np.allclose(page.regions[0].box, (20, 20, 100, 80), atol=1)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        *(("text", {"scale": wrong}, "Give a number from") for wrong in (0, -1, float("nan"), float("inf"))),
        ("text", {"scale": 16}, "Give a smaller scale"),
        ("panel", {"scale": 1}, "detectors of lettering"),
        ("text", {"layout": "colums"}, "columns"),
    ],
)
def test_a_wrong_scale_or_layout_is_refused(model, options, message):
    with pytest.raises(UserError, match=message):
        list(predict(boxes_picture(Path("a/0.png")), model, **options))


def test_a_pages_own_layout_wins():
    predict_to_file(boxes_picture(Path("a/0.png")), "text", "p.jsonl", layout="columns")
    assert [page.layout for page in predict("p.jsonl", "text", layout="rows")] == ["columns"]
