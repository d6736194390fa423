import base64
import json
import shutil

import pytest
from PIL import Image

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.io.images import address_of, load_page
from komatrain.errors import UserError
from komatrain.workflows.prepare import prepare
from tests.support import coco, picture, put


def boxes(page):
    return [tuple(round(value, 1) for value in region.box) for region in page.regions]


def kinds(corpus):
    return [note.kind for note in corpus.notes]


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
    corpus = prepare(put(tmp_path / "Vol 1" / "panels.json", {"direction": " RTL", "pages": pages}), tmp_path / "c")
    assert [(page.name, [r.order for r in page.regions]) for page in corpus.pages] == [("Vol 1:1", [1, 0])]
    assert kinds(corpus) == ["unapproved page skipped"] and corpus.pages[0].direction == "rtl"


@pytest.mark.parametrize("as_volume", [True, False])
def test_mokuro_has_text_but_no_order(tmp_path, as_volume):
    own = {"img_width": 200, "img_height": 300, "blocks": [{"box": [10, 20, 60, 90], "lines": ["あ", "い"]}]}
    picture(tmp_path / "m" / "vol1" / "001.jpg")
    put(tmp_path / "m" / "_ocr" / "vol1" / "001.json", own)
    if as_volume:
        put(tmp_path / "m" / "vol1.mokuro", {"volume": "vol1", "pages": [own | {"img_path": "001.jpg"}]})
    (page,) = prepare(tmp_path / "m", tmp_path / "c").pages
    assert page.machine_made is True and page.regions[0].words == "あ\nい"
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


def test_a_title_on_two_lines_names_one_book(tmp_path):
    pages = [{"image": f"{n}.png", "panels": [{"box": [0, 0, 90, 90]}], "approved": True} for n in range(2)]
    for n in range(2):
        picture(tmp_path / f"{n}.png")
    corpus = prepare(put(tmp_path / "panels.json", {"book": "Vol 1\r\n  第二　巻", "pages": pages}), tmp_path / "c")
    assert [page.name for page in corpus.split("train", "val")] == ["Vol 1 第二　巻:0", "Vol 1 第二　巻:1"]


def test_windows_shift_jis_is_read_under_its_own_name_and_explained_under_the_other(tmp_path):
    def saved(encoding):
        image = (
            '<image name="①/1.png" width="99" height="99"><box label="セリフ" xtl="1" ytl="1" xbr="9" ybr="9"/></image>'
        )
        text = f'<?xml version="1.0" encoding="{encoding}"?><annotations>{image}</annotations>'
        (tmp_path / "a.xml").write_bytes(text.encode("cp932"))
        return tmp_path / "a.xml"

    with pytest.raises(UserError, match=r"a\.xml has characters that aren't in the encoding.*CP932"):
        prepare(saved("Shift_JIS"), tmp_path / "c", no_images=True)
    assert prepare(saved("CP932"), tmp_path / "c", no_images=True).pages[0].book == "①"


@pytest.mark.parametrize("format", [None, "coco"])
def test_an_unrelated_file_that_does_not_parse_is_passed_over_and_a_torn_export_is_not(tmp_path, capsys, format):
    put(tmp_path / "d" / "a.json", coco(["1.png"]))
    put(tmp_path / "d" / "settings.json", '{// editor\n"a": 1}')
    put(tmp_path / "d" / "empty.xml", "")
    assert boxes(prepare(tmp_path / "d", tmp_path / "c", no_images=True, format=format).pages[0]) == [(10, 10, 60, 90)]
    assert "settings.json" in capsys.readouterr().err
    whole = json.dumps(coco(["2.png"]))
    for torn in (whole[:-1].encode(), whole[:30].encode(), b"", whole.encode("utf-16")):
        (tmp_path / "d" / "b.json").write_bytes(torn)
        with pytest.raises(UserError, match=r"b\.json"):
            prepare(tmp_path / "d", tmp_path / "e", no_images=True, format=format)


