import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from lxml import etree
from msgspec.structs import replace
from PIL import Image

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.corpus.duplicates import with_content
from komatrain.errors import UserError
from komatrain.labels import LabelSpec
from komatrain.outputs import RECORD, recorded_in
from komatrain.pages import Region, write_pages
from komatrain.workflows.audit import audit
from komatrain.workflows.prepare import prepare
from komatrain.workflows.suggest import suggest
from tests.black_boxes import boxes_picture, standing_in
from tests.support import cli, drawn, page, put


def correct_one_in_cvat(folder):
    tree = etree.parse(folder / "annotations.xml")
    for box in tree.iter("box"):
        box.set("source", "file")  # as CVAT marks what is uploaded
    image = tree.find("image")
    image.remove(image.find("box"))
    tree.write(folder / "export.xml")
    return folder / "export.xml"


def correct_one_in_label_studio(folder):
    tasks = json.loads((folder / "tasks.json").read_text())
    assert not any("id" in task or "annotations" in task for task in tasks)
    for task, deleted in zip(tasks, (1, 0), strict=False):
        task["annotations"] = [{"result": task["predictions"][0]["result"][deleted:]}]
    return put(folder / "export.json", tasks)


@pytest.mark.parametrize(
    ("to", "correct"), [("cvat", correct_one_in_cvat), ("label-studio", correct_one_in_label_studio)]
)
def test_pages_that_nobody_touched_stay_out_of_validation(corpus, tmp_path, to, correct):
    book = corpus.splits["test"][0]
    task = suggest(corpus.folder / "images" / book, "text", tmp_path / "task", count=3, to=to)
    assert len(task) == 3 and all(page.machine_made and page.regions for page in task)
    prepared = prepare(correct(tmp_path / "task"), tmp_path / "c", images=tmp_path / "task" / "images", val=[book])
    assert [page.image for page in prepared.split("val")] == [task[0].image]
    assert [page.machine_made for page in prepared.pages] == [False, True, True]


def test_labelled_pages_and_second_copies_are_not_suggested(corpus, text_run, tmp_path):
    (pool := tmp_path / "pool").mkdir()
    shutil.copy(corpus.pages[0].image, pool / "labelled.jpg")
    for name, seed in (("a.png", 1), ("a again.png", 1), ("b.png", 2)):
        Image.fromarray(drawn(seed)[1]).save(pool / name)
    picked = {
        Path(page.image).name.partition("_kt")[0] for page in suggest(pool, text_run.path, tmp_path / "task", count=9)
    }
    assert len(picked) == 2 and "b" in picked and "labelled" not in picked


def test_the_audit_finds_a_missing_label_and_a_stray_one(corpus, tmp_path):
    page = max(corpus.pages, key=lambda page: len(page.labelled("text")))
    stray = Region("text", (0, page.height - 14, 200, page.height))
    pages = [page, replace(page, page=99, regions=(stray,))]
    Corpus(tmp_path, pages, {"train": [page.book]}, []).save(tmp_path / "c")
    found = Counter((note.kind, note.page) for note in audit(tmp_path / "c", model="text").findings)
    assert found["label probably missing", pages[1].name] >= 3 > found["label probably missing", page.name]
    assert found["label probably wrong", pages[1].name] == 1


@pytest.fixture
def pool(tmp_path, monkeypatch):
    """Two folders that hold a book of one name, with other pictures under the same file names."""
    monkeypatch.chdir(tmp_path)
    standing_in(monkeypatch, LabelSpec(name="face"))
    boxes_picture(Path("first/b/1.png"), (20, 20, 90, 80), (120, 200, 200, 300))
    boxes_picture(Path("first/b/2.tif"), (130, 30, 200, 150), (10, 170, 60, 210))
    boxes_picture(Path("second/b/1.png"), (60, 100, 180, 130), (30, 250, 80, 290))


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def as_version_0_2_0_wrote_it(folder):
    put(folder / RECORD, "".join(f"{name}\n" for name in recorded_in(folder)))


