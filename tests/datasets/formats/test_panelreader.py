import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from komatrain.errors import UserError
from komatrain.geometry import boxes_of
from komatrain.labels import PANEL
from komatrain.pages import Region, write_pages
from komatrain.workflows.convert import convert
from komatrain.workflows.predict import predict_to_file
from komatrain.workflows.prepare import prepare
from tests.black_boxes import boxes_picture, scattered_picture, standing_in
from tests.support import page, picture, put

WHOLE = [{"x": 0, "y": 0, "w": 1, "h": 1}]
box = st.tuples(*[st.floats(0, 100)] * 2, *[st.floats(2, 99)] * 2).map(lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3]))


def written(root, pages, out="b.json"):
    write_pages(root / "in.jsonl", pages)
    return convert(root / "in.jsonl", "panelreader", root / out)


def test_a_file_has_just_the_plugins_keys_with_crops_in_reading_order(tmp_path):
    images = [str(picture(tmp_path / "b" / f"{n}.png")) for n in range(4)]
    regions = Region("panel", (20, 30, 80, 90), 1, crop=(10, 15, 90, 105)), Region("panel", (100, 0, 200, 150), 0)
    usual = {"label": "panel", "size": (200, 300), "direction": "rtl"}
    pages = [page(image=images[1], regions=regions, **usual), page(image=images[3], number=1, **usual)]
    panels = [{"x": 0.5, "y": 0, "w": 0.5, "h": 0.5}, {"x": 0.05, "y": 0.05, "w": 0.4, "h": 0.3}]
    assert json.loads(written(tmp_path, pages).read_text()) == {
        "reading_direction": "rtl",
        "total_pages": 4,
        "pages": [{"page": 2, "image": "1.png", "panels": panels}, {"page": 4, "image": "3.png", "panels": WHOLE}],
    }
    assert [own.annotated for own in prepare(tmp_path / "b.json", tmp_path / "c").pages] == [("panel",), ()]


def test_an_archive_is_one_book_whose_spreads_and_damaged_pages_count_once(tmp_path, monkeypatch, capsys):
    standing_in(monkeypatch, PANEL)
    boxes_picture(tmp_path / "x" / "ch1" / "1.png", (20, 20, 150, 200), (300, 20, 420, 200), size=(448, 320))
    put(tmp_path / "x" / "ch1" / "2.png", "torn")
    for count, name in enumerate(("ch1/10.png", "ch2/1.png"), 3):
        scattered_picture(tmp_path / "x" / name, count)
    book = Path(shutil.make_archive(tmp_path / "x", "zip", tmp_path / "x")).rename(tmp_path / "Vol. 1 [本].cbz")
    predict_to_file(book, ["text", "order"], tmp_path / "p.jsonl", direction="rtl")
    (file,) = convert(tmp_path / "p.jsonl", "panelreader", tmp_path / "out").glob("*.json")
    pages = json.loads(file.read_text())["pages"]
    assert file.name == "Vol. 1 [本].json" and "sort in two ways" in capsys.readouterr().err
    assert [(own["page"], len(own["panels"])) for own in pages] == [(1, 2), (3, 3), (4, 4)]
    assert pages[0]["panels"][0]["x"] > 0.5 > pages[0]["panels"][1]["x"]


def test_a_pdfs_pages_keep_their_places(tmp_path):
    first, *others = (Image.open(scattered_picture(tmp_path / "x" / f"{n}.png")) for n in range(3))
    first.save(tmp_path / "b.pdf", save_all=True, append_images=others)
    own = page((0, 0, 112, 160), label="panel", size=(224, 320), image=str(tmp_path / "b.pdf"), member=2)
    assert json.loads(written(tmp_path, [own]).read_text())["pages"][0]["page"] == 3
    assert prepare(tmp_path / "b.json", tmp_path / "c").pages[0].member == 2


@settings(max_examples=12)
@given(st.lists(st.lists(box, min_size=1, max_size=4), min_size=1, max_size=3), st.sampled_from(["rtl", "ltr"]))
def test_it_reads_back_from_beside_its_book_as_a_machines_work(panels, direction):
    with tempfile.TemporaryDirectory() as folder:
        root, usual = Path(folder), {"label": "panel", "size": (200, 300), "ordered": True, "direction": direction}
        images = [str(picture(root / "b" / f"{n}.png")) for n in range(len(panels))]
        out = written(root, [page(*own, number=n, image=images[n], **usual) for n, own in enumerate(panels)])
        Path(shutil.make_archive(root / "b", "zip", root / "b")).rename(root / "b.cbz")
        shutil.rmtree(root / "b")
        for number, (boxes, after) in enumerate(zip(panels, prepare(out, root / "c").pages, strict=True)):
            assert (after.name, after.direction, after.machine_made) == (f"b:{number}", direction, True)
            assert np.allclose(boxes_of(after.in_reading_order("panel")), boxes, atol=0.001)


@pytest.mark.parametrize(
    ("pages", "words"),
    [
        ([page((0, 0, 9, 9))], "panels alone"),
        ([page((0, 0, 9, 9), (20, 0, 29, 9), label="panel")], "reading order"),
        ([page((0, 0, 9, 9), label="panel", book=book) for book in "ab"], "Give --out a folder"),
    ],
)
def test_what_it_cant_hold_is_refused(tmp_path, pages, words):
    with pytest.raises(UserError, match=words):
        written(tmp_path, pages)


@pytest.mark.parametrize(("fields", "words"), [({"page": 0}, "from 1"), ({"panels": [WHOLE[0] | {"w": 90}]}, "0 to 1")])
def test_pixels_and_a_page_0_are_refused(tmp_path, fields, words):
    entry = {"page": 1, "image": picture(tmp_path / "b" / "0.png").name, "panels": WHOLE} | fields
    with pytest.raises(UserError, match=words):
        prepare(put(tmp_path / "b.json", {"reading_direction": "ltr", "pages": [entry]}), tmp_path / "c")
