import shutil

import pytest
from PIL import Image

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.corpus.licences import declared, stated
from komatrain.datasets.formats.shapes import Shape
from komatrain.errors import UserError
from komatrain.pages import write_pages
from komatrain.workflows.audit import audit
from komatrain.workflows.prepare import prepare
from tests.support import coco, drawn, page, picture, put


def geometry(path, books, pages=5):
    write_pages(path, [page((1, 1, 50, 50), book=book, number=n) for book in books for n in range(pages)])
    return path


def export(folder, names, **options):
    for name in names:
        picture(folder / name)
    return put(folder / "labels.json", coco(names, **options))


@pytest.mark.parametrize(("books", "sizes"), [(2, (1, 1, 0)), (9, (8, 1, 0)), (10, (8, 1, 1)), (87, (69, 9, 9))])
def test_default_splits_are_by_book(tmp_path, books, sizes):
    splits = prepare(geometry(tmp_path / "p.jsonl", map(str, range(books))), tmp_path / "c").splits
    assert tuple(map(len, splits.values())) == sizes


def test_one_book_keeps_its_last_fifth_and_the_seed_decides_among_many(tmp_path):
    alone = prepare(geometry(tmp_path / "p.jsonl", ["b"], 20), tmp_path / "c")
    assert alone.splits == {"train": ["b:0-15"], "val": ["b:16-19"], "test": []} and alone.splits_inside_a_book("val")
    many = geometry(tmp_path / "q.jsonl", map(str, range(30)))
    a, b, c = (prepare(many, tmp_path / f"c{n}", seed=seed).splits for n, seed in enumerate((1, 1, 2)))
    assert a == b != c


def test_named_entries_leave_the_rest_for_training_and_are_checked(tmp_path):
    source = geometry(tmp_path / "p.jsonl", ["alpha", "b:1-2"])
    assert prepare(source, tmp_path / "c", val=["alpha:1-2"], test=["b:1-2"]).splits == {
        "train": ["alpha:0-0", "alpha:3-4"],
        "val": ["alpha:1-2"],
        "test": ["b:1-2"],
    }
    for val, test, words in (
        (["alfa"], [], "Did you mean alpha"),
        (["alpha:7-9"], [], "pages 0 to 4"),
        (["alpha"], ["alpha:1-1"], "both"),
    ):
        with pytest.raises(UserError, match=words):
            prepare(source, tmp_path / "d", val=val, test=test)


def test_preparing_again_moves_no_book_and_says_what_changed(tmp_path, capsys):
    sides = {}
    for books in (range(3), range(12), range(6, 40), range(40)):
        corpus = prepare(geometry(tmp_path / "p.jsonl", map(str, books)), tmp_path / "c", overwrite=True)
        assert all(sides.setdefault(book, side) == side for side, own in corpus.splits.items() for book in own)
    assert "45 pages added" in capsys.readouterr().err
    with pytest.raises(UserError, match="--overwrite"):
        prepare(tmp_path / "p.jsonl", tmp_path / "c")


def test_new_pages_of_a_lone_book_move_no_old_one(tmp_path):
    def held_out(names):
        return [
            own.image for own in prepare(export(tmp_path / "b", names), tmp_path / "c", overwrite=True).split("val")
        ]

    assert held_out([f"{n}.png" for n in range(5, 10)]) == held_out([f"{n}.png" for n in range(15)])


def test_a_series_stays_together_and_each_source_gets_validation(tmp_path):
    volumes = geometry(tmp_path / "p.jsonl", [f"{series}_vol{n}" for series in "abcd" for n in range(3)])
    splits = prepare(
        [volumes, geometry(tmp_path / "q.jsonl", ["x", "y"])], tmp_path / "c", series_pattern=r"(.*)_vol"
    ).splits
    assert len(splits["val"]) == 4 and len({book[0] for book in splits["val"]}) == 2


def test_books_come_from_a_pattern_and_pages_sort_naturally(tmp_path):
    pages = prepare(
        export(tmp_path / "d", ["b_10.png", "b_2.png", "a_1.png"]), tmp_path / "c", book_pattern=r"^(\w)_"
    ).pages
    assert [(own.name, own.image[-8:].lstrip("/\\")) for own in pages] == [
        ("a:0", "a_1.png"),
        ("b:0", "b_2.png"),
        ("b:1", "b_10.png"),
    ]


def test_namesakes_never_merge_silently(tmp_path):
    nested = prepare(export(tmp_path / "d", ["x/vol1/1.png", "y/vol1/1.png"]), tmp_path / "c")
    assert [own.book for own in nested.pages] == ["x/vol1", "y/vol1"]
    with pytest.raises(UserError, match="Two books are called 'vol1'"):
        prepare([export(tmp_path / side / "vol1", ["1.png"]) for side in "ab"], tmp_path / "e")


