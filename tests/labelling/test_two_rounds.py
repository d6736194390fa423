"""Two rounds in one project of a real Label Studio, done as each README.txt says."""

import json
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from komatrain.cli.app import app
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.labels import TEXT
from komatrain.pages import ORDER
from komatrain.workflows.suggest import suggest
from tests.black_boxes import scattered_picture, standing_in
from tests.label_studio import running

pytestmark = pytest.mark.system
BOOKS = ("Tom's book #1", "ドラゴン 100%")
WITH_ORDER = ("JSON", "JSON_MIN")
WITHOUT_ORDER = ("COCO", "COCO_WITH_IMAGES", "YOLO", "YOLO_WITH_IMAGES", "YOLO_OBB", "VOC")


def label(server, project, folder, task, touch):
    """Import a round, and submit each page. `touch` may correct the rows of one."""
    images = re.search(r"add (.*) as a Local files", (folder / "README.txt").read_text())[1]
    server.api("storages/localfiles", {"project": project, "path": images})
    tasks = json.loads((folder / "tasks.json").read_text())
    numbers = server.api(f"projects/{project}/import?return_task_ids=true", tasks)["task_ids"]
    for number, page in zip(numbers, task, strict=True):
        stored = server.api(f"tasks/{number}")
        assert server.fetch(stored["data"]["image"].removeprefix(server.url)) == Path(page.image).read_bytes()
        (prediction,) = stored["predictions"]
        rows = [row | {"origin": "prediction"} for row in prediction["result"]]
        touch(page, rows)
        server.api(f"tasks/{number}/annotations", {"result": rows, "parent_prediction": prediction["id"]})


def exported(server, project, format, folder):
    content = server.fetch(f"/api/projects/{project}/export?exportType={format}")
    path = folder / f"{format}.{'zip' if content.startswith(b'PK') else 'json'}"
    path.write_bytes(content)
    return path


def prepared_as_told(folder, export, out):
    words = shlex.split(re.search(r"^komatrain (prepare .*)", (folder / "README.txt").read_text(), re.MULTILINE)[1])
    result = CliRunner().invoke(app, [{"EXPORT": str(export), "CORPUS": str(out)}.get(word, word) for word in words])
    assert result.exit_code == 0, (export, result.output, result.exception)
    return Corpus.load(out)


def test_two_rounds_come_back_whole_in_every_format(tmp_path, monkeypatch):
    standing_in(monkeypatch, TEXT)
    for book in BOOKS:
        for number in range(4):  # the same names in both, and too long for Label Studio once they are quoted
            scattered_picture(tmp_path / "scans" / book / f"{'ページ' * 10} {number}.png")
    root = tmp_path / "team's files"
    told = {"count": 4, "root": root, "direction": "rtl", "licence": "LicenseRef-Ours:commercial", "style": "our style"}
    corrected = set()

    def correct_one_of_each_book(page, rows):
        if (key := (page.book, Path(page.image).parents[2])) not in {own for own, _ in corrected}:
            corrected.add((key, page.image))
            for row in (row for row in rows if row["id"] == "r0"):
                row["value"]["width"] += 3
                row["origin"] = "prediction-changed"

    first = suggest(tmp_path / "scans", ["text", "order"], root / "round 1", **told)
    settings = re.findall(r"LABEL_STUDIO_.*", (root / "round 1" / "README.txt").read_text())
    (home := tmp_path / "server").mkdir()
    with running(home, dict(shlex.split(line)[0].split("=", 1) for line in settings)) as server:
        interface = (root / "round 1" / "label-config.xml").read_text()
        project = server.api("projects", {"title": "Our style", "label_config": interface})["id"]
        label(server, project, root / "round 1", first, correct_one_of_each_book)
        one = prepared_as_told(root / "round 1", exported(server, project, "JSON", home), tmp_path / "one")
        second = suggest(tmp_path / "scans", ["text", "order"], root / "round 2", skip=one.folder, **told)
        label(server, project, root / "round 2", second, correct_one_of_each_book)
        exports = {format: exported(server, project, format, tmp_path) for format in (*WITH_ORDER, *WITHOUT_ORDER)}

    suggested = {page.image: page for page in (*first, *second)}
    by_people = {image for _, image in corrected}
    assert len(suggested) == 8 and len(by_people) == 4
    for format, export in exports.items():
        corpus = prepared_as_told(root / "round 2", export, tmp_path / f"corpus-{format}")
        assert {page.image for page in corpus.pages} == suggested.keys(), format
        assert {page.image for page in corpus.pages if "text" not in page.machine_labels} == by_people, format
        assert {page.image for page in corpus.split("val")} <= by_people and corpus.split("val"), format
        assert {str(source.licence) for source in corpus.sources} == {"LicenseRef-Ours (commercial use allowed)"}
        for page in corpus.pages:
            given = suggested[page.image]
            assert (page.book, page.direction, page.style) == (given.book, "rtl", "our style"), format
            assert [own.box[1] for own in page.regions] == pytest.approx([own.box[1] for own in given.regions], abs=1)
            if format in WITH_ORDER:
                assert [own.order for own in page.regions] == [own.order for own in given.regions], format
                assert ORDER in page.machine_labels and page.in_reading_order("text")
