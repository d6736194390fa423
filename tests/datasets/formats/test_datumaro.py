"""What `convert` writes, read by Datumaro, which CVAT's own importers are built on."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from komatrain.pages import Region, write_pages
from komatrain.workflows.convert import convert
from komatrain.workflows.prepare import prepare
from tests.support import ROOT, page, picture

pytestmark = pytest.mark.system
PYTHON = os.environ.get("KOMATRAIN_DATUMARO_PYTHON", ROOT / ".venv-datumaro" / "bin" / "python")
LOAD = """
import json, sys
import datumaro

dataset = datumaro.Dataset.import_from(sys.argv[1], sys.argv[2])
labels = dataset.categories()[datumaro.AnnotationType.label]
if sys.argv[3:]:
    dataset.export(sys.argv[3], sys.argv[2])
items = {
    item.id: {
        "subset": item.subset,
        "size": item.media.data.shape[:2],
        "shapes": [
            [labels[one.label].name, one.type.name, list(map(float, getattr(one, "points", []))), one.attributes]
            for one in item.annotations
        ],
    }
    for item in dataset
}
print(json.dumps(items))
"""
TRIANGLE = ((20, 20), (80, 30), (40, 90))
REGIONS = (Region("text", (20, 20, 80, 90), 0, polygon=TRIANGLE, words="ドン"), Region("face", (100, 150, 180, 250)))


def loaded(path, format, *export_to):
    result = subprocess.run([PYTHON, "-c", LOAD, path, format, *export_to], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def source(tmp_path):
    """Two books with the same file names. In `a`, a model made the text. `b:1` isn't labelled for faces."""

    def one(book, number, **fields):
        image = str(picture(tmp_path / "images" / book / f"{number}.png"))
        usual = {"regions": REGIONS, "annotated": ("text", "face"), "direction": "rtl"}
        return page(book=book, number=number, size=(200, 300), image=image, **usual | fields)

    pages = [one("a", 0, machine_made=("text",)), one("b", 0), one("b", 1, regions=REGIONS[:1], annotated=("text",))]
    write_pages(tmp_path / "in.jsonl", [*pages, one("c", 0)])
    return tmp_path / "in.jsonl"


def test_cvat_keeps_everything_through_an_import_and_an_export(source, tmp_path):
    items = loaded(convert(source, "cvat", tmp_path / "annotations.xml"), "cvat", tmp_path / "again")
    assert [shape[:3] for shape in items["b/0"]["shapes"]] == [
        ["text", "polygon", [20, 20, 80, 30, 40, 90]],
        ["face", "bbox", [100, 150, 180, 250]],
    ]
    options = {"images": tmp_path / "images", "labels": ["face"], "direction": "rtl"}
    pages = prepare(tmp_path / "again", tmp_path / "c", **options).pages
    assert [own.machine_labels for own in pages] == [{"text"}, set(), set(), set()]
    assert ["face" in own.annotated for own in pages] == [True, True, False, True]
    assert pages[0].regions == REGIONS


def test_coco_shows_only_complete_pages(source, tmp_path):
    shutil.copytree(tmp_path / "images", tmp_path / "coco" / "images" / "train")
    convert(source, "coco", tmp_path / "coco" / "annotations" / "instances_train.json")
    items = loaded(tmp_path / "coco", "coco_instances")
    assert items.keys() == {"a/0", "b/0", "c/0"}
    face, box, outline = sorted(items["b/0"]["shapes"], key=lambda shape: shape[:2])
    assert (outline[2], outline[3]["words"]) == ([20, 20, 80, 30, 40, 90], "ドン")
    assert (box[:3], face[:3]) == (["text", "bbox", [20, 20, 80, 90]], ["face", "bbox", [100, 150, 180, 250]])


def test_yolo_has_its_splits_and_boxes(source, tmp_path):
    items = loaded(convert(source, "yolo", tmp_path / "yolo"), "yolo")
    assert items.keys() == {"a_0000", "b_0000", "c_0000"}
    assert items["a_0000"]["subset"] == "train" and {item["subset"] for item in items.values()} == {"train", "val"}
    for item in items.values():
        assert item["size"] == [300, 200] and [shape[0] for shape in item["shapes"]] == ["text", "face"]
        assert np.allclose([shape[2] for shape in item["shapes"]], [region.box for region in REGIONS], atol=0.01)