def test_two_sources_may_label_the_same_pages_for_different_things(tmp_path):
    text = export(tmp_path / "b", ["1.png"])
    panels = put(tmp_path / "b" / "panels-coco.json", coco(["1.png"], classes=["frame"]))
    assert prepare(panels, tmp_path / "c").pages[0].annotated == ("panel",)
    assert [own.annotated for own in prepare([text, panels], tmp_path / "d").pages] == [("panel", "text")]


@pytest.mark.parametrize(
    ("labelled", "on_disk", "words"),
    [
        (["a/001.png"], ["b/001.png"], "1 of the 1 images weren't found: a/001.png"),
        (["001.png"], ["a/001.png", "b/001.png"], "could be any of"),
        (["a/001.png", "b/001.png"], ["001.png"], "both lead to"),
        (["1234abcd-001.png", "5678abcd-001.png"], ["001.png"], "both lead to"),
    ],
)
def test_labels_never_attach_to_another_books_image(tmp_path, labelled, on_disk, words):
    for name in on_disk:
        picture(tmp_path / "scans" / name)
    with pytest.raises(UserError, match=words):
        prepare(put(tmp_path / "e" / "a.json", coco(labelled)), tmp_path / "c", images=tmp_path / "scans")
    assert not (tmp_path / "c").exists()


def test_an_unknown_class_stops_with_the_map_to_type(tmp_path):
    source = export(tmp_path / "d", ["1.png"], classes=["Text Region", "odd one"], boxes=[(1, 1, 20, 20)] * 2)
    with pytest.raises(UserError, match="--map 'odd one=LABEL'"):
        prepare(source, tmp_path / "c")
    assert [r.label for r in prepare(source, tmp_path / "c", map={"ODD ONE": "ignore"}).pages[0].regions] == ["text"]


def test_balloons_are_text_only_without_a_text_class_and_mixing_needs_consent(tmp_path):
    both = export(tmp_path / "a", ["1.png"], classes=["text", "balloon"], boxes=[(20, 20, 20, 20), (9, 9, 60, 60)])
    assert [r.box for r in prepare(both, tmp_path / "c").pages[0].regions] == [(20, 20, 40, 40)]
    balloons = export(tmp_path / "b", ["1.png"], classes=["Balloon"])
    with pytest.raises(UserError, match="--mix-text-boxes"):
        prepare([both, balloons], tmp_path / "d")
    assert [s.text_boxes for s in prepare([both, balloons], tmp_path / "d", mix_text_boxes=True).sources] == [
        "lettering",
        "balloons",
    ]


def test_a_yaml_file_gives_each_source_its_own_options(tmp_path):
    export(tmp_path / "a", ["1.png"], classes=["odd"])
    export(tmp_path / "b", ["1.png"])
    listing = (
        "sources:\n- "
        "{path: a, map: {odd: panel}, style: western, licence: 'L"
        "icenseRef-Ours:commercial'}\n- {path: b, direction: rtl}"
    )
    corpus = prepare(put(tmp_path / "sources.yaml", listing), tmp_path / "c")
    assert [(own.annotated, own.style, own.direction) for own in corpus.pages] == [
        (("panel",), "western", None),
        (("text",), None, "rtl"),
    ]
    assert [source.licence.commercial for source in corpus.sources] == [True, None]
    with pytest.raises(UserError, match="Did you mean direction"):
        prepare(put(tmp_path / "sources.yaml", "sources:\n- {path: a, directoin: rtl}"), tmp_path / "d")


@pytest.mark.parametrize(
    ("licence", "commercial"),
    [
        (stated("CC BY 4.0"), True),
        (stated("https://creativecommons.org/licenses/by-nc-sa/2.0/"), False),
        (stated("Attribution-NonCommercial License"), False),
        (stated("Private"), None),
        (declared("cc-by-nc-4.0"), False),
        (declared("CC-BY-ND-4.0"), None),
        (declared("LicenseRef-x"), None),
        (declared("LicenseRef-Manga109-s:commercial"), True),
    ],
)
def test_what_a_licence_allows(licence, commercial):
    assert licence.commercial is commercial


def test_one_licence_for_several_sources_never_replaces_a_stated_one(tmp_path):
    ours, theirs = export(tmp_path / "a", ["1.png"]), export(tmp_path / "b", ["1.png"])
    put(theirs, coco(["1.png"]) | {"licenses": [{"id": 1, "name": "CC BY-NC 4.0"}]})
    corpus = prepare([ours, theirs], tmp_path / "c", licence="LicenseRef-Ours:commercial")
    assert [source.licence.id for source in corpus.sources] == ["LicenseRef-Ours", "CC-BY-NC-4.0"]
    with pytest.raises(UserError, match="states its licence"):
        prepare(theirs, tmp_path / "d", licence="MIT")


def test_a_corpus_inside_its_source_is_not_read_as_part_of_it(tmp_path):
    export(tmp_path / "d", ["1.png", "2.png"])
    first, again = (prepare(tmp_path / "d", tmp_path / "d" / "corpus", overwrite=True) for _ in range(2))
    assert first.fingerprint == again.fingerprint


