import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from komatrain.errors import UserError
from komatrain.outputs import RECORD, OutputFolder, Outputs, digest_of, recorded_in
from tests.support import put


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != RECORD)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def write(root, files, lasting=(), overwrite=True):
    with Outputs([], overwrite).folder(root) as folder:
        for name, text in files.items():
            folder.write(name, text, lasting=name in lasting)


@pytest.fixture
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path / "library/scans/1.png", "scan")
    Path("linked").symlink_to("library/scans")
    Path("link.png").symlink_to("linked/1.png")
    os.link("library/scans/1.png", "hard.png")


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("given_as", ["library/scans/1.png", "linked/1.png", "link.png", "linked/../scans/1.png"])
@pytest.mark.parametrize(
    ("kind", "output"),
    [
        *(("file", name) for name in ("library/scans/1.png", "link.png", "hard.png", "new/../linked/1.png")),
        *(("folder", name) for name in ("library/scans", "linked", "library", ".", "new/../library", "linked/..")),
    ],
)
def test_an_output_over_an_input_is_refused_however_either_is_reached(given_as, kind, output):
    with pytest.raises(UserError, match="would write over the input"):
        getattr(Outputs([given_as], overwrite=True), kind)(output)
    later = Outputs([], overwrite=True)
    getattr(later, kind)(output)
    with pytest.raises(UserError, match="would write over the input"):
        later.protect([given_as])


@pytest.mark.usefixtures("scans")
def test_an_output_beside_the_inputs_or_inside_their_folder_is_allowed():
    outputs = Outputs(["library", "library/scans/1.png", None], overwrite=False)
    assert outputs.file("library/scans/pages.jsonl") == Path("library/scans/pages.jsonl")
    assert outputs.folder("library/crops").root == Path("library/crops")


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize(
    ("kind", "output", "message"),
    [
        ("file", "hard.png", "--overwrite"),
        ("file", "new/../hard.png", "--overwrite"),
        ("folder", "library", "--overwrite"),
        ("file", "library", "is a folder"),
        ("folder", "hard.png", "is a file"),
        ("file", "hard.png/pages.jsonl", "is no folder"),
    ],
)
def test_what_is_in_the_way_is_named(kind, output, message):
    with pytest.raises(UserError, match=message):
        getattr(Outputs([], overwrite=False), kind)(output)


@pytest.mark.parametrize(("kind", "second"), [("file", "a"), ("folder", "a"), ("folder", "a/b"), ("file", "a/b")])
def test_two_outputs_cannot_share_a_path(tmp_path, kind, second):
    outputs = Outputs([], overwrite=True)
    outputs.file(tmp_path / "a")
    with pytest.raises(UserError, match="Two outputs"):
        getattr(outputs, kind)(tmp_path / second)


def test_overwriting_removes_only_what_was_recorded_and_is_unchanged(tmp_path):
    write(tmp_path, {"old/1": "ours", "edited": "ours", "again": "ours", "built on": "ours"}, lasting=["built on"])
    put(tmp_path / "edited", "theirs")
    put(tmp_path / "notes", "theirs")
    for _ in range(2):
        write(tmp_path, {"again": "new"})
    assert contents(tmp_path) == {"edited": "theirs", "notes": "theirs", "again": "new", "built on": "ours"}
    assert not (tmp_path / "old").exists()
    assert recorded_in(tmp_path).keys() == {"again", "built on"}


@pytest.mark.parametrize("name", ["edited", "notes", "built on", "notes/1"])
def test_a_users_file_is_never_replaced_and_the_old_result_stays_whole(tmp_path, name):
    write(tmp_path, {"a": "old", "edited": "ours", "built on": "ours"}, lasting=["built on"])
    put(tmp_path / "edited", "theirs")
    put(tmp_path / "notes", "theirs")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=name):
        write(tmp_path, {"a": "new", name: "new"})
    assert contents(tmp_path) == before


def test_a_users_file_that_happens_to_match_stays_theirs(tmp_path):
    put(tmp_path / "classes.txt", "text")
    write(tmp_path, {"classes.txt": "text"})
    write(tmp_path, {"other": "new"})
    assert contents(tmp_path) == {"classes.txt": "text", "other": "new"}


def test_a_file_that_appears_while_the_job_runs_is_not_replaced(tmp_path):
    with pytest.raises(UserError, match="late"), OutputFolder(tmp_path) as folder:
        folder.write("late", "ours")
        put(tmp_path / "late", "theirs")
    assert contents(tmp_path) == {"late": "theirs"}


def test_a_failed_job_leaves_no_new_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), OutputFolder(tmp_path / "out") as folder:
        folder.write("a/b", "new")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_record_cannot_reach_outside_its_folder(tmp_path):
    put(tmp_path / "scans/1.png", "scan")
    put(tmp_path / "out" / RECORD, f"../scans/1.png\nlinked/1.png\n{tmp_path}/scans/1.png\n")
    (tmp_path / "out/linked").symlink_to(tmp_path / "scans")
    write(tmp_path / "out", {"a": "new"})
    assert (tmp_path / "scans/1.png").read_text() == "scan"


def test_claimed_and_adopted_files_are_ours_whatever_they_hold(tmp_path):
    put(tmp_path / "theirs", "theirs")
    put(tmp_path / "vouched for", "old")
    folder = OutputFolder(tmp_path)
    folder.adopt(["vouched for"])
    folder.claim(["results"])
    put(tmp_path / "results", "a row")
    with pytest.raises(UserError, match="theirs"):
        folder.claim(["theirs"])
    OutputFolder(tmp_path).remove(["results", "vouched for", "theirs"])
    assert contents(tmp_path) == {"theirs": "theirs"}


@pytest.mark.parametrize("moves", range(3))
@pytest.mark.parametrize("taken_up", [False, True])
def test_a_job_stopped_while_its_files_move_in_can_be_given_again(tmp_path, monkeypatch, moves, taken_up):
    write(tmp_path, {"a": "old", "stale": "old"})
    new = {"a": "new", "b": "new", "c": "new"}
    allowed, move = iter(range(moves)), shutil.move
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(shutil, "move", lambda *paths: (next(allowed), move(*paths)))
        write(tmp_path, new)
    if taken_up:
        folder = Outputs([], overwrite=False).folder(tmp_path)
        folder.keep_staged(earlier=True)
        with folder:
            assert folder.take_up(dict.fromkeys(new, digest_of(b"new")))
    else:
        write(tmp_path, new, overwrite=False)
    assert contents(tmp_path) == new


def test_a_torn_staged_file_is_not_taken_up(tmp_path):
    folder = OutputFolder(tmp_path)
    folder.write("a", "wh")
    assert not OutputFolder(tmp_path).take_up({"a": digest_of(b"whole")})


@given(st.lists(st.text("aA. /\\:\nがか\u3099", max_size=4), unique=True))
def test_every_book_gets_a_plain_name_of_its_own(books):
    folder = OutputFolder(Path("nowhere"))
    names = [folder.name_for(book) for book in books]
    assert len({name.casefold() for name in names}) == len(books)
    assert all(name and name[0] != "." and not set(name) & set("/\\:\n") for name in names)