@pytest.mark.usefixtures("pool")
@pytest.mark.parametrize("old", [False, True])
def test_later_rounds_leave_earlier_images_and_the_users_files(old):
    first = suggest("first", "text", "task", to="cvat")
    if old:
        as_version_0_2_0_wrote_it(Path("task"))
    write_pages(
        "done.jsonl",
        [
            replace(own, regions=(Region("text", (1, 1, 9, 9)),), annotated=("text",), machine_made=False)
            for own in first
        ],
    )
    corpus = prepare("done.jsonl", "corpus")
    put(Path("task/notes.txt"), "mine")
    images = files_in("task/images")
    for _ in range(2):
        (second,) = suggest("second", "text", "task", to="cvat", skip=corpus.folder, overwrite=True)
        assert images.items() < files_in("task/images").items() and len(files_in("task/images")) == 3
    assert Path(second.image).read_bytes() == Path("second/b/1.png").read_bytes()
    assert Path("task/notes.txt").read_text() == "mine"


@pytest.mark.usefixtures("pool")
@pytest.mark.parametrize("old", [False, True])
def test_annotations_that_the_user_saved_over_ours_stay(old):
    suggest("first", "text", "task", to="cvat")
    if old:
        as_version_0_2_0_wrote_it(Path("task"))
        for path in Path("task").iterdir():
            os.utime(path, (1, 1))
    saved = put(Path("task/annotations.xml"), "corrected")
    before = files_in("task")
    with pytest.raises(UserError, match=r"annotations\.xml"):
        suggest("second", "text", "task", to="cvat", overwrite=True)
    assert files_in("task") == before
    suggest("second", "text", "task", overwrite=True)
    assert saved.read_text() == "corrected"


@pytest.mark.usefixtures("pool")
def test_the_task_is_no_input_of_the_next_round_and_never_lies_over_one():
    first = suggest(".", "text", "task")
    assert suggest(".", "text", "task", overwrite=True) == first
    with pytest.raises(UserError, match="would write over the input"):
        suggest(".", "text", "first", overwrite=True)


@pytest.mark.usefixtures("pool")
def test_an_own_label_is_in_the_interface_and_a_tiff_becomes_a_png_that_is_known_again():
    task = suggest("first", "text", "task")
    assert [re.sub("_kt[0-9a-f]+", "", Path(own.image).name) for own in task] == ["1.png", "0001.png"]
    assert '<Label value="face"/>' in Path("task/label-config.xml").read_text()
    labelled = [replace(own, regions=(Region("face", (1, 1, 9, 9)),), machine_made=False) for own in task]
    Corpus(Path("c"), with_content(labelled), {"train": ["b"]}, []).save(Path("c"))
    assert len(suggest(["first", "second"], "text", "next", skip="c")) == 1


@pytest.mark.usefixtures("pool")
@pytest.mark.parametrize(("machine_made", "suggested"), [(("face",), [0, 1]), (("panel",), [1])])
def test_only_peoples_work_on_the_models_label_counts_as_labelled(machine_made, suggested):
    one, other = (str(Path(folder, "b/1.png").resolve()) for folder in ("first", "second"))
    labelled = page(image=one, size=(224, 320), annotated=("face", "panel"), machine_made=machine_made)
    write_pages("in.jsonl", [labelled, page(image=other, size=(224, 320), number=1)])
    assert [own.page for own in suggest("in.jsonl", "text", "task")] == suggested


def test_a_truncated_page_is_named_and_the_task_is_written(corpus, tmp_path):
    book = shutil.copytree(Path(corpus.pages[0].image).parent, tmp_path / "book")
    (book / "001.jpg").write_bytes((book / "001.jpg").read_bytes()[:3000])
    result = cli("suggest", book, "--model", "panel", "-n", 2, "--out", tmp_path / "task")
    assert result.returncode == 2 and "001.jpg is damaged" in result.stderr
    assert len(json.loads((tmp_path / "task/tasks.json").read_text())) == 2