def test_a_truncated_image_is_named_and_nothing_is_written_beside_the_images(tmp_path):
    source = export(tmp_path / "d", ["1.jpg", "2.jpg"])
    before = {path: path.read_bytes() for path in (tmp_path / "d").iterdir()}
    corpus = prepare(source, tmp_path / "c")
    assert before == {path: path.read_bytes() for path in (tmp_path / "d").iterdir()}
    assert Corpus.load(corpus.folder).fingerprint == corpus.fingerprint
    (tmp_path / "d" / "2.jpg").write_bytes(before[tmp_path / "d" / "2.jpg"][:-2000])
    with pytest.raises(UserError, match=r"2\.jpg is damaged"):
        prepare(source, tmp_path / "e")


def test_identical_pages_leave_validation_near_ones_are_audited_and_blank_ones_are_no_leak(tmp_path):
    names = [f"{book}/{n}.png" for book in "ab" for n in range(4)]
    source, scans = export(tmp_path / "d", names), tmp_path / "d"
    shutil.copy(scans / "a/0.png", scans / "b/0.png")
    art = Image.fromarray(drawn(1)[1])
    art.resize((200, 300)).save(scans / "a/1.png")
    art.resize((400, 600)).point(lambda v: 0.9 * v).save(scans / "b/1.png", "JPEG", quality=50)
    for book in "ab":
        Image.new("L", (200, 300), 250).save(scans / book / "2.png")
    corpus = prepare(source, tmp_path / "c", val=["b"])
    assert [own.name for own in corpus.split("val")] == ["b:1", "b:2", "b:3"]
    leaks = [(note.kind.split(",")[0], note.page) for note in audit(corpus.folder).findings if "page" in note.kind]
    assert leaks == [("identical page", "b:0"), ("nearly the same page across the split", "b:1")]


def test_the_audit_names_each_suspect_box(tmp_path):
    boxes = [
        (0, 0, 8, 50),
        (100, 0, 200, 100),
        (101, 0, 200, 100),
        (300, 0, 500, 200),
        (350, 50, 400, 99),
        (600, 0, 700, 100),
        (650, 0, 900, 100),
        (5, 5, 5, 9),
    ]
    write_pages(tmp_path / "p.jsonl", [page(*boxes)])
    result = audit(prepare(tmp_path / "p.jsonl", tmp_path / "c").folder)
    assert result.counts == dict.fromkeys(("clipped", "degenerate", "tiny", "duplicated", "nested", "overlapping"), 1)
    assert {note.page for note in result.findings} == {"b:0"} and result.ceilings == {"b": {"text": 2 / 7}}


@pytest.mark.parametrize("named", ["c", "c/pages.jsonl"])
def test_a_corpus_as_a_source_keeps_its_test_books(tmp_path, named):
    prepare(geometry(tmp_path / "p.jsonl", "abcd"), tmp_path / "c", val=["a"], test=["b"])
    assert prepare(tmp_path / named, tmp_path / "same").splits == {"train": ["c", "d"], "val": ["a"], "test": ["b"]}
    assert prepare(tmp_path / named, tmp_path / "other", val=["d"]).splits["test"] == ["b"]
    assert prepare(tmp_path / named, tmp_path / "moved", train=["b"]).splits["test"] == []


def test_other_labels_in_a_corpuss_folder_are_no_part_of_it(tmp_path):
    before = prepare(geometry(tmp_path / "p.jsonl", "ab"), tmp_path / "c")
    geometry(tmp_path / "c" / "predicted.jsonl", "xy")
    put(tmp_path / "c" / "exported.json", coco(["1.png"]))
    assert prepare(tmp_path / "c", tmp_path / "again").fingerprint == before.fingerprint


def test_whole_numbers_from_a_reader_keep_the_fingerprint(tmp_path, monkeypatch):
    shape = Shape("text", (1, 2, 30, 40), polygon=((1, 2), (30, 2), (9, 40)))
    monkeypatch.setattr("komatrain.datasets.formats.pages_file.shapes_of", lambda _: [shape])
    prepared = prepare(geometry(tmp_path / "p.jsonl", "ab"), tmp_path / "c")
    assert Corpus.load(tmp_path / "c").fingerprint == prepared.fingerprint


def test_full_width_letters_make_no_label_of_their_own(tmp_path):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "panel")
    line = {"book": "b", "page": 0, "width": 99, "height": 99, "regions": [{"label": wide, "box": [1, 1, 9, 9]}]}
    with pytest.raises(UserError, match=r"line 1: .* Write 'panel'\.$"):
        prepare(put(tmp_path / "p.jsonl", line), tmp_path / "c")
    assert prepare(export(tmp_path / "e", ["1.png"], classes=[wide]), tmp_path / "c").labels == ("panel",)


def test_a_picture_given_as_labels_is_not_to_be_saved_as_utf8(tmp_path):
    with pytest.raises(UserError, match="isn't a text file"):
        prepare(picture(tmp_path / "1.png"), tmp_path / "c")
