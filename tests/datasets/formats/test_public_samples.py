"""The readers against files that other people's tools wrote."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from komatrain.datasets.ingest.importer import open_source
from komatrain.datasets.ingest.sources import SourceOptions
from komatrain.geometry import boxes_of
from komatrain.pages import read_pages
from komatrain.workflows.prepare import prepare
from tests.support import PUBLIC, needs_public_data

pytestmark = needs_public_data
FORMATS = PUBLIC / "formats"


def entries(path):
    return [entry for reading in open_source(SourceOptions(str(FORMATS / path))).readings for entry in reading.entries]


def classes(path):
    return Counter(shape.name for entry in entries(path) for shape in entry.shapes)


def sorted_boxes(page, label):
    boxes = boxes_of(page.labelled(label))
    return boxes[np.lexsort(boxes.round(1).T)]


def test_six_tools_agree(tmp_path):
    reference = entries("six-tools/cvat_format")
    shutil.copytree(
        FORMATS / "six-tools" / "yolo_format", darknet := tmp_path / "darknet", copy_function=shutil.copyfile
    )
    (blanks := tmp_path / "images").mkdir()
    for entry in reference:
        Image.new("L", tuple(map(int, entry.size))).save(blanks / entry.image)
    names = {name: "text" if name == "person" else "panel" for name in classes("six-tools/cvat_format")}
    tools = [
        FORMATS / "six-tools" / name
        for name in ("cvat_format", "coco_format_v1", "coco_format_v2", "pascalvoc_format", "labelme_format")
    ]
    first, *others = (
        prepare(tool, tmp_path / f"c{n}", images=blanks, map=names) for n, tool in enumerate([*tools, darknet])
    )
    assert (len(first.pages), Counter(r.label for p in first.pages for r in p.regions)) == (
        100,
        {"text": 91, "panel": 182},
    )
    for other in others:
        for ours, theirs in zip(first.pages, other.pages, strict=True):
            assert ours.image == theirs.image
            for label in ("text", "panel"):
                assert np.allclose(sorted_boxes(ours, label), sorted_boxes(theirs, label), atol=0.001, rtol=0)


@pytest.mark.parametrize(
    ("path", "pages", "shapes"),
    [
        ("voc-comics", 228, 1038 + 1533),
        ("label-studio/test_export_yolo/data.json", 2, 4),
        ("label-studio/test_export_yolo/data_obb.json", 3, 25),
        ("yolo-polygons", 12, 103),
        ("labelme/bbox_detection", 3, 9),
        ("labelme/primitives", 1, 5),
        ("kumiko", 1, 8),
    ],
)
def test_counts(path, pages, shapes, tmp_path):
    options = {"no_images": path != "yolo-polygons", "map": dict.fromkeys(classes(path), "panel"), "direction": "ltr"}
    corpus = prepare(FORMATS / path, tmp_path / "c", **options)
    assert (len(corpus.pages), sum(len(page.regions) for page in corpus.pages)) == (pages, shapes)


def test_italian_class_names_map_and_the_balloon_convention_is_recorded(tmp_path):
    corpus = prepare(FORMATS / "voc-comics", tmp_path / "c", no_images=True)
    assert Counter(region.label for page in corpus.pages for region in page.regions) == {"panel": 1038, "text": 1533}
    assert corpus.sources[0].text_boxes == "balloons"


@pytest.mark.parametrize(
    ("source", "licence", "ordered"),
    [
        ("comicscene", "CC-BY-4.0", False),
        ("craphound", "CC-BY-NC-SA-3.0-US", True),
        ("openmantra", "CC-BY-NC-4.0", True),
    ],
)
def test_readers_agree_with_the_published_books(source, licence, ordered, tmp_path):
    corpus = prepare(PUBLIC / source, tmp_path / "c")
    expected = [
        page
        for book in dict.fromkeys(page.book for page in corpus.pages)
        for page in read_pages(PUBLIC / "books" / f"{book}.jsonl")
    ]
    assert {source.licence.id for source in corpus.sources} == {licence}
    texts = [region for page in corpus.pages for region in page.labelled("text")]
    assert sum(region.words is not None for region in texts) >= 0.99 * len(texts)
    for ours, theirs in zip(corpus.pages, expected, strict=True):
        assert (ours.name, ours.size) == (theirs.name, theirs.size)
        assert Path(ours.image).samefile(theirs.image)
        for label in ("text", "panel"):
            assert np.allclose(sorted_boxes(ours, label), sorted_boxes(theirs, label), atol=0.01)
            if ordered:
                assert [r.box for r in ours.in_reading_order(label)] == [r.box for r in theirs.in_reading_order(label)]
        assert ordered or all(region.order is None for region in ours.regions)


def test_all_of_coo_reads(tmp_path):
    corpus = prepare(PUBLIC / "coo", tmp_path / "c", no_images=True)
    lost = sum(note.kind == "degenerate" for note in corpus.notes)
    assert len({page.book for page in corpus.pages}) == 109
    assert sum(len(page.regions) for page in corpus.pages) + lost == 61_465 and lost < 10
    assert {page.annotated for page in corpus.pages} == {("sfx",)}
