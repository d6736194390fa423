import os
import unicodedata
import zipfile
from pathlib import Path

import pytest

from komatrain.errors import UserError
from komatrain.pages import Region, write_pages
from komatrain.workflows.prepare import prepare
from tests.support import cli, coco, page, picture, put


def pictures(folder, names):
    return [picture(folder / name) for name in names]


def zipped(path, folder):
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(folder.iterdir()):
            archive.write(file, file.name)
    return path


@pytest.mark.parametrize("kept_bytes", [0, 30, -2000])
def test_an_unreadable_image_is_named_and_later_pages_keep_their_numbers(tmp_path, kept_bytes):
    names = ["1.jpg", "2.jpg", "3.jpg"]
    bad = pictures(tmp_path / "b", names)[1]
    bad.write_bytes(bad.read_bytes()[:kept_bytes])
    heard = []
    corpus = prepare(put(tmp_path / "b" / "a.json", coco(names)), tmp_path / "c", unreadable=heard.append)
    assert [own.page for own in corpus.pages] == [0, 2] and len(heard) == 1 and "2.jpg" in str(heard[0])
    assert [(note.kind, note.page, note.image) for note in corpus.notes] == [
        ("unreadable, so left out", "b:1", "2.jpg")
    ]


def test_a_damaged_archive_is_named_and_the_command_prepares_the_rest(tmp_path):
    (tmp_path / "scans").mkdir()
    for book in "ab":
        pictures(tmp_path / book, ["1.png"])
        archive = zipped(tmp_path / "scans" / f"{book}.cbz", tmp_path / book)
    archive.write_bytes(archive.read_bytes()[:100])
    labels = put(tmp_path / "labels" / "a.json", coco(["a/1.png", "b/1.png"]))
    result = cli("prepare", labels, archive, "--images", tmp_path / "scans", "--out", tmp_path / "c")
    assert result.returncode == 2 and "train: 1 book, 1 page" in result.stdout
    assert "b.cbz" in result.stderr and "b/1.png" in result.stderr


def test_nothing_is_written_if_nothing_can_be_read(tmp_path):
    put(tmp_path / "b" / "1.png", "no picture")
    with pytest.raises(UserError, match="No page could be read"):
        prepare(put(tmp_path / "b" / "a.json", coco(["1.png"])), tmp_path / "c", unreadable=lambda _: None)
    assert not (tmp_path / "c").exists()


def test_a_name_that_no_file_can_store_gets_a_message(tmp_path):
    write_pages(tmp_path / "p.jsonl", [page(book="Vol 1\nsecond line")])
    with pytest.raises(UserError, match="control character"):
        prepare(tmp_path / "p.jsonl", tmp_path / "c")
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    picture(folder / "1.png", seed=0)
    with pytest.raises(UserError, match="Rename it"):
        prepare(put(folder / "a.json", coco(["1.png"])), tmp_path / "c")


def test_names_in_a_zip_are_read_in_the_encoding_that_is_given(tmp_path):
    labels = put(tmp_path / "a.json", coco(["本/1.png"]))
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.write(picture(tmp_path / "1.png"), "@@/1.png")
        archive.write(labels, "a.json")
    export = tmp_path / "export.zip"
    export.write_bytes(export.read_bytes().replace(b"@@/", "本/".encode("cp932")))
    with pytest.raises(UserError, match="--name-encoding"):
        prepare(export, tmp_path / "c")
    listing = put(tmp_path / "s.yaml", "sources:\n- {path: export.zip, name_encoding: cp932}")
    first = prepare(listing, tmp_path / "c")
    assert (first.pages[0].book, first.pages[0].member) == ("本", "本/1.png")
    assert prepare(tmp_path / "c", tmp_path / "d").pages == first.pages


def test_images_are_found_in_either_unicode_form(tmp_path):
    pictures(tmp_path / "scans", [unicodedata.normalize("NFD", name) for name in ("ドラゴン/が.png", "b/が.png")])
    corpus = prepare(put(tmp_path / "scans" / "a.json", coco(["ドラゴン/が.png", "b/が.png"])), tmp_path / "c")
    assert [own.book for own in corpus.pages] == ["b", "ドラゴン"]


