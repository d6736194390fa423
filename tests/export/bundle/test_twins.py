"""Each part of the graph against the NumPy code that `predict` runs, on seeded random input."""

import cv2
import ndonnx as ndx
import numpy as np
import onnxruntime
import pytest

from komatrain.datasets.io.images import is_blank, resized
from komatrain.datasets.page_scale import working_pixels
from komatrain.evaluation.operating_point import Scored
from komatrain.export.bundle import pictures, scenes, tiles
from komatrain.export.bundle.tracing import chosen, constant, length, vector
from komatrain.geometry import POLICIES, as_boxes, intersection, pad, short_side
from komatrain.inference import tiling
from komatrain.inference.long_panels import parted_at_scenes
from komatrain.models.pruning import pruned
from tests.inference.test_long_panels import TINTS, WIDTH, art
from tests.support import page


def as_graph(function, dtype=np.float32, **shapes):
    inputs = {
        name: ndx.argument(shape=shape, dtype=ndx.from_numpy_dtype(np.dtype(dtype))) for name, shape in shapes.items()
    }
    model = pruned(ndx.build(inputs, {"output": function(*inputs.values())}))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda *given: session.run(None, {n: np.asarray(one, dtype) for n, one in zip(shapes, given, strict=True)})[
        0
    ]


def as_planes(pixels):
    return pixels.transpose(2, 0, 1) / 255


def assert_same_rows(rows, expected, tolerance):
    assert len(rows) == len(expected)
    distances = abs(rows[:, None] - expected).max(axis=2)
    assert not len(rows) or max(distances.min(axis=0).max(), distances.min(axis=1).max()) <= tolerance


def test_a_page_of_any_size_is_resized_as_predict_does_it(tmp_path):
    def working(pixels):
        return pictures.working_picture(pixels, vector(length(pixels, 1), length(pixels)), constant(64))

    graph, rng = as_graph(working, np.uint8, pixels=("h", "w", 3)), np.random.default_rng(0)
    for width, height in [(1, 1), (1, 90), (45, 64), (700, 1001), *rng.integers(2, 400, (40, 2)).tolist()]:
        pixels = rng.integers(0, 256, (height, width, 3), dtype=np.uint8)
        cv2.imwrite(str(tmp_path / "page.png"), pixels[..., ::-1])
        expected = as_planes(working_pixels(page(image=str(tmp_path / "page.png"), size=(width, height)), 64))
        levels = abs(graph(pixels) - expected) * 255  # a last row or column may be padded a little differently
        assert levels[:, :-1, :-1].max(initial=0) < 2.5 and levels.mean() < 1.5, (width, height)


def test_blank_tiles_are_the_same_ones():
    graph, rng = as_graph(pictures.has_ink, picture=(3, "h", "w")), np.random.default_rng(0)
    paper = (230 + rng.integers(-6, 7, (70, 50, 3))).astype(np.uint8)
    dotted = cv2.circle(paper.copy(), (24, 41), 2, (0, 0, 0), -1)
    assert [not graph(as_planes(one)) for one in (paper, dotted)] == [is_blank(paper), is_blank(dotted)] == [1, 0]


@pytest.mark.parametrize("policy", POLICIES)
def test_padding(policy):
    graph = as_graph(lambda boxes, window: pad(boxes, window, policy, 0.4), boxes=("n", 4), window=(4,))
    rng, window = np.random.default_rng(0), (0, 0, 900, 1200)
    for count in range(1, 40):
        corners = rng.integers(0, 700, (count, 2))
        boxes = np.hstack([corners, corners + rng.integers(1, 200, (count, 2))]).astype(float)
        assert np.allclose(graph(boxes, window), pad(boxes, window, policy, 0.4), atol=0.01)


def test_strips_and_spreads_are_tiled_and_stitched_alike():
    def stitched(seen, size, is_spread):
        own = tiles.tiles_for(size, is_spread > 0, ndx.asarray(False), 320)
        return tiles.stitched(own, lambda box: chosen(seen[:, 4:], ndx.sum(abs(seen[:, :4] - box), axis=1) == 0))

    graph, rng = as_graph(stitched, seen=("n", 10), size=(2,), is_spread=()), np.random.default_rng(0)
    for number in range(90):
        size = [(226, int(rng.integers(500, 4000))), (int(rng.integers(500, 4000)), 226), (451, 320)][number % 3]
        own = tiling.tiles_for(*size, number % 3 == 2, 320)
        corners = rng.uniform(0, size, (12, 2))
        regions, found = np.hstack([corners, corners + rng.uniform(10, np.divide(size, 3), (12, 2))]), []
        for tile in own:
            boxes = intersection(regions + rng.normal(0, 1, regions.shape), np.array(tile.box))
            boxes = boxes[(short_side(boxes) > 1) & (rng.random(12) < 0.9)]
            found.append(Scored(boxes, rng.uniform(0.05, 1, len(boxes))))
        seen = [
            (*tile.box, *box, score, 0)
            for tile, one in zip(own, found, strict=True)
            for box, score in zip(one.boxes, one.scores, strict=True)
        ]
        expected = tiling.stitch(own, found)
        rows = graph(seen, size, number % 3 == 2)
        assert_same_rows(rows[:, :5], np.column_stack([expected.boxes, expected.scores]), 0.01)


def test_long_panels_are_parted_at_the_same_scenes():
    graph = as_graph(lambda found, picture: scenes.parted_at_scenes(found, 0, picture), found=("n", 6), p=(3, "h", "w"))
    rng, counts = np.random.default_rng(0), set()
    for number in range(24):
        gap = np.full((rng.choice([0, 3, 30, 300]), WIDTH, 3), rng.choice([0, 230, 255]), dtype=np.uint8)
        pieces = [art(rng, rng.integers(40, 1200), TINTS[rng.integers(1 + number % 4)]) for _ in range(4)]
        pixels = np.vstack([one for piece in pieces for one in (piece, gap)]) if number else np.zeros((2000, WIDTH, 3))
        # Whole blocks of the small picture, so that rounding can't tip a row over.
        small = resized(pixels.astype(np.uint8), 96, len(pixels) // 4)
        pixels = small.repeat(4, axis=0).repeat(4, axis=1)
        boxes = as_boxes([(rng.integers(40), rng.integers(99), 381, len(pixels) - rng.integers(99)), (5, 5, 90, 300)])
        expected = parted_at_scenes(Scored(boxes, np.array([0.8, 0.6])), pixels)
        rows = graph(np.column_stack([boxes, (0.8, 0.6), (0, 0)]), as_planes(pixels))
        assert_same_rows(rows[:, :5], np.column_stack([expected.boxes, expected.scores]), 0.01)
        counts.add(len(rows))
    assert counts >= {2, 3, 4, 5}
