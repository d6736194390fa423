import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from msgspec.structs import replace

from komatrain.datasets.formats.registry import WRITERS
from komatrain.datasets.io.images import load_page
from komatrain.errors import UserError
from komatrain.geometry import boxes_of
from komatrain.pages import ORDER, Region, write_pages
from komatrain.workflows.convert import convert
from komatrain.workflows.prepare import prepare
from tests.support import PUBLIC, needs_public_data, page, picture, put

KEEPS_ORDER = ("cvat", "label-studio", "acbf", "kumiko", "pages")
READ_BACK_WHOLE = [name for name in WRITERS if name != "panelreader"]
"""That one is for reading a book, and has its own tests."""
COPIES_IMAGES = ("yolo", "yolo-seg")
HOLDS_ONLY = {"acbf": {"panel", "text"}, "kumiko": {"panel"}}
box = st.tuples(*[st.floats(0, 100)] * 2, *[st.floats(2, 99)] * 2).map(lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3]))
boxes = st.lists(box, min_size=1, max_size=4)
books = st.lists(st.sampled_from(["a", "本 [1]", "x&'y #2"]), min_size=1, max_size=2, unique=True)


def output(root, to):
    return (
        root
        / "out"
        / {"cvat": "a.xml", "pages": "a.jsonl", "yolo": "y", "yolo-seg": "y", "acbf": "a"}.get(to, "a.json")
    )


@pytest.mark.parametrize("to", READ_BACK_WHOLE)
@settings(max_examples=12)
@given(
    books=books,
    labels=st.lists(st.tuples(boxes, boxes), min_size=1, max_size=3),
    direction=st.sampled_from(["rtl", "ltr"]),
)
def test_round_trip(to, books, labels, direction):
    with tempfile.TemporaryDirectory() as folder:
        root, pages = Path(folder), []
        for book in sorted(books):
            for number, (panels, texts) in enumerate(labels):
                regions = [
                    Region(label, box, len(own) - 1 - n)
                    for label, own in (("panel", panels), ("text", texts))
                    for n, box in enumerate(own)
                ]
                image = str(picture(root / "scans" / book / f"{number + 9}.png"))
                own = {
                    "regions": tuple(regions),
                    "annotated": ("panel", "text"),
                    "direction": direction,
                    "image": image,
                }
                pages.append(page(book=book, number=number, size=(200, 300), **own))
        write_pages(root / "in.jsonl", pages)
        out = convert(root / "in.jsonl", to, output(root, to))
        for before, after in zip(pages, prepare(out, root / "corpus").pages, strict=True):
            assert (after.name, after.size) == (before.name, before.size)
            assert after.direction == direction and (to in COPIES_IMAGES or after.image == before.image)
            for label in ("panel",) if to == "kumiko" else ("panel", "text"):
                ours, theirs = (
                    boxes_of(p.in_reading_order(label) if to in KEEPS_ORDER else p.labelled(label))
                    for p in (before, after)
                )
                assert np.allclose(ours, theirs, atol=0.5 if to == "acbf" else 0.006, rtol=0)


def test_a_spread_is_two_images_for_yolo_and_one_for_the_others(tmp_path):
    common = {
        "image": str(picture(tmp_path / "s.png", (400, 280))),
        "size": (400, 280),
        "ordered": True,
        "direction": "rtl",
    }
    halves = [
        page((210, 10, 250, 90), window=(200, 0, 400, 280), **common),
        page((10, 10, 50, 90), window=(0, 0, 200, 280), number=1, **common),
    ]
    write_pages(tmp_path / "in.jsonl", halves)
    split = prepare(convert(tmp_path / "in.jsonl", "yolo", tmp_path / "y"), tmp_path / "c").pages
    assert [tuple(round(v) for v in own.regions[0].box) for own in split] == [(10, 10, 50, 90)] * 2
    assert abs(load_page(split[0]).astype(int) - load_page(halves[0])).mean() < 3
    (whole,) = prepare(convert(tmp_path / "in.jsonl", "cvat", tmp_path / "a.xml"), tmp_path / "d").pages
    assert [(region.box[0], region.order) for region in whole.regions] == [(210, 0), (10, 1)]


