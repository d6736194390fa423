import json
import re
import shlex
from pathlib import Path
from urllib.parse import quote, unquote

import pytest
from lxml import etree
from PIL import Image

from komatrain.datasets.slicing import joined
from komatrain.errors import UserError
from komatrain.labels import PANEL, TEXT, LabelSpec
from komatrain.pages import ORDER, write_pages
from komatrain.workflows.prepare import prepare
from komatrain.workflows.suggest import suggest
from tests.black_boxes import boxes_picture, scattered_picture, standing_in
from tests.support import page, picture

GRID = ((10, 10, 100, 150), (120, 10, 210, 150), (10, 165, 100, 310), (120, 165, 210, 310))


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    standing_in(monkeypatch, PANEL)
    for book in ("a b", "本#2"):
        scattered_picture(Path("scans", book, "001.png"))


def links(folder):
    return [task["data"]["image"] for task in json.loads(Path(folder, "tasks.json").read_text())]


def command(folder):
    return shlex.split(re.search(r"^komatrain prepare .*", Path(folder, "README.txt").read_text(), re.MULTILINE)[0])


@pytest.mark.parametrize(
    ("options", "start"),
    [
        ({}, "/data/local-files/?d=images/a%20b/"),
        ({"root": "served"}, "/data/local-files/?d=round%201/images/a%20b/"),
        ({"url_prefix": "https://example.com/one"}, "https://example.com/one/images/a%20b/"),
        ({"url_prefix": "/ls/data/local-files/?d=", "root": "."}, "/ls/data/local-files/?d=served/round%201/images/"),
        ({"url_prefix": "s3://bucket/", "root": "served"}, "s3://bucket/round 1/images/a b/"),
    ],
)
def test_images_are_linked_where_the_server_has_them_and_are_found_again(options, start):
    task = suggest("scans", "text", "served/round 1", **options)
    assert links("served/round 1")[0].startswith(start)
    assert [unquote(link).rpartition("/")[2] for link in links("served/round 1")] == [Path(p.image).name for p in task]
    Path("served").rename("moved")
    corpus = prepare("moved/round 1/tasks.json", "corpus", images="moved")
    assert [own.name for own in corpus.pages] == [own.name for own in task]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"root": "elsewhere"}, "isn't inside --root"),
        ({"url_prefix": "example.com/pages"}, "is no URL"),
        ({"root": ".", "to": "cvat"}, "are for Label Studio"),
        ({"licence": "ours"}, "SPDX"),
        ({"direction": "up"}, "rtl or ltr"),
        ({"layout": "grid"}, "rows or columns"),
    ],
)
def test_a_wrong_option_is_refused_and_nothing_is_written(options, message):
    with pytest.raises(UserError, match=message):
        suggest("scans", "text", "task", **options)
    assert not Path("task").exists()


def test_no_two_books_or_rounds_share_a_name_even_as_label_studio_cuts_it():
    for book in ("long", "longer"):
        scattered_picture(Path("scans", book, f"{'頁' * 70}.png"))
    names = [Path(own.image).stem for folder in ("one", "two") for own in suggest("scans", "text", folder)]
    assert len({quote(name)[:251].casefold() for name in names}) == 8


def test_the_readme_gives_the_whole_command_as_a_shell_takes_it(monkeypatch):
    standing_in(monkeypatch, LabelSpec(name="face"))
    told = {"licence": "MIT OR CC0-1.0", "direction": "rtl", "layout": "columns", "style": "Tom's $tyle"}
    suggest("scans", "text", "a (team's) root/1", root="a (team's) root", **told)
    options = [word for name, value in told.items() for word in (f"--{name}", value)]
    images = str(Path("a (team's) root").resolve())
    assert command("a (team's) root/1")[2:] == [
        "EXPORT",
        "--images",
        images,
        *options,
        "--label",
        "face",
        "--out",
        "CORPUS",
    ]


def test_what_suggest_wasnt_told_is_a_blank_that_the_readme_explains():
    suggest("scans", "text", "task")
    for blank in ("LICENCE", "DIRECTION", "STYLE"):
        assert command("task")[command("task").index(f"--{blank.lower()}") + 1] == blank
        assert f"\n{blank} is " in Path("task/README.txt").read_text()


