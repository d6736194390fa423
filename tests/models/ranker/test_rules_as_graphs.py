import ndonnx as ndx
import numpy as np
import onnxruntime

from komatrain.datasets.generated.order_pages import layout_pages
from komatrain.geometry import boxes_of
from komatrain.models.ranker.grids import BY_LAYOUT
from komatrain.models.ranker.onnx_file import ranker_inputs
from komatrain.models.ranker.text_order import text_places


def as_graph(function, **shapes):
    inputs = {name: ndx.argument(shape=shape, dtype=ndx.float32) for name, shape in shapes.items()}
    outputs = function(ndx, *(one[None, ...] for one in inputs.values()))
    model = ndx.build(inputs, {f"output{number}": one for number, one in enumerate(outputs)})
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda *given: session.run(None, dict(zip(shapes, given, strict=True)))


def require_agreement(function, graph, *inputs):
    outputs = function(np, *(one[None] for one in inputs))
    assert [one.tolist() for one in graph(*inputs)] == [one.tolist() for one in outputs]
    assert sorted(outputs[0][0]) == list(range(len(inputs[0])))


def test_text_order_is_a_graph_that_agrees_with_numpy():
    graph = as_graph(text_places, texts=("t", 4), panels=("p", 4), size=(2,), rtl=(), in_columns=())
    rng = np.random.default_rng(0)
    for number, page in enumerate(layout_pages(200, 1)):
        panels, size, rtl = ranker_inputs(page, boxes_of(page.regions))
        corners = rng.integers(0, size, (1 + number % 19, 2))
        texts = np.hstack([corners, corners + rng.integers(0, 200, corners.shape)]).astype(np.float32)
        kept = rng.random(len(panels)) < (0, 0.7, 1)[number % 3]
        require_agreement(text_places, graph, texts, panels[kept], size, rtl, np.array(number % 2, np.float32))


def test_reading_a_grid_is_a_graph_that_agrees_with_numpy():
    def outputs(*inputs):
        return [rule(*inputs) for rule in BY_LAYOUT.values()]

    graph = as_graph(outputs, boxes=("p", 4), size=(2,), rtl=(), places=("p",))
    for page in layout_pages(100, 1, ["grid", "columns", "tiers", "spread"]):
        places = np.arange(len(page.regions), dtype=np.float32)
        require_agreement(outputs, graph, *ranker_inputs(page, boxes_of(page.regions)), places)
