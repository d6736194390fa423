import json

import pytest

from komatrain.errors import UserError
from komatrain.pages import read_pages, write_pages
from tests.support import page, put

LINE = {
    "book": "本\u2028",
    "page": 0,
    "image": "i/1.jpg",
    "width": 100,
    "height": 200,
    "regions": [{"label": "text", "box": [-5, 10, 50, 300]}],
}


def test_a_line_is_clipped_resolved_and_annotated_with_its_own_labels(tmp_path):
    (read,) = read_pages(put(tmp_path / "p.jsonl", "\ufeff" + json.dumps(LINE, ensure_ascii=False) + "\r\n\r\n"))
    assert (read.book, read.regions[0].box, read.annotated) == ("本\u2028", (0, 10, 50, 200), ("text",))
    assert read.image == str(tmp_path / "i" / "1.jpg")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"width": 0}, "width"),
        ({"direction": "up"}, "direction"),
        ({"window": [0, 0, 500, 200]}, "window"),
        ({}, "twice"),
    ],
)
def test_a_bad_line_is_named(tmp_path, change, words):
    with pytest.raises(UserError, match=f"line 2.*{words}"):
        read_pages(put(tmp_path / "p.jsonl", f"{json.dumps(LINE)}\n{json.dumps(LINE | change)}"))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def pages():
        yield page((1, 1, 5, 5))
        raise RuntimeError

    path = put(tmp_path / "p.jsonl", "old")
    with pytest.raises(RuntimeError):
        write_pages(path, pages())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("old", "new", "meant"),
    [
        ('"regions"', '"region"', "regions"),
        ('"regions"', '"boxes"', "regions"),
        ('"image"', '"Image"', "image"),
        ('"label"', '"ordre": 0, "label"', "order"),
        ('"width"', '"machine-made": true, "width"', "machine_made"),
    ],
)
def test_a_mistyped_key_is_named(tmp_path, old, new, meant):
    with pytest.raises(UserError, match=f"line 1.*Write `{meant}`"):
        read_pages(put(tmp_path / "p.jsonl", json.dumps(LINE).replace(old, new)))


def test_keys_of_the_users_own_are_passed_over(tmp_path):
    own = LINE | {
        "pages": 20,
        "annotator": "A",
        "image_id": 3,
        "regions": [LINE["regions"][0] | {"id": 1, "text": "a"}],
    }
    assert read_pages(put(tmp_path / "p.jsonl", own)) == read_pages(put(tmp_path / "q.jsonl", LINE))


def test_an_image_name_that_is_not_unicode_is_named(tmp_path):
    with pytest.raises(UserError, match=r"caf.*Rename it"):
        write_pages(tmp_path / "p.jsonl", [page(image="/scans/caf\udce9.png")])
