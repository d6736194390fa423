import json
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from komatrain.datasets.formats import label_studio
from komatrain.datasets.formats.masks import brush_mask_box
from komatrain.pages import Region
from komatrain.workflows.prepare import prepare
from tests.support import page, put

SIZE = {"original_width": 200, "original_height": 300}


def rectangle(label="text", x=10, **fields):
    return {"value": {"x": x, "y": 10, "width": 20, "height": 10, "rectanglelabels": [label]}, **SIZE, **fields}


def task(number, results, **annotation):
    return {"data": {"image": f"b/{number}.png", "book": "b", "width": 200, "height": 300}} | {
        "annotations": [{"result": results, **annotation}]
    }


def prepared(tmp_path, tasks, **options):
    return prepare(put(tmp_path / "e.json", tasks), tmp_path / "c", no_images=True, overwrite=True, **options)


def brush_rle(alpha):
    """8-bit values, with run lengths of 3, 4, 8 or 16 bits. Short runs are spelled out."""
    values = np.repeat(alpha.ravel(), 4)
    values[::4] = values[::4] // 2  # only the alpha counts, whatever the colour
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for value, run in groupby(values.tolist()):
        left = len(list(run))
        while length := min(left, 1 << 16):
            bits += (
                f"000{length - 1:03b}" + f"{value:08b}" * length if length < 4 else f"111{length - 1:016b}{value:08b}"
            )
            left -= length
    return [int(bits[n : n + 8].ljust(8, "0"), 2) for n in range(0, len(bits), 8)]


@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 6)), min_size=1), st.sampled_from([1, 255]))
def test_a_brush_masks_box_is_that_of_its_pixels(painted, opacity):
    alpha = np.zeros((7, 5), np.uint8)
    xs, ys = zip(*painted, strict=True)
    alpha[ys, xs] = opacity
    assert brush_mask_box(brush_rle(alpha), 5, 7) == (min(xs), min(ys), max(xs) + 1, max(ys) + 1)


def test_a_brush_mask_is_a_region_or_else_its_class_is_unknown(tmp_path):
    alpha = np.zeros((300, 200), np.uint8)
    alpha[40:90, 10:30] = 255
    rle = brush_rle(alpha)
    painted = [{"rle": rle}, {"rle": rle[:-9]}, {"imageDataURL": "data:"}]
    tasks = [
        task(n, [{"value": {"brushlabels": ["text"], **value}, **SIZE}, rectangle("panel")])
        for n, value in enumerate(painted)
    ]
    pages = prepared(tmp_path, tasks).pages
    assert pages[0].regions[0].box == (10, 40, 30, 90)
    assert ["text" in own.annotated for own in pages] == [True, False, False]


def test_json_min(tmp_path):
    text, panel = (rectangle(label)["value"] | SIZE for label in ("text", "panel"))
    second = rectangle(x=50)["value"] | SIZE
    order = [
        {key: box[key] for key in text if key != "rectanglelabels"} | {"number": n}
        for n, box in enumerate((second, text))
    ]
    common = {"annotator": 1, "annotation_id": 5, "book": "b", "width": 200, "height": 300}
    records = [
        {"id": 1, "image": "1.png", "label": [text, second, panel], "order": order, "updated_at": "2026", **common},
        {"id": 1, "image": "1.png", "label": [text], "updated_at": "2025", **common},
        {"id": 2, "image": "2.png", **common},
        {"id": 3, "image": "3.png", **common, "annotation_id": None, "annotator": ""},
    ]
    pages = prepared(tmp_path, records, direction="ltr").pages
    assert [(r.label, r.box, r.order) for r in pages[0].regions] == [
        ("text", (20, 30, 60, 60), 1),
        ("text", (100, 30, 140, 60), 0),
        ("panel", (20, 30, 60, 60), None),
    ]
    assert [len(own.annotated) for own in pages] == [2, 2, 0]


def test_a_page_whose_suggestions_all_vanished_is_unknown_unless_empty_pages_are_negatives(tmp_path):
    suggested = {"result": [rectangle()]}
    tasks = [task(0, [rectangle()]), task(1, [], prediction=suggested), task(2, []), task(3, []), task(4, [])]
    tasks[2]["predictions"], tasks[3]["predictions"], tasks[4]["predictions"] = [suggested], [17], [{"result": []}]
    assert [bool(own.annotated) for own in prepared(tmp_path, tasks).pages] == [True, False, False, False, True]
    assert all(own.annotated for own in prepared(tmp_path, tasks, empty="negative").pages)


@pytest.mark.parametrize(
    ("results", "by_model"),
    [
        ([rectangle(origin="prediction"), rectangle(x=50, origin="prediction")], {"text"}),
        ([rectangle(score=0.5), rectangle(x=50, score=0.5)], {"text"}),
        ([rectangle(origin="prediction", score=0.5), rectangle(x=50, origin="prediction-changed", score=0.5)], set()),
        ([rectangle(origin="prediction", score=0.5)], set()),
    ],
)
def test_another_models_boxes_are_machine_made_until_one_is_changed_or_deleted(tmp_path, results, by_model):
    suggested = {"result": [rectangle(), rectangle(x=50)]}
    tasks = [task(0, [*results, rectangle("panel", origin="manual")], prediction=suggested)]
    assert prepared(tmp_path, tasks).pages[0].machine_labels == by_model


def test_our_marks_outlive_json_min_and_lapse_with_the_work(tmp_path):
    regions = (Region("panel", (0, 0, 90.125, 90)), Region("text", (10.005, 10, 50, 50)))
    pages = [page(number=n, regions=regions, annotated=("panel", "text"), machine_made=("text",)) for n in range(2)]
    pages += [page((1, 1, 9, 9), number=2, label="sfx")]
    records = [
        {**one["data"], "id": n, "annotator": 1, "annotation_id": 1}
        | {
            "label": [
                row["value"] | {"original_width": 800, "original_height": 1200}
                for row in one["predictions"][0]["result"]
            ]
        }
        for n, one in enumerate(json.loads(label_studio.document(pages, "")))
    ]
    records[1]["label"][1]["x"] += 1
    records[1]["label"].append(records[2]["label"][0])
    untouched, worked_on, _ = prepared(tmp_path, records).pages
    assert (untouched.machine_labels, set(untouched.annotated)) == ({"text"}, {"panel", "text"})
    assert (worked_on.machine_labels, set(worked_on.annotated)) == (set(), {"panel", "text", "sfx"})
