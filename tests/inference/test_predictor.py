import io
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

from komatrain import Predictor
from komatrain.errors import UserError
from komatrain.inference import pipeline
from komatrain.labels import PANEL
from komatrain.pages import read_pages, write_pages
from komatrain.workflows.predict import predict, predict_to_file
from tests.black_boxes import boxes_picture, scattered_picture, standing_in
from tests.support import drawn, python

LITE = ["text-lite", "panel-lite", "order"]


@pytest.fixture
def boxes(monkeypatch):
    standing_in(monkeypatch, PANEL)
    return Predictor(["text", "order"], direction="rtl")


def encoded(image, kind="PNG", **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def test_importing_komatrain_imports_nothing_else():
    code = "import sys, komatrain; print('Predictor' in dir(komatrain), {'numpy', 'PIL', 'torch'} & set(sys.modules))"
    assert python(code).split() == ["True", "set()"]


def test_real_models_give_predicts_pages_from_any_thread_and_are_loaded_once(tmp_path, monkeypatch):
    files = [tmp_path / name for name in ("0.png", "1.png", "2.jpg")]
    for seed, file in enumerate(files):
        Image.fromarray(drawn(seed, height=900, kind="tiers")[1]).save(file)
    expected = list(predict(tmp_path, LITE, direction="rtl"))
    predictor = Predictor(LITE, direction="rtl")
    monkeypatch.delattr(pipeline, "load_model")
    assert predictor(files) == expected and all(page.labelled("text") for page in expected)
    unread = list(map(Image.open, files[:2]))
    with ThreadPoolExecutor(6) as pool:
        found = pool.map(predictor, [*(file.read_bytes() for file in files), *unread, *unread])
        assert [page.regions for (page,) in found] == [page.regions for page in (*expected, *expected[:2] * 2)]


def test_every_form_of_a_picture_gives_the_same_regions_and_crops(boxes, tmp_path):
    path = scattered_picture(tmp_path / "a" / "0.png")
    grey = Image.open(path)
    rgb = np.asarray(grey.convert("RGB"))
    clear = np.dstack([0 * rgb, 255 - rgb[..., 0]])
    (exif := Image.Exif())[0x0112] = 6
    turned = encoded(grey.transpose(Image.Transpose.ROTATE_90), exif=exif)
    data = path.read_bytes()
    forms = [str(path), data, bytearray(data), memoryview(data), io.BytesIO(data), turned, grey, grey.convert("P")]
    forms += [Image.open(io.BytesIO(turned)), Image.fromarray(clear), encoded(grey, "TIFF")]
    forms += [rgb, rgb[..., ::-1], rgb[..., 0], rgb[..., :1], clear, np.asfortranarray(rgb), rgb[None]]
    (expected,) = boxes(path)
    assert len(expected.regions) == 4
    for number, form in enumerate(forms):
        (page,) = boxes(form)
        assert (page.regions, page.size, page.crops()) == (expected.regions, expected.size, expected.crops()), number


def test_many_keep_their_order_and_repeats_and_a_spread_is_two_pages(boxes, tmp_path):
    first, second = (scattered_picture(tmp_path / "a" / f"{n}.png", n + 1) for n in range(2))
    spread = boxes_picture(tmp_path / "s.png", (20, 20, 150, 200), (300, 20, 420, 200), size=(448, 320))
    pages = boxes(iter([second, first, spread.read_bytes(), Image.open(first), second]))
    assert [page.name for page in pages] == ["a:0", "a:1", "images:0", "images:1", "images:2", "a:2"]
    assert [len(page.regions) for page in pages] == [2, 1, 1, 1, 1, 2]
    assert pages[2].window == (224, 0, 448, 320) and pages[2].drawn().size == (224, 320)
    assert boxes(spread, direction="ltr")[0].window == (0, 0, 224, 320)
    namesake = scattered_picture(tmp_path / "other" / "a" / "0.png")
    assert [page.name for page in boxes([first, namesake], strip=True)] == ["a:0", "a (2):0"]
    assert boxes([]) == [] and len(boxes(shutil.make_archive(tmp_path / "b", "zip", tmp_path / "a"))) == 2


def test_crops_and_the_drawing_are_those_that_predict_writes_across_a_cut_too(boxes, tmp_path):
    slices = [
        boxes_picture(tmp_path / "a" / "0.png", (120, 20, 200, 90), (20, 20, 100, 120), (30, 250, 190, 320)),
        boxes_picture(tmp_path / "a" / "1.png", (30, 0, 190, 60)),
    ]
    for strip in (False, True):
        out = tmp_path / str(strip)
        options = {"direction": "rtl", "strip": strip, "crops": out / "c", "draw": out / "d"}
        predict_to_file(slices, ["text", "order"], out / "p.jsonl", **options)
        pages = boxes([path.read_bytes() for path in slices], strip=strip)
        for folder, ours in (("c", [c for page in pages for c in page.crops()]), ("d", [p.drawn() for p in pages])):
            theirs = [Image.open(file).convert("RGB") for file in sorted((out / folder).rglob("*.png"))]
            assert len(ours) == len(theirs) > 1 and all(map(np.array_equal, ours, theirs))
    assert pages[0].crops("panel")[2].height > 125
    with pytest.raises(UserError, match="Did you mean panel"):
        pages[0].crops("panels")


def test_a_page_shows_itself_and_is_otherwise_a_plain_page(boxes, tmp_path):
    path = scattered_picture(tmp_path / "a" / "0.png")
    pixels = np.array(Image.open(path))
    pages = boxes([path, pixels])
    pixels[:] = 255
    for page in pickle.loads(pickle.dumps(pages)):
        shown = Image.open(io.BytesIO(page._repr_png_()))
        assert PANEL.colour in {colour for _, colour in shown.getcolors(1 << 24)}
        assert page.crops() == pages[0].crops()
    write_pages(tmp_path / "p.jsonl", pages)
    plain = read_pages(tmp_path / "p.jsonl")
    assert plain == pages and set(plain) == set(pages) and not plain[0] != pages[0]  # noqa: SIM202
    assert msgspec.json.encode(plain) == msgspec.json.encode(pages) and plain[1].image is None
    assert len(replace(pages[0], regions=pages[0].regions[:1]).crops()) == 1
    assert replace(pages[1], page=5)._repr_png_() is None


def closed_image():
    with Image.open(io.BytesIO(encoded(Image.new("L", (9, 9))))) as image:
        return image


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b"", "is empty"),
        (b"<html>", "isn't an image"),
        (encoded(Image.effect_noise((99, 99), 50))[:500], "damaged"),
        (Image.open(io.BytesIO(encoded(Image.effect_noise((99, 99), 50))[:500])), "damaged"),
        (closed_image(), "closed"),
        (b"PK\x03\x04", "give its path"),
        (encoded(Image.new("L", (9, 9)), "TIFF", save_all=True, append_images=[Image.new("L", (9, 9))]), "its path"),
        (np.zeros((9, 9, 3), np.float32), "float32"),
        (np.zeros((3, 90, 90), np.uint8), r"\[3, 90, 90\]"),
        (np.zeros((0, 9, 3), np.uint8), "no pixels"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "limit"),
        (Image.new("RGB", (0, 0)), "no pixels"),
        (None, "NoneType"),
        (io.StringIO("a"), "StringIO"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_picture_is_named_and_need_cost_only_itself(boxes, bad, words):
    good, problems = np.full((40, 30), 255, np.uint8), []
    with pytest.raises(UserError, match=f"Image 1.*{words}"):
        boxes([good, bad])
    assert [page.page for page in boxes([good, bad, good], unreadable=problems.append)] == [0, 2] and len(problems) == 1


@settings(max_examples=25)
@given(height=st.integers(1, 400), width=st.integers(1, 400), channels=st.sampled_from([(), (1,), (3,), (4,)]))
def test_an_array_of_any_size_gives_pages_that_cover_it(boxes, height, width, channels):
    pixels = np.full((height, width, *channels), 255, np.uint8)
    pixels[height // 4 : height // 2, width // 8 : width // 3] = (0, 0, 0, 255) if channels == (4,) else 0
    pages = boxes(pixels)
    assert sum(page.size[0] for page in pages) == width and all(page.size[1] == height for page in pages)
    assert all(len(page.crops()) == len(page.regions) and page._repr_png_() for page in pages)
