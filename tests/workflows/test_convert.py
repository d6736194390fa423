import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from komatrain.datasets.formats.registry import FORMATS
from komatrain.datasets.io.images import load_page
from komatrain.errors import UserError
from komatrain.geometry import boxes_of
from komatrain.pages import Region, write_pages
from komatrain.workflows.convert import convert
from komatrain.workflows.prepare import prepare
from tests.support import PUBLIC, needs_public_data, page, picture

KEEPS_ORDER = ("cvat", "label-studio", "acbf", "kumiko", "pages")
box = st.tuples(*[st.floats(0, 100)] * 2, *[st.floats(2, 99)] * 2).map(lambda b: (b[0], b[1], b[0] + b[2], b[1] + b[3]))
boxes = st.lists(box, min_size=1, max_size=4)
books = st.lists(st.sampled_from(["a", "本 [1]", "x&'y #2"]), min_size=1, max_size=2, unique=True)


@pytest.mark.parametrize("to", [name for name, known in FORMATS.items() if known.write])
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
        out = convert(
            root / "in.jsonl",
            to,
            root / "out" / {"cvat": "a.xml", "pages": "a.jsonl", "yolo": "y", "acbf": "a"}.get(to, "a.json"),
        )
        for before, after in zip(pages, prepare(out, root / "corpus").pages, strict=True):
            assert (after.name, after.size) == (before.name, before.size)
            assert to == "yolo" or (after.image, after.direction) == (before.image, direction)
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