@pytest.mark.parametrize(
    "uploaded", ["0a1b2c3d-Page_001_v2.jpg", "upload/1/0a1b2c3d-Page_001_v2.jpg", "Page-001-v2-_jpg.rf.0a1b.jpg"]
)
def test_an_upload_is_found_under_its_old_name(tmp_path, uploaded):
    image, *_ = pictures(tmp_path / "scans", ["Vol/Page 001 (v2).jpg", "Vol/Page 002.jpg", "1/Page 001.jpg"])
    (own,) = prepare(put(tmp_path / "e" / "a.json", coco([uploaded])), tmp_path / "c", images=tmp_path / "scans").pages
    assert (own.book, own.image) == ("Vol", str(image))


def test_namesakes_go_to_the_folders_that_agree_best(tmp_path):
    images = pictures(tmp_path / "scans", ["a/ch1/0.png", "b/ch1/0.png", "c/extra/0.png"])
    labels = put(tmp_path / "e" / "a.json", coco(["old/a/ch1/0.png", "b/ch1/0.png", "c/0.png"]))
    assert [Path(own.image) for own in prepare(labels, tmp_path / "c", images=tmp_path / "scans").pages] == images


@pytest.mark.parametrize("first", [0, 1])
def test_a_page_keeps_peoples_panels_and_a_models_text(tmp_path, first):
    fields = {"image": str(picture(tmp_path / "b" / "1.png")), "size": (200, 300), "direction": "rtl"}
    people = page((0, 0, 90, 90), (0, 99, 90, 190), label="panel", ordered=True, **fields)
    found = (Region("panel", (5, 5, 80, 80), 0, 0.9), Region("text", (9, 9, 30, 30), 0, 0.8, panel=0))
    write_pages(tmp_path / "0.jsonl", [people])
    write_pages(tmp_path / "1.jsonl", [page(regions=found, annotated=("panel", "text"), machine_made=True, **fields)])
    (own,) = prepare([tmp_path / f"{first}.jsonl", tmp_path / f"{1 - first}.jsonl"], tmp_path / "c").pages
    assert (own.machine_made, own.labelled("text")) == (("text",), [Region("text", (9, 9, 30, 30), 0)])
    assert own.as_people_labelled_it().regions == people.regions


def test_labels_of_half_a_spread_join_those_of_the_whole(tmp_path):
    fields = {"image": str(picture(tmp_path / "b" / "1.png", (400, 300))), "size": (400, 300), "direction": "rtl"}
    write_pages(tmp_path / "a.jsonl", [page((210, 9, 390, 90), label="panel", **fields)])
    write_pages(tmp_path / "b.jsonl", [page((220, 20, 250, 50), window=(200, 0, 400, 300), **fields)])
    pages = prepare([tmp_path / "a.jsonl", tmp_path / "b.jsonl"], tmp_path / "c", spreads=True).pages
    assert [(own.page, own.annotated) for own in pages] == [(0, ("panel", "text")), (1, ("panel",))]


@pytest.mark.parametrize(("empty", "annotated"), [("unknown", ()), ("negative", ("text",))])
def test_a_page_whose_suggestions_all_vanished_is_unknown(tmp_path, empty, annotated):
    value = {"x": 10, "y": 10, "width": 20, "height": 20, "rectanglelabels": ["text"]}
    box = {"id": "r", "type": "rectanglelabels", "original_width": 200, "original_height": 300, "value": value}
    annotations = [
        {"result": [box | {"score": 0.7, "origin": "prediction-changed"}]},
        {"result": [], "prediction": {"result": [box]}},
    ]
    pictures(tmp_path / "b", ["0.png", "1.png"])
    tasks = [{"id": n, "data": {"image": f"{n}.png"}, "annotations": [own]} for n, own in enumerate(annotations)]
    corpus = prepare(put(tmp_path / "b" / "export.json", tasks), tmp_path / "c", empty=empty)
    assert [(own.annotated, own.machine_made) for own in corpus.pages] == [(("text",), False), (annotated, False)]
    assert [(note.page, note.image) for note in corpus.notes if "suggested" in note.kind] == [("b:1", "1.png")]
