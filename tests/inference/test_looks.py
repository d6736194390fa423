import cv2
import numpy as np
import pytest

from komatrain.datasets.page_scale import working_pixels
from komatrain.evaluation.operating_point import Scored
from komatrain.geometry import as_boxes, iou
from komatrain.inference.detection import detect, detect_pixels
from komatrain.inference.looks import with_coarse
from komatrain.models.info import DetectorInfo
from tests.black_boxes import boxes_picture
from tests.support import page


class SeesSomeSizes:
    """Finds black rectangles whose short side is in a range, as a detector finds lettering of some sizes."""

    fixed_input = None
    batch = 2

    def __init__(self, any_size=True):
        self.info = DetectorInfo(2, ("text",), 896, 0.5, any_size=any_size)
        self.pixels_seen = 0

    def __call__(self, tiles):
        self.pixels_seen += tiles[..., 0].size
        output = np.zeros((len(tiles), 5, 200), dtype=np.float32)
        for own, tile in zip(output, tiles, strict=True):
            stats = cv2.connectedComponentsWithStats((tile[..., 0] < 90).astype(np.uint8))[2][1:]
            for n, (x, y, width, height, _) in enumerate(stats):
                own[:, n] = x + width / 2, y + height / 2, width, height, 0.9 * (10 <= min(width, height) <= 70)
        return output


def picture(tmp_path, boxes, size):
    return page(image=str(boxes_picture(tmp_path / "p.png", *boxes, size=size)), size=size)


def found_on(network, one):
    return next(detect(network, [one]))["text"].above(0.5).boxes


def assert_exactly(found, boxes, least_iou=0.85):
    assert len(found) == len(boxes) and iou(as_boxes(boxes)[:, None], found).max(axis=1).min() > least_iou


@pytest.mark.parametrize("size", [(634, 896), (634, 5000)])
def test_small_large_and_huge_lettering_each_get_one_box(tmp_path, size):
    boxes = [(20, 20, 120, 70), (200, 30, 560, 190), (40, 300, 600, 750)]
    one = picture(tmp_path, boxes, size)
    assert_exactly(found_on(SeesSomeSizes(), one), boxes)
    assert_exactly(found_on(SeesSomeSizes(any_size=False), one), boxes[:1])
    kept = detect_pixels(SeesSomeSizes(), [(one, working_pixels(one, 896))], keep_scale=True)[0]["text"]
    assert_exactly(kept.above(0.5).boxes, boxes[:1])


def test_a_cut_out_is_not_blown_up_to_a_page(tmp_path):
    network = SeesSomeSizes(any_size=False)
    assert_exactly(found_on(network, picture(tmp_path, [(20, 15, 110, 45)], (130, 60))), [(20, 15, 110, 45)])


@pytest.mark.parametrize("fixed_input", [None, (640, 896)])
def test_pages_combined_in_one_image_are_looked_at_again_larger(tmp_path, fixed_input):
    boxes = [
        (x, y, x + 70, y + (50 if (x + y) % 4 else 20)) for x in range(50, 1800, 301) for y in range(50, 2600, 301)
    ]
    network = SeesSomeSizes()
    network.fixed_input = fixed_input
    assert_exactly(found_on(network, picture(tmp_path, boxes, (1902, 2688))), boxes, least_iou=0.8)


def test_an_ordinary_page_costs_under_a_sixth_more_pixels(tmp_path):
    one = picture(tmp_path, [(100, y, 220, y + 90) for y in range(50, 1700, 150)], (1268, 1792))
    plain, any_size = SeesSomeSizes(any_size=False), SeesSomeSizes()
    assert np.array_equal(found_on(plain, one), found_on(any_size, one))
    assert plain.pixels_seen < any_size.pixels_seen < plain.pixels_seen * 7 / 6


@pytest.mark.parametrize("seed", range(10))
def test_dropping_faint_boxes_first_changes_nothing_above_them(seed):
    """So `predict`, which drops them, agrees with validation, which keeps them for the search."""
    rng = np.random.default_rng(seed)

    def scattered(reach):
        corners = rng.uniform(0, reach, (30, 2))
        return Scored(np.hstack([corners, corners + rng.uniform(5, reach / 2, (30, 2))]), rng.random(30))

    fine, coarse = scattered(600), scattered(200)
    whole = with_coarse(fine, coarse, 3).above(0.3)
    pruned = with_coarse(fine.above(0.3), coarse.above(0.3), 3).above(0.3)
    assert np.array_equal(whole.boxes, pruned.boxes)


def test_sure_boxes_of_joined_balloons_stay_but_a_long_line_that_stops_short_does_not():
    coarse = Scored(as_boxes([(0, 0, 110, 40)]), np.array([0.95]))
    lobes = Scored(as_boxes([(0, 0, 200, 50), (120, 70, 330, 120)]), np.array([0.6, 0.6]))
    assert np.array_equal(with_coarse(lobes, coarse, 3).boxes, lobes.boxes)
    short = Scored(as_boxes([(0, 0, 270, 120)]), np.array([0.9]))
    assert with_coarse(short, coarse, 3).boxes.tolist() == [[0, 0, 330, 120]]


def test_a_sure_coarse_box_replaces_fragments_and_a_doubtful_one_does_not():
    fragments = Scored(as_boxes([(0, 0, 90, 60), (100, 0, 200, 60)]), np.array([0.4, 0.45]))
    whole = Scored(as_boxes([(0, 0, 70, 20)]), np.array([0.9]))
    assert with_coarse(fragments, whole, 3).boxes.tolist() == [[0, 0, 210, 60]]
    assert len(with_coarse(fragments, Scored(whole.boxes, np.array([0.5])), 3).boxes) == 2