def test_acbf_is_not_given_an_order_that_nobody_labelled(tmp_path):
    write_pages(tmp_path / "in.jsonl", [page((0, 0, 9, 9), (20, 0, 29, 9), label="panel")])
    with pytest.raises(UserError, match="reading order"):
        convert(tmp_path / "in.jsonl", "acbf", tmp_path / "a.acbf")


@needs_public_data
def test_acbf_has_the_structure_of_a_published_book(tmp_path):
    def structure(path):
        tree = etree.parse(path)
        paths = {
            (*(parent.tag for parent in element.iterancestors()), element.tag, name)
            for element in tree.iter("{*}*")
            for name in ("", *element.attrib)
        }
        return paths, [child.tag for child in tree.find("{*}body/{*}page") if not child.tag.endswith("title")]

    ours, our_page = structure(convert(PUBLIC / "books" / "Craphound.jsonl", "acbf", tmp_path / "a.acbf"))
    theirs, their_page = structure(next((PUBLIC / "craphound").glob("*.acbf")))
    assert {path[-2].rpartition("}")[2] for path in ours - theirs} <= {"nickname"}
    assert list(dict.fromkeys(our_page)) == list(dict.fromkeys(their_page))


SLANTED = ((10, 10), (190, 20), (180, 140), (20, 130))
REGIONS = (
    Region("panel", (10, 10, 190, 140), 1, polygon=SLANTED),
    Region("panel", (10, 150, 190, 290), 0),
    Region("text", (20, 20, 80, 90), 0, polygon=((20, 20), (80, 30), (40, 90)), words="<え> & \nso"),
    Region("sfx", (100, 160, 150, 200), words="ドン"),
    Region("face", (30, 200, 70, 260)),
)
LABELS = ("panel", "text", "sfx", "face")


def saved(root, *variations):
    """A pages file with a page of `REGIONS` for each dictionary of other fields."""
    usual = {"regions": REGIONS, "annotated": LABELS, "direction": "rtl", "size": (200, 300)}
    pages = [
        page(number=n, **{"image": str(picture(root / "scans" / "b" / f"{n}.png")), **usual, **fields})
        for n, fields in enumerate(variations)
    ]
    write_pages(root / "in.jsonl", pages)
    return root / "in.jsonl", pages


def without(label):
    return tuple(region for region in REGIONS if region.label != label)


def read_back(out, root, to, **options):
    own = [] if to in HOLDS_ONLY else ["face"]
    return prepare(out, root / "corpus", **{"labels": own} | options).pages


@pytest.mark.parametrize("to", READ_BACK_WHOLE)
def test_round_trip_of_all_that_a_page_can_say(tmp_path, to):
    source, pages = saved(
        tmp_path,
        {},
        {"machine_made": ("text",)},
        {"machine_made": True},
        {"machine_made": (ORDER,)},
        {"regions": (*without("panel"), Region("panel", (1, 1, 99, 99), 0, 0.5))},
        {"regions": without("text"), "machine_made": ("text",)},
        {"regions": without("text")},
        {"regions": without("sfx"), "annotated": ("panel", "text", "face")},
        {"annotated": ("text", "sfx")},
        {"regions": (), "annotated": ()},
    )
    held = HOLDS_ONLY.get(to, set(LABELS))
    back = read_back(convert(source, to, output(tmp_path, to)), tmp_path, to)
    assert len(back) == {"yolo": 7, "yolo-seg": 7, "kumiko": 8}.get(to, 10)
    for before, after in zip(pages, back, strict=False):
        assert set(after.annotated) == held & set(before.annotated)
        assert after.machine_labels - {ORDER} == before.machine_labels & held
        if to in KEEPS_ORDER and ORDER in before.machine_labels:
            assert ORDER in after.machine_labels
        assert before.machine_labels or not after.machine_labels
        for label in after.annotated:
            ours, theirs = (sorted(one.labelled(label), key=lambda r: r.box[1]) for one in (before, after))
            assert np.allclose(boxes_of(ours), boxes_of(theirs), atol=0.001)
            for a, b in zip(ours, theirs, strict=True):
                if to != "kumiko":
                    assert np.allclose(a.polygon or (), b.polygon or (), atol=0.001)
                    assert (a.words or "").split() == (b.words or "").split()