def test_kumikos_own_panels_are_machine_made(tmp_path):
    pages = [{"filename": f"{n}.png", "size": [99, 99], "numbering": "ltr", "panels": [[1, 1, 50, 50]]} for n in "12"]
    corpus = prepare(put(tmp_path / "k.json", pages), tmp_path / "c", no_images=True)
    assert [page.machine_made for page in corpus.pages] == [True, True]


def test_labelme_keeps_outlines_and_words_and_tells_a_models_shapes(tmp_path):
    triangle = [[1, 1], [50, 5], [9, 60]]
    shapes = [
        {"label": "text", "points": triangle, "shape_type": "polygon", "description": "Hi"},
        {"label": "panel", "points": [[0, 0], [90, 90]], "shape_type": "rectangle", "score": 0.5},
    ]
    put(tmp_path / "d" / "1.json", {"imagePath": "1.png", "imageWidth": 99, "imageHeight": 99, "shapes": shapes})
    (page,) = prepare(tmp_path / "d", tmp_path / "c", no_images=True).pages
    assert [(r.polygon, r.words) for r in page.regions] == [(tuple(map(tuple, triangle)), "Hi"), (None, None)]
    assert page.machine_labels == {"panel"}


def test_cvats_own_models_are_told_by_class_until_someone_corrects_them(tmp_path):
    def image(number, *sources):
        drawn = "".join(f'<box label="{n}" source="{s}" xtl="1" ytl="1" xbr="9" ybr="9"/>' for n, s in sources)
        return f'<image name="{number}.png" width="99" height="99">{drawn}</image>'

    images = image(1, ("text", "auto"), ("panel", "manual")) + image(2, ("text", "auto"), ("panel", "semi-auto"))
    export = put(tmp_path / "a.xml", f"<annotations>{images}</annotations>")
    assert [p.machine_labels for p in prepare(export, tmp_path / "c", no_images=True).pages] == [{"text"}, set()]


def acbf(href, data=""):
    words = "<p>So <emphasis>very</emphasis> <strong>big</strong></p><p>isn't\n   it</p>"
    areas = f'<text-area points="1,1 50,5 9,60">{words}</text-area><text-area type="sound" points="1,1 9,1 9,9 1,9"/>'
    page = f'<page><image href="{href}"/><text-layer lang="en">{areas}</text-layer></page>'
    return f'<ACBF xmlns="http://www.acbf.info/xml/acbf/1.1"><body>{page}</body><data>{data}</data></ACBF>'


def test_acbf_keeps_outlines_and_words_and_finds_an_image_in_a_zip(tmp_path):
    picture(tmp_path / "x" / "p" / "1.png")
    shutil.make_archive(tmp_path / "d" / "pictures", "zip", tmp_path / "x")
    (page,) = prepare(put(tmp_path / "d" / "b.acbf", acbf("zip:pictures.zip!/p/1.png")), tmp_path / "c").pages
    assert [(r.label, r.polygon, r.words) for r in page.regions] == [
        ("text", ((1, 1), (50, 5), (9, 60)), "So very big\nisn't it"),
        ("sfx", None, None),
    ]
    assert (page.member, page.annotated) == ("p/1.png", ("text",))


@pytest.mark.parametrize("zipped", [False, True])
def test_acbf_with_embedded_images(tmp_path, zipped):
    data = picture(tmp_path / "1.png").read_bytes()
    binary = f'<binary id="p1.png" content-type="image/png">{base64.encodebytes(data).decode()}</binary>'
    source = put(tmp_path / "d" / "b.acbf", acbf("#p1.png", binary))
    if zipped:
        source = shutil.make_archive(tmp_path / "book", "zip", tmp_path / "d")
    prepare(source, tmp_path / "c")
    (page,) = Corpus.load(tmp_path / "c").pages
    assert (page.size, address_of(page).read_bytes()) == ((200, 300), data)
