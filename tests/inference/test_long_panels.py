import cv2
import numpy as np
import pytest

from komatrain.evaluation.operating_point import Scored
from komatrain.geometry import as_boxes, iou
from komatrain.inference.long_panels import parted_at_scenes

WIDTH = 400
TINTS = (200, 60, 60), (50, 160, 70), (60, 70, 210), (220, 200, 40)


def art(rng, rows, tint):
    blots = cv2.resize(rng.normal(0, 18, (rows // 20, WIDTH // 20, 3)), (WIDTH, rows))
    return (blots + tint).clip(0, 255).astype(np.uint8)


def parts_of(pixels):
    return parted_at_scenes(Scored(as_boxes([(0, 0, WIDTH, len(pixels))]), np.array([0.8])), pixels)


@pytest.mark.parametrize("paper", [255, 0, 230])
@pytest.mark.parametrize(("gap", "balloon"), [(0, False), (30, False), (300, False), (120, True)])
def test_a_chain_of_scenes_is_parted(paper, gap, balloon):
    rng = np.random.default_rng(gap)
    pixels = np.full((4 * 600 + 3 * gap, WIDTH, 3), paper, dtype=np.uint8)
    boxes = [(0, n * (600 + gap), WIDTH, n * (600 + gap) + 600) for n in range(4)]
    for (_, top, _, bottom), tint in zip(boxes, TINTS, strict=True):
        pixels[top:bottom] = art(rng, 600, tint if gap == 0 else TINTS[0])
    if balloon:
        for colour, pen in (((255, 255, 255), -1), ((0, 0, 0), 3)):
            cv2.ellipse(pixels, (200, 660), (100, 110), 0, 0, 360, colour, pen)
    parts = parts_of(pixels)
    assert parts.scores.tolist() == [0.8] * 4 and iou(parts.boxes, as_boxes(boxes)).min() > 0.95


def test_one_long_picture_stays_whole():
    painted = art(np.random.default_rng(0), 2400, TINTS[0])
    framed = cv2.rectangle(np.full((2400, WIDTH), 255, dtype=np.uint8), (1, 1), (WIDTH - 2, 2398), 0, 2)
    for pixels in (painted, framed):
        assert np.allclose(parts_of(pixels).boxes, [(0, 0, WIDTH, 2400)])
