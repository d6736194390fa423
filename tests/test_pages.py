import json

import pytest

from komatrain.errors import UserError
from komatrain.files import OutputFolder, write_csv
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


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "t.csv", [{"book": "=1+1", "gain": -0.5}])
    assert (tmp_path / "t.csv").read_text() == "book,gain\n'=1+1,-0.5\n"


def test_overwriting_a_folder_removes_only_what_was_written_there(tmp_path):
    put(OutputFolder(tmp_path / "o", False).file("a/old.png"), "ours")
    theirs = put(tmp_path / "o" / "a" / "notes.txt", "theirs")
    folder = OutputFolder(tmp_path / "o", True)
    put(folder.file("new.png"), "ours")
    assert theirs.exists() and not (tmp_path / "o" / "a" / "old.png").exists()
    assert len({folder.name_for(book) for book in ("../a", "..?a", "A/b", "a:b")}) == 4
    assert "/" not in folder.name_for("../a")