@pytest.mark.parametrize("to", [name for name in READ_BACK_WHOLE if name not in (*COPIES_IMAGES, "pages")])
def test_a_rejoined_spread_knows_only_what_both_halves_know(tmp_path, to):
    def half(name, left, **fields):
        regions = tuple(Region(label, (left + 10, 10, left + 90, 90), 0) for label in ("panel", "text"))
        image = str(picture(tmp_path / "scans" / name, (400, 280)))
        usual = {"regions": regions, "annotated": ("panel", "text"), "size": (400, 280)}
        return usual | {"image": image, "window": (left, 0, left + 200, 280)} | fields

    halves = [half("1.png", 200), half("1.png", 0, annotated=("panel",), machine_made=("panel",)), half("2.png", 200)]
    source, _ = saved(tmp_path, *halves, half("3.png", 200), half("3.png", 0))
    back = {
        Path(own.image).name: own
        for own in read_back(convert(source, to, output(tmp_path, to)), tmp_path, to, labels=[])
    }
    assert (back["1.png"].annotated, "panel" in back["1.png"].machine_labels) == (("panel",), True)
    assert "2.png" not in back or back["2.png"].annotated == ()


def through_cvat(path):
    """CVAT keeps declared attributes alone, and calls every uploaded shape's source `file`."""
    tree = etree.parse(path)
    declared = {label.findtext("name"): label.xpath(".//attribute/name/text()") for label in tree.iter("label")}
    for image in tree.iter("image"):
        for name in set(image.attrib) - {"id", "name", "width", "height"}:
            del image.attrib[name]
        for shape in image:
            shape.set("source", "file")
            assert {attribute.get("name") for attribute in shape} <= set(declared[shape.get("label")])
    return tree


def test_marks_outlive_cvat_and_lapse_when_someone_works_on_them(tmp_path):
    state = {"regions": without("sfx"), "annotated": ("panel", "text", "face"), "machine_made": ("text", ORDER)}
    source, _ = saved(tmp_path, state, state, {"regions": without("text"), "machine_made": ("text",)})
    tree = through_cvat(convert(source, "cvat", tmp_path / "a.xml"))
    worked_on = tree.findall("image")[1]
    worked_on.find("polygon[@label='text']").set("points", "20,20;85,30;40,90")
    etree.SubElement(worked_on, "box", label="sfx", xtl="1", ytl="1", xbr="30", ybr="30")
    tree.write(tmp_path / "b.xml")
    back = read_back(tmp_path / "b.xml", tmp_path, "cvat", direction="rtl", images=tmp_path / "scans")
    assert [(own.machine_labels, "sfx" in own.annotated) for own in back] == [
        ({"text", ORDER}, False),
        ({ORDER}, True),
        ({"text"}, True),
    ]


@pytest.mark.parametrize("to", ["cvat", "coco", "label-studio", "yolo-seg", "acbf"])
def test_a_polygon_that_is_smaller_than_its_box_does_not_shrink_the_box(tmp_path, to):
    region = Region("text", (10, 10, 100, 100), polygon=((20, 20), (80, 30), (40, 90)))
    source, _ = saved(tmp_path, {"regions": (region,), "annotated": ("text",)})
    (after,) = read_back(convert(source, to, output(tmp_path, to)), tmp_path, to, labels=[])[0].regions
    assert np.allclose(after.box, region.box) and (to not in ("cvat", "coco") or after.polygon == region.polygon)


def test_other_tools_see_no_page_or_class_that_would_teach_a_false_negative(tmp_path, capsys):
    known = ("panel", "text", "sfx")
    source, _ = saved(tmp_path, {"annotated": known}, {"annotated": known}, {"annotated": ("panel", "text")})
    written = json.loads(convert(source, "coco", tmp_path / "a.json").read_text())
    assert [row["name"] for row in written["categories"]] == ["text", "sfx", "panel"]
    assert ([row["id"] for row in written["images"]], len(written["annotations"])) == ([1, 2], 8)
    capsys.readouterr()
    assert len(list(convert(source, "yolo", tmp_path / "y").glob("images/*/*"))) == 2
    assert "1 page of 3 left out: not labelled for sfx" in capsys.readouterr().err
    rows = convert(source, "yolo", tmp_path / "z", labels=["text"]).glob("labels/*/*")
    assert [file.read_text() for file in rows] == ["0 0.2500000 0.1833333 0.3000000 0.2333333\n"] * 3
    with pytest.raises(UserError, match="No page is complete"):
        convert(source, "yolo", tmp_path / "x", labels=["face"])
    with pytest.raises(UserError, match="Did you mean face"):
        convert(source, "coco", tmp_path / "b.json", labels=["faces"])


