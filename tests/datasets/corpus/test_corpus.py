import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.corpus.fingerprints import fingerprint_of
from komatrain.datasets.corpus.splits import as_entries, splits_of
from komatrain.errors import UserError
from komatrain.pages import read_pages, write_pages
from komatrain.workflows.generate import generate
from komatrain.workflows.prepare import prepare
from tests.support import ROOT, coco, page, picture, put

NAMES = [f"{book}/{n}.png" for book in "ab" for n in range(2)]


@pytest.fixture
def project(tmp_path):
    for name in NAMES:
        picture(tmp_path / "project" / "scans" / name)
    prepare(put(tmp_path / "project" / "scans" / "coco.json", coco(NAMES)), tmp_path / "project" / "corpus", val=["b"])
    return tmp_path / "project"


@pytest.fixture
def v1(tmp_path):
    return shutil.copytree(ROOT / "tests" / "fixtures" / "v1" / "corpus", tmp_path / "v1")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def set_fields(folder, **fields):
    put(folder / "corpus.json", json.loads((folder / "corpus.json").read_text()) | fields)


def images_under(pages, folder):
    return all(Path(own.image).is_relative_to(folder) and Path(own.image).is_file() for own in pages)


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_project_that_is_moved_or_copied_uses_its_own_images(project, tmp_path, carry):
    before = Corpus.load(project / "corpus")
    write_pages(project / "out" / "found.jsonl", before.pages)
    there = tmp_path / "far" / "away"
    there.parent.mkdir()
    carry(project, there)
    after = Corpus.load(there / "corpus")
    assert images_under(after.pages, there) and after.fingerprint == before.fingerprint
    assert after.sources[0].location == str(there / "scans" / "coco.json")
    assert images_under(read_pages(there / "out" / "found.jsonl"), there)
    assert images_under(prepare(there / "corpus", tmp_path / "again").pages, there)


def test_a_corpus_that_moves_alone_keeps_its_images_even_beside_namesakes(project, tmp_path):
    for name in NAMES:
        picture(tmp_path / "other" / "scans" / name, size=(400, 600))
    shutil.move(project / "corpus", tmp_path / "other" / "corpus")
    assert images_under(Corpus.load(tmp_path / "other" / "corpus").pages, project)


@pytest.mark.parametrize(
    ("old", "new"), [("60.0", "61.0"), ('["text"]', "[]"), ('"regions"', '"machine_made":true,"regions"')]
)
def test_edited_pages_are_noticed_and_both_mends_work(project, old, new):
    folder = project / "corpus"
    edit(folder / "pages.jsonl", old, new)
    edited = (folder / "pages.jsonl").read_text()
    with pytest.raises(UserError, match="no longer matches"):
        Corpus.load(folder)
    kept = Corpus.load(prepare(folder, project / "new").folder)
    assert kept.splits["val"] == ["b"] and kept.pages[0].regions == read_pages(folder / "pages.jsonl")[0].regions
    prepare(project / "scans", folder, overwrite=True)
    assert Corpus.load(folder).splits["val"] == ["b"]
    assert (folder / "pages.jsonl.changed-1").read_text() == edited


def test_splits_may_be_edited_by_hand_and_preparing_again_keeps_the_edit(project):
    swapped = {"train": ["b"], "val": ["a"], "test": []}
    set_fields(project / "corpus", splits=swapped)
    assert {own.book for own in Corpus.load(project / "corpus").split("val")} == {"a"}
    assert prepare(project / "scans", project / "corpus", overwrite=True).splits == swapped


def test_version_1_tells_edited_splits_from_edited_pages(v1):
    set_fields(v1, splits={"train": ["western-1-1"], "val": ["manga-1-0:0-0"]})
    assert [own.name for own in Corpus.load(v1).split("val")] == ["manga-1-0:0"]
    edit(v1 / "pages.jsonl", "119.57", "100")
    with pytest.raises(UserError, match="no longer matches"):
        Corpus.load(v1)


