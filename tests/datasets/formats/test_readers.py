import json
import shutil

import pytest
from PIL import Image

from komatrain.errors import UserError
from komatrain.workflows.prepare import prepare
from tests.support import coco, picture, put


def boxes(page):
    return [tuple(round(value, 1) for value in region.box) for region in page.regions]


def kinds(corpus):
    return [note.kind for note in corpus.notes]


def frame(tag, *box):
    return f'<{tag} id="1" xmin="{box[0]}" ymin="{box[1]}" xmax="{box[2]}" ymax="{box[3]}"/>'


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
    assert [(page.annotated, page.regions) for page in empty] == [(("panel", "text"), ())] * 2
    assert kinds(corpus) == ["over the gutter", "over the gutter, spread kept whole"]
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
    assert ["sfx" in page.annotated for page in corpus.pages] == [True, True, True, False, False]
    assert "dropped as a sound effect" in kinds(corpus) and "Baek" in corpus.sources[1].credit


def test_cvat_shapes_become_upright_boxes_and_an_empty_page_is_unknown(tmp_path):
    shapes = """
        <box label="Frame" xtl="40" ytl="100" xbr="140" ybr="120" rotation="90">
            <attribute name="order">5</attribute></box>
        <ellipse label="Frame" cx="100" cy="100" rx="40" ry="10" rotation="90">
            <attribute name="order">2</attribute></ellipse>
        <polygon label="TEXT" points="10,10;250,20;30,60"/> <box label="TEXT" xtl="90" ytl="80" xbr="50" ybr="40"/>
        <points label="TEXT" points="1,1"/>"""
    images = (
        f'<image name="p2.png" width="200" height="300">{shapes}</image><image '
        'name="p10.png" width="200" height="300"/>'
    )
    export = put(
        tmp_path / "annotations.xml",
        f"\ufeff<annotations><meta><task><name>Vol 1</name></task></meta>\r\n{images}</annotations>",
    )
    with pytest.raises(UserError, match="--direction"):
        prepare(export, tmp_path / "c", no_images=True)
    corpus = prepare(export, tmp_path / "c", no_images=True, direction="ltr")
    labelled, empty = corpus.pages
    assert boxes(labelled) == [(80, 60, 100, 160), (90, 60, 110, 140), (10, 10, 200, 60), (50, 40, 90, 80)]
    assert ([region.order for region in labelled.regions], labelled.book, empty.annotated) == (
        [1, 0, None, None],
        "Vol 1",
        (),
    )
    assert sorted(kinds(corpus)) == ["clipped", "empty, so unknown", "not a box"]
    assert prepare(export, tmp_path / "d", no_images=True, direction="ltr", empty="negative").pages[1].annotated == (
        "panel",
        "text",
    )


def test_label_studio_turns_about_the_corner_and_tells_skipped_from_empty(tmp_path):
    value = {"x": 50, "y": 10, "width": 20, "height": 10, "rotation": 90, "rectanglelabels": ["text"]}
    result = {"type": "rectanglelabels", "value": value, "original_width": 200, "original_height": 300}
    annotations = [[{"result": [result]}], [{"result": []}], [{"result": [], "was_cancelled": True}], []]
    tasks = [
        {"data": {"image": f"/data/upload/1/{9 - n}bcdef12-p%20{n}.png"}, "annotations": own}
        for n, own in enumerate(annotations)
    ]
    tasks[3]["predictions"] = [{"result": [result]}]
    for n in range(4):
        picture(tmp_path / "scans" / f"p {n}.png")
    pages = prepare(put(tmp_path / "export" / "e.json", tasks), tmp_path / "c", images=tmp_path / "scans").pages
    assert boxes(pages[0]) == [(70, 30, 100, 70)]
    assert [page.annotated for page in pages] == [("text",), ("text",), (), ()]


def test_yolo_pairs_labels_by_folder_and_names_a_bad_line(tmp_path):
    put(tmp_path / "d" / "data.yaml", "names: [panel]\ntrain: ../wrong")
    for book, x in (("a", 0.25), ("b", 0.75)):
        picture(tmp_path / "d" / "images" / "train" / book / "001.png")
        label = put(tmp_path / "d" / "labels" / "train" / book / "001.txt", f"\ufeff0 {x} 0.5 0.5 0.2\r\n")
    picture(tmp_path / "d" / "images" / "train" / "b" / "002.png")
    pages = prepare(tmp_path / "d" / "data.yaml", tmp_path / "c").pages
    assert [(page.name, boxes(page), page.annotated) for page in pages] == [
        ("a:0", [(0, 120, 100, 180)], ("panel",)),
        ("b:0", [(100, 120, 200, 180)], ("panel",)),
        ("b:1", [], ()),
    ]
    put(label, "0 0.5 0.5 0.1 0.1\n0 100 150 20 20")
    with pytest.raises(UserError, match=r"001.txt, line 2.*fractions"):
        prepare(tmp_path / "d", tmp_path / "e")