@pytest.mark.parametrize(("direction", "order"), [("ltr", [0, 1, 2, 3]), ("rtl", [1, 0, 3, 2])])
def test_an_order_model_numbers_the_boxes_for_either_tool(direction, order):
    boxes_picture(Path("grid/1.png"), *GRID[:2], (10, 165, 60, 310), (80, 165, 210, 310))
    suggest("grid", ["text", "order"], "studio", direction=direction)
    (task,) = json.loads(Path("studio/tasks.json").read_text())
    assert [row["value"]["number"] for row in task["predictions"][0]["result"] if row["type"] == "number"] == order
    suggest("grid", ["text", "order"], "cvat", direction=direction, to="cvat")
    assert etree.parse("cvat/annotations.xml").xpath("//box/attribute[@name='order']/text()") == list(map(str, order))


def test_an_order_model_needs_a_direction_and_boxes():
    with pytest.raises(UserError, match="Add --direction"):
        suggest("scans", ["text", "order"], "task")
    with pytest.raises(UserError, match="needs boxes"):
        suggest("scans", "order", "task", direction="rtl")


def test_an_order_model_alone_numbers_peoples_boxes_and_leaves_them_theirs():
    half = {"label": "panel", "size": (448, 320), "image": str(picture(Path("spread.png").resolve(), (448, 320)))}
    shifted = [(x0 + 224, y0, x1 + 224, y1) for x0, y0, x1, y1 in GRID]
    pages = [page(*shifted, window=(224, 0, 448, 320), **half), page(*GRID, number=1, ordered=True, **half)]
    write_pages("labelled.jsonl", pages)
    suggest("labelled.jsonl", "order", "task", direction="rtl", layout="columns")
    (back,) = prepare("task/tasks.json", "corpus").pages
    assert back.machine_labels == {ORDER} and back.annotated == ("panel",) and back.layout == "columns"
    assert [region.box for region in back.regions] == [pytest.approx(box) for box in GRID]
    assert back.in_reading_order("panel")


def sliced_episode(count):
    """A box crosses each cut, and each slice has another of its own."""
    crossing = [(20 + 9 * n, 320 * n - 30, 100 + 12 * n, 320 * n + 20) for n in range(1, count)]
    own = [(150 - 18 * n, 320 * n + 60 + 25 * n, 200 - 15 * n, 320 * n + 100 + 25 * n) for n in range(count)]
    strip = Image.open(boxes_picture(Path("whole.png"), *crossing, *own, size=(224, 320 * count)))
    Path("episode").mkdir()
    for number in range(count):
        strip.crop((0, 320 * number, 224, 320 * number + 320)).save(f"episode/{number}.png")
    return sorted([*crossing, *own], key=lambda box: box[1])


def test_slices_go_out_with_their_pieces_and_come_back_as_a_strip(monkeypatch):
    standing_in(monkeypatch, TEXT)
    boxes = sliced_episode(3)
    task = suggest("episode", ["text", "order"], "task", strip=True)
    assert [len(own.regions) for own in task] == [2, 3, 2] and "--strip" in command("task")
    strip = joined(prepare("task/tasks.json", "corpus").pages)
    assert [region.box for region in strip.in_reading_order("text")] == [pytest.approx(box, abs=2) for box in boxes]


@pytest.mark.parametrize("suggested_as_strip", [True, False])
def test_slices_that_werent_neighbours_dont_come_back_as_neighbours(suggested_as_strip):
    sliced_episode(7)
    task = suggest("episode", "text", "task", count=3, strip=suggested_as_strip)
    pages = prepare("task/tasks.json", "corpus", strip=not suggested_as_strip).pages
    assert [own.page for own in pages] == [own.page for own in task] != [0, 1, 2]
    assert all(own.is_slice for own in pages)


def test_a_damaged_slice_is_named_once_and_the_rest_are_suggested():
    sliced_episode(3)
    Path("episode/1.png").write_bytes(Path("episode/1.png").read_bytes()[:-80])
    errors = []
    assert [own.page for own in suggest("episode", "text", "task", strip=True, unreadable=errors.append)] == [0, 2]
    assert len(errors) == 1 and "1.png" in str(errors[0])