@pytest.mark.parametrize(("by_people", "held_out"), [(5, ["b_0004.jpg"]), (1, [])])
def test_yolo_validates_on_neither_training_images_nor_predictions(tmp_path, by_people, held_out):
    source, _ = saved(tmp_path, *[{}] * by_people, {"machine_made": ("text",)})
    out = convert(source, "yolo", tmp_path / "y")
    config = yaml.safe_load((out / "data.yaml").read_text())
    train, val = ([path.name for path in (out / config[split]).glob("*")] for split in ("train", "val"))
    assert val == held_out and len(train) + len(val) == len({*train, *val}) == by_people + 1


def test_yolo_seg_rows_are_all_polygons(tmp_path):
    source, _ = saved(tmp_path, {})
    (rows,) = convert(source, "yolo-seg", tmp_path / "y", labels=["panel"]).glob("labels/*/*")
    points = np.loadtxt(rows)[:, 1:].reshape(2, 4, 2) * (200, 300)
    assert np.allclose(points, [SLANTED, [(10, 150), (190, 150), (190, 290), (10, 290)]], atol=0.001)


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("to", WRITERS)
def test_no_output_lies_over_an_input(tmp_path, to):
    source, pages = saved(tmp_path, {}, {})
    corpus = prepare(source, tmp_path / "corpus", labels=["face"]).folder
    (tmp_path / "link").symlink_to(pages[0].image)
    before = contents(tmp_path)
    images = [pages[0].image, tmp_path / "link", tmp_path / "scans", tmp_path]
    for given_source, inputs in (
        (source, [source]),
        (corpus, [corpus, corpus / "pages.jsonl", corpus / "corpus.json"]),
    ):
        for out in (*inputs, *images):
            with pytest.raises(UserError, match="over the input"):
                convert(given_source, to, out, overwrite=True)
    assert contents(tmp_path) == before


def test_overwriting_replaces_only_our_files_and_only_once_the_new_are_whole(tmp_path):
    source, pages = saved(tmp_path, {}, {}, {})
    theirs = put(tmp_path / "y" / "data.yaml", "mine")
    with pytest.raises(UserError, match="didn't write"):
        convert(source, "yolo", tmp_path / "y", overwrite=True)
    theirs.rename(tmp_path / "y" / "notes.md")
    before = contents(convert(source, "yolo", tmp_path / "y", overwrite=True))
    Path(pages[2].image).write_bytes(b"torn")
    with pytest.raises(UserError, match=r"2\.png"):
        convert(source, "yolo", tmp_path / "y", labels=["text"], overwrite=True)
    assert contents(tmp_path / "y") == before
    write_pages(source, [replace(own, book="other") for own in pages[:2]])
    convert(source, "yolo", tmp_path / "y", overwrite=True)
    assert sorted(path.name for path in (tmp_path / "y").rglob("*.jpg")) == ["other_0000.jpg", "other_0001.jpg"]
    assert (tmp_path / "y" / "notes.md").read_text() == "mine"


def test_a_failed_convert_can_be_given_again_as_it_was(tmp_path):
    source, pages = saved(tmp_path, {}, {})
    Path(pages[1].image).unlink()
    with pytest.raises(UserError):
        convert(source, "yolo", tmp_path / "y")
    picture(Path(pages[1].image))
    put(tmp_path / "y" / ".komatrain-new" / "files" / "images" / "train" / "x.jpg", "as a kill leaves it")
    assert len(list(convert(source, "yolo", tmp_path / "y").rglob("*.jpg"))) == 2


def test_a_folder_whose_record_has_no_digests_can_be_overwritten(tmp_path):
    names = ["images/train/b/0000.jpg", "labels/train/b/0000.txt", "data.yaml"]
    for name in names:
        put(tmp_path / "y" / name, "old")
    put(tmp_path / "y" / ".komatrain-files", "".join(f"{name}\n" for name in names))
    out = convert(saved(tmp_path, {}, {})[0], "yolo", tmp_path / "y", overwrite=True)
    assert b"old" not in contents(out).values() and not (out / "images" / "train" / "b").exists()
