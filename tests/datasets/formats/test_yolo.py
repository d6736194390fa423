import pytest

from komatrain.errors import UserError
from komatrain.workflows.prepare import prepare
from tests.support import picture, put

BOX = "0 .5 .5 .2 .2"


def dataset(root, rows, config="", label="labels/a.txt", image="images/a.png"):
    picture(root / image, (100, 140))
    put(root / label, rows)
    return put(root / "data.yaml", f"names: [text]\n{config}").parent


def only_page(source, tmp_path):
    (page,) = prepare(source, tmp_path / "c").pages
    return page


@pytest.mark.parametrize(
    ("root", "label", "image"),
    [
        ("images/d", "a.txt", "a.png"),
        ("images/d", "labels/a.txt", "images/a.png"),
        ("images", "train/labels/a.txt", "train/images/a.png"),
        ("images", "b/a.txt", "b/a.png"),
        ("d", "labels/images/a.txt", "images/images/a.png"),
        ("d", "Labels/a.TXT", "Images/a.PNG"),
        ("d", "labels/test.txt", "images/test.png"),
    ],
)
def test_labels_meet_their_images_whatever_the_names(tmp_path, root, label, image):
    page = only_page(dataset(tmp_path / root, BOX, label=label, image=image), tmp_path)
    assert (page.image, page.regions[0].box) == (str(tmp_path / root / image), (40, 56, 60, 84))


@pytest.mark.parametrize(
    ("shape", "rest", "by_model"),
    [("[2, 2]", ".45 .45 .55 .55", False), ("[1, 3]", ".45 .45 2", False), ("[1, 3]", ".45 .45 .9 .7", True)],
)
def test_keypoints_are_no_polygon(tmp_path, shape, rest, by_model):
    page = only_page(dataset(tmp_path / "d", f"{BOX} {rest}", f"kpt_shape: {shape}"), tmp_path)
    assert (page.regions[0].box, page.regions[0].polygon, page.machine_made) == ((40, 56, 60, 84), None, by_model)


@pytest.mark.parametrize("newline", ["\r", "\r\n"])
def test_any_line_ending(tmp_path, newline):
    root = dataset(tmp_path / "d", f"{BOX}{newline}{BOX}")
    (root / "data.yaml").write_bytes(f"nc: 1{newline}names: [text]".encode())
    assert len(only_page(root, tmp_path).regions) == 2


def test_a_polygon_is_kept_in_pixels(tmp_path):
    (region,) = only_page(dataset(tmp_path / "d", "0 .1 .1 .5 .2 .3 .5"), tmp_path).regions
    assert (region.box, region.polygon) == ((10, 14, 50, 70), ((10, 14), (50, 28), (30, 70)))


@pytest.mark.parametrize("last", ["7", "-1", "nan"])
def test_a_sixth_column_must_be_a_score(tmp_path, last):
    assert only_page(dataset(tmp_path / "d", f"{BOX} 0.8"), tmp_path).machine_made is True
    with pytest.raises(UserError, match=r"a\.txt, line 2: .*no score"):
        prepare(dataset(tmp_path / "d", f"{BOX}\n{BOX} {last}"), tmp_path / "e")