def test_version_1_took_its_fingerprint_of_whole_numbers_and_unclipped_boxes(tmp_path, capsys):
    pages = [page((1, 2, 30, 40), (-5, 0, 900.5, 50), (7, 7, 7, 9), number=n) for n in range(2)]
    write_pages(tmp_path / "pages.jsonl", pages)
    manifest = {"format_version": 1, "splits": {"train": ["b:0-0"], "val": ["b:1-1"]}}
    put(tmp_path / "corpus.json", manifest | {"fingerprint": fingerprint_of(pages, ["train", "val"])})
    assert len(Corpus.load(tmp_path).pages) == 2 and capsys.readouterr().err == ""
    set_fields(tmp_path, splits={"train": ["b:1-1"], "val": ["b:0-0"]})
    assert Corpus.load(tmp_path).split("val")[0].page == 0 and "its splits or its pages" in capsys.readouterr().err


def test_a_version_1_corpus_can_be_prepared_again(v1, tmp_path):
    scans = shutil.copytree(v1, tmp_path / "source")
    assert prepare(scans / "pages.jsonl", v1, overwrite=True, seed=5).splits["val"] == ["western-1-1"]
    assert json.loads((v1 / "corpus.json").read_text())["format_version"] == 2


coordinate = st.integers(-50, 900) | st.floats(-50, 900)


@given(st.lists(st.tuples(coordinate, coordinate, coordinate, coordinate), max_size=5))
def test_the_stored_fingerprint_is_that_of_what_is_read_back(tmp_path, boxes):
    Corpus(tmp_path, [page(*boxes)], {"train": ["b"]}, []).save(tmp_path)
    assert Corpus.load(tmp_path).fingerprint == json.loads((tmp_path / "corpus.json").read_text())["fingerprint"]


@given(
    st.dictionaries(st.tuples(st.text("a:\n", max_size=2), st.integers(-3, 3)), st.sampled_from(["train", "val", None]))
)
def test_entries_give_back_every_pages_split(placed):
    pages = [page(book=book, number=number) for book, number in placed]
    assert splits_of(pages, as_entries(pages, list(placed.values()))) == list(placed.values())


@pytest.mark.parametrize(
    "files",
    [
        {"pages.jsonl": "mine"},
        {"corpus.json": '{"mine": 1}'},
        {"corpus.json": '{"format_version": 1, "splits": {}}', "pages.jsonl": "mine"},
    ],
)
@pytest.mark.parametrize("command", ["prepare", "generate"])
def test_a_users_own_files_are_never_replaced(project, files, command):
    out = project / "mine"
    for name, content in files.items():
        put(out / name, content)
    make = {
        "prepare": lambda: prepare(project / "scans", out, overwrite=True),
        "generate": lambda: generate(out, books=1, pages=1, height=200, overwrite=True),
    }
    with pytest.raises(UserError, match=r"(?i)move (it|that) away"):
        make[command]()
    assert {path.name: path.read_text() for path in out.iterdir()} == files


def test_the_output_is_never_an_input(project):
    (project / "link").symlink_to(project / "corpus")
    for source, out in (("corpus", "link"), ("corpus/pages.jsonl", "corpus"), ("scans/coco.json", "scans/a")):
        with pytest.raises(UserError, match="would write over the input"):
            prepare(project / source, project / out, overwrite=True)


def test_a_kill_between_the_two_files_is_noticed_and_the_same_command_mends_it(project, monkeypatch):
    source = put(project / "scans" / "coco.json", coco(NAMES, boxes=[(5, 5, 50, 50)]))
    moves = iter([shutil.move])
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "move", lambda *paths: next(moves)(*paths))
        with pytest.raises(StopIteration):
            prepare(source, project / "corpus", overwrite=True)
    with pytest.raises(UserError, match="no longer matches"):
        Corpus.load(project / "corpus")
    prepare(source, project / "corpus", overwrite=True)
    assert [own.regions[0].box for own in Corpus.load(project / "corpus").split("val")] == [(5, 5, 55, 55)] * 2


def test_generating_again_removes_only_its_own_old_images(tmp_path):
    old = generate(tmp_path / "g", books=2, pages=1, height=200)
    theirs = put(tmp_path / "g" / "images" / "notes.txt", "mine")
    new = generate(tmp_path / "g", books=1, pages=1, height=200, overwrite=True)
    assert theirs.exists() and [Path(own.image).exists() for own in old.pages] == [True, False]
    assert Corpus.load(tmp_path / "g").pages == new.pages