def test_inkwell_skips_and_counts_unapproved_pages(tmp_path):
    panels = [{"box": [0, 0, 90, 90], "order": 1}, {"box": [100, 0, 190, 90], "order": 0}]
    pages = [{"image": f"{n}.png", "panels": panels, "approved": n == 1} for n in range(2)]
    picture(tmp_path / "Vol 1" / "1.png")
    corpus = prepare(put(tmp_path / "Vol 1" / "panels.json", {"direction": "rtl", "pages": pages}), tmp_path / "c")
    assert [(page.name, [r.order for r in page.regions]) for page in corpus.pages] == [("Vol 1:1", [1, 0])]
    assert kinds(corpus) == ["unapproved page skipped"]


@pytest.mark.parametrize("as_volume", [True, False])
def test_mokuro_has_text_but_no_order(tmp_path, as_volume):
    own = {"img_width": 200, "img_height": 300, "blocks": [{"box": [10, 20, 60, 90]}]}
    picture(tmp_path / "m" / "vol1" / "001.jpg")
    put(tmp_path / "m" / "_ocr" / "vol1" / "001.json", own)
    if as_volume:
        put(tmp_path / "m" / "vol1.mokuro", {"volume": "vol1", "pages": [own | {"img_path": "001.jpg"}]})
    (page,) = prepare(tmp_path / "m", tmp_path / "c").pages
    assert (page.name, boxes(page), page.regions[0].order, page.annotated) == (
        "vol1:0",
        [(10, 20, 60, 90)],
        None,
        ("text",),
    )


def test_a_zip_is_read_in_place_without_its_litter(tmp_path):
    put(tmp_path / "x" / "annotations" / "instances.json", coco(["本 [1]/1.png"]))
    put(tmp_path / "x" / "__MACOSX" / "._instances.json", "junk")
    picture(tmp_path / "x" / "images" / "本 [1]" / "1.png")
    archive = shutil.make_archive(tmp_path / "export", "zip", tmp_path / "x")
    (page,) = prepare(archive, tmp_path / "c").pages
    assert (page.image, page.member, page.book) == (archive, "images/本 [1]/1.png", "本 [1]")


def test_xml_entities_are_not_expanded(tmp_path):
    secret = put(tmp_path / "secret.txt", "text")
    voc = (
        f'<!DOCTYPE a [<!ENTITY e SYSTEM "{secret.as_uri()}">]><annotation><object><name>'
        "&e;</name></object></annotation>"
    )
    with pytest.raises(UserError, match="entities"):
        prepare(put(tmp_path / "p.xml", voc), tmp_path / "c", no_images=True)


def test_one_torn_file_among_many_is_named(tmp_path):
    page = json.dumps({"imagePath": "1.png", "imageWidth": 9, "imageHeight": 9, "shapes": []})
    put(tmp_path / "d" / "1.json", page)
    put(tmp_path / "d" / "2.json", page[:-9])
    with pytest.raises(UserError, match=r"2\.json"):
        prepare(tmp_path / "d", tmp_path / "c", no_images=True)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("name", ["1.png", "1.jpg"])
def test_boxes_labelled_before_exif_rotation_are_turned_with_the_pixels(tmp_path, orientation, name):
    from komatrain.datasets.io.images import load_page

    stored, exif = Image.new("L", (200, 300), 255), Image.Exif()
    stored.paste(0, (10, 10, 60, 90))
    exif[274] = orientation
    stored.save(tmp_path / name, exif=exif)
    (page,) = prepare(put(tmp_path / "a.json", coco([name])), tmp_path / "c").pages
    assert Image.fromarray(load_page(page) < 128).getbbox() == boxes(page)[0]


def test_boxes_scale_to_an_image_of_the_same_shape_and_no_other(tmp_path):
    export = put(tmp_path / "a.json", coco(["1.png"]))
    picture(tmp_path / "1.png", (400, 600))
    assert boxes(prepare(export, tmp_path / "c").pages[0]) == [(20, 20, 120, 180)]
    for size in ((400, 400), (300, 200)):
        picture(tmp_path / "1.png", size)
        with pytest.raises(UserError, match="200 x 300 px"):
            prepare(export, tmp_path / "d")
