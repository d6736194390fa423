import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from lxml import etree
from msgspec.structs import replace
from PIL import Image

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.pages import Region
from komatrain.workflows.audit import audit
from komatrain.workflows.prepare import prepare
from komatrain.workflows.suggest import suggest
from tests.support import drawn, put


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
    for task, origin in zip(tasks, ("prediction-changed", "prediction"), strict=False):
        task["annotations"] = [{"result": [result | {"origin": origin} for result in task["predictions"][0]["result"]]}]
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
    picked = {Path(page.image).name for page in suggest(pool, text_run.path, tmp_path / "task", count=9)}
    assert len(picked) == 2 and "b.png" in picked and "labelled.jpg" not in picked


def test_the_audit_finds_a_missing_label_and_a_stray_one(corpus, tmp_path):
    page = max(corpus.pages, key=lambda page: len(page.labelled("text")))
    stray = Region("text", (0, page.height - 14, 200, page.height))
    pages = [page, replace(page, page=99, regions=(stray,))]
    Corpus(tmp_path, pages, {"train": [page.book]}, []).save(tmp_path / "c")
    found = Counter((note.kind, note.page) for note in audit(tmp_path / "c", model="text").findings)
    assert found["label probably missing", pages[1].name] >= 3 > found["label probably missing", page.name]
    assert found["label probably wrong", pages[1].name] == 1
