"""A detector's network as ONNX, for pictures of any size."""

import io
import warnings

import onnx
import torch

from komatrain.models.family import Weights
from komatrain.models.registry import family_named

OPSET = 20
"""The tracing exporter's newest."""


def network_graph(weights: Weights) -> onnx.ModelProto:
    module = family_named(weights.info.family).decoder(weights.model)
    written = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            (torch.zeros(1, 3, 96, 64),),
            written,  # type: ignore[arg-type]
            input_names=["images"],
            output_names=["output"],
            dynamic_axes={"images": {2: "rows", 3: "columns"}, "output": {2: "candidates"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_model_from_string(written.getvalue())
