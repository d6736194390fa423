import numpy as np
import pytest
from faster_coco_eval.core import mask as coco_masks

from komatrain.workflows.prepare import prepare
from tests.support import coco, put


def prepared(tmp_path, dataset, **options):
    return prepare(put(tmp_path / "a.json", dataset), tmp_path / "c", no_images=True, **options)


def test_coco_annotators_flags_are_not_taken_for_ours(tmp_path):
    dataset = coco(["1.png", "2.png"])
    for image, flag in zip(dataset["images"], (False, True), strict=True):
        image |= {"annotated": flag, "annotating": [], "path": f"/datasets/a/{image['file_name']}"}
    dataset["annotations"][0] |= {"isbbox": True, "segmentation": [[60, 10, 60, 90, 10, 90, 10, 10]]}
    pages = prepared(tmp_path, dataset).pages
    assert [(page.annotated, page.regions[0].polygon) for page in pages] == [(("text",), None)] * 2


@pytest.mark.parametrize("bbox", [{}, {"bbox": []}, {"bbox": [0, 0, 0, 0]}])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_mask_without_a_bbox(tmp_path, compressed, bbox):
    pixels = np.zeros((300, 200), np.uint8, order="F")
    pixels[40:90, 10:30] = pixels[100, 50] = 1
    edges = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=0, append=1))
    counts = coco_masks.encode(pixels)["counts"].decode() if compressed else np.diff(edges, prepend=0).tolist()
    dataset = coco(["1.png"])
    dataset["annotations"] = [
        {"image_id": 0, "category_id": 0, "segmentation": {"size": [300, 200], "counts": counts}, **bbox}
    ]
    assert prepared(tmp_path, dataset).pages[0].regions[0].box == (10, 40, 51, 101)


@pytest.mark.parametrize("counts", [[5, 5], [60000], "", "not a mask at all ~~~", "é"])
def test_a_mask_that_cannot_be_read_leaves_its_class_unknown(tmp_path, counts):
    dataset = coco(["1.png", "2.png"], boxes=[(1, 1, 9, 9)] * 2, classes=["text", "panel"])
    dataset["annotations"].append(
        {"image_id": 0, "category_id": 0, "segmentation": {"size": [300, 200], "counts": counts}}
    )
    assert [set(page.annotated) for page in prepared(tmp_path, dataset).pages] == [{"panel"}, {"panel", "text"}]


def test_a_scored_class_is_machine_made_even_where_the_model_found_none(tmp_path):
    dataset = coco(["1.png", "2.png"], classes=["panel", "text"])
    dataset["annotations"].append({"image_id": 0, "category_id": 1, "bbox": [1, 1, 9, 9], "score": 0.4})
    assert [page.machine_labels for page in prepared(tmp_path, dataset).pages] == [{"text"}, {"text"}]
