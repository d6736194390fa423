import shutil

import pytest

from komatrain.errors import UserError
from komatrain.workflows.prepare import prepare
from tests.support import picture, put


def boxes(page):
    return [region.box for region in page.regions]


def kinds(corpus):
    return [note.kind for note in corpus.notes]


def frame(tag, *box):
    return f'<{tag} id="1" xmin="{box[0]}" ymin="{box[1]}" xmax="{box[2]}" ymax="{box[3]}">台詞</{tag}>'


@pytest.fixture
def manga109(tmp_path):
    spreads = [
        frame("text", 10, 10, 50, 90)
        + frame("frame", 195, 0, 400, 280)
        + frame("face", 1, 1, 9, 9)
        + frame("text", 300, 20, 340, 80),
        frame("frame", 100, 0, 380, 280),
        "",
    ]
    pages = "".join(f'<page index="{n}" width="400" height="280">{inner}</page>' for n, inner in enumerate(spreads))
    root = tmp_path / "Manga109s"
    put(root / "annotations" / "A.xml", f'<book title="A"><characters/><pages>{pages}</pages></book>')
    put(
        root / "annotations.v2018.05.31" / "A.xml",
        '<book title="A"><pages><page index="0" width="400" height="280"/></pages></book>',
    )
    for n in range(3):
        picture(root / "images" / "A" / f"{n:03d}.jpg", (400, 280))
    return root


def test_manga109_spreads_split_right_page_first_unless_a_panel_crosses(manga109, tmp_path):
    corpus = prepare(manga109, tmp_path / "c")
    right, left, whole, *empty = corpus.pages
    assert [(page.page, page.window) for page in (right, left, whole)] == [
        (0, (200, 0, 400, 280)),
        (1, (0, 0, 200, 280)),
        (2, None),
    ]
    assert (boxes(right), boxes(left)) == ([(200, 0, 400, 280), (300, 20, 340, 80)], [(10, 10, 50, 90)])
    assert [(set(page.annotated), page.regions) for page in empty] == [({"panel", "text"}, ())] * 2
    assert kinds(corpus) == ["annotation set passed over", "over the gutter", "over the gutter, spread kept whole"]
    assert all(region.order is None for region in right.regions)
    (source,) = corpus.sources
    assert (
        source.licence.commercial is None
        and source.label_version.startswith("annotations ")
        and "Matsui" in source.credit
    )


@pytest.mark.parametrize("inside_the_release", [True, False])
def test_coo_is_scaled_to_the_image_and_replaces_text_that_is_a_sound(manga109, tmp_path, inside_the_release):
    sound = (
        '<onomatopoeia id="1" x0="0" y0="0" x1="120" y1="0" x2="120" y2="100" x3="0" y3="100">'
        'ド</onomatopoeia><onomatopoeia_link1 id="2"/>'
    )
    pages = f'<page index="0" width="800" height="560">{sound}</page><page index="1" width="0" height="0"/>'
    folder = manga109 / "annotations_COO" if inside_the_release else tmp_path / "sounds"
    put(folder / "A.xml", f'<book title="A"><pages>{pages}</pages></book>')
    put(folder / "NotInTheSubset.xml", f'<book title="NotInTheSubset"><pages>{pages}</pages></book>')
    corpus = prepare([manga109, *[folder] * (not inside_the_release)], tmp_path / "c")
    assert [(region.label, region.box) for region in corpus.pages[1].regions] == [("sfx", (0, 0, 60, 50))]
    (sound,) = corpus.pages[1].regions
    assert (sound.polygon, sound.words) == (((0, 0), (60, 0), (60, 50), (0, 50)), "ド")
    assert ["sfx" in page.annotated for page in corpus.pages] == [True, True, True, False, False]
    assert "dropped as a sound effect" in kinds(corpus) and "Baek" in corpus.sources[1].credit


def book(inner):
    return f'<book title="A"><pages><page index="0" width="400" height="280">{inner}</page></pages></book>'


SOUND = '<onomatopoeia id="2" x0="120" y0="100" x1="150" y1="100" x2="150" y2="150">ド</onomatopoeia>'


@pytest.fixture
def release(manga109):
    """As it has been shipped since 2023."""
    put(manga109 / "annotations_COO" / "A.xml", book(SOUND))
    put(manga109 / "annotations_Manga109Dialog" / "A.xml", book('<speaker_to_text id="2" text_id="1" speaker_id="3"/>'))
    put(manga109 / "annotations.v2020.12.18" / "A.xml", book(frame("text", 60, 160, 90, 190)))
    put(manga109 / "readme.txt", "Terms")
    return manga109


@pytest.mark.parametrize("named", ["folder", "parent", "zip", "annotations", "book", "both sets", "renamed sets"])
def test_the_2023_release_gives_its_current_boxes_and_its_sounds_once(release, tmp_path, named):
    if named == "renamed sets":
        (release / "annotations_COO").rename(release / "sounds")
        (release / "annotations_Manga109Dialog").rename(release / "COO")
    sources = {
        "parent": lambda: shutil.copytree(release, tmp_path / "downloads" / "Manga109s").parent,
        "zip": lambda: shutil.make_archive(tmp_path / "release", "zip", tmp_path, release.name),
        "annotations": lambda: release / "annotations",
        "book": lambda: release / "annotations" / "A.xml",
        "both sets": lambda: [release / "annotations", release / "annotations_COO"],
    }
    corpus = prepare(sources.get(named, lambda: release)(), tmp_path / "c")
    left = corpus.pages[1]
    assert [(r.label, r.box, r.words) for r in left.regions] == [
        ("text", (10, 10, 50, 90), "台詞"),
        ("sfx", (120, 100, 150, 150), "ド"),
    ]
    assert set(left.annotated) == {"panel", "sfx", "text"} and any("Baek" in s.credit for s in corpus.sources)
    if named == "folder":
        assert {note.page for note in corpus.notes if note.kind == "annotation set passed over"} == {
            "annotations.v2018.05.31",
            "annotations.v2020.12.18",
            "annotations_Manga109Dialog",
        }


def test_an_older_set_is_read_when_it_is_named_and_never_guessed(release, tmp_path):
    older = release / "annotations.v2020.12.18"
    assert boxes(prepare(older, tmp_path / "c").pages[1]) == [(60, 160, 90, 190), (120, 100, 150, 150)]
    (release / "annotations").rename(release / "annotations.v2021.12.30")
    with pytest.raises(UserError, match="Name one"):
        prepare(release, tmp_path / "d")
    with pytest.raises(UserError, match="holds no frames"):
        prepare(release / "annotations_Manga109Dialog", tmp_path / "d")


def test_faces_are_kept_only_when_asked_for(manga109, tmp_path):
    assert prepare(manga109, tmp_path / "c").labels == ("text", "panel")
    pages = prepare(manga109, tmp_path / "d", labels=["face"]).pages
    assert [region.box for page in pages for region in page.labelled("face")] == [(1, 1, 9, 9)]
    assert all("face" in page.annotated for page in pages)
