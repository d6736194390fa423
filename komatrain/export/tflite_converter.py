"""The process that converts a detector to TFLite. `writers` starts it."""

import sys
from pathlib import Path

import numpy as np
import torch

from komatrain.models.registry import family_named
from komatrain.models.runtimes.onnx import as_planes
from komatrain.models.weights import read_weights


class _InFractions(torch.nn.Module):
    def __init__(self, decoded: torch.nn.Module, classes: int, width: int, height: int) -> None:
        super().__init__()
        self.decoded = decoded
        self.scale = torch.nn.Buffer(1 / torch.tensor([width, height, width, height, *[1.0] * classes])[:, None])

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.decoded(images) * self.scale
        return output


def convert(source: str, out: str, samples: str, precision: str) -> None:
    import litert_torch

    weights = read_weights(Path(source))
    tiles = np.load(samples)
    decoder = family_named(weights.info.family).decoder(weights.model)
    module = _InFractions(decoder, len(weights.info.classes), tiles.shape[2], tiles.shape[1]).eval()
    litert_torch.convert(module, (torch.from_numpy(as_planes(tiles[:1])),)).export(out)
    if precision == "int8":
        from ai_edge_quantizer import qtyping, quantizer

        # Convolutions only: in 8 bits throughout, the decoding is off by many pixels.
        shrinker = quantizer.Quantizer(out)
        shrinker.add_static_config(".*", qtyping.TFLOperationName.CONV_2D, activation_num_bits=8, weight_num_bits=8)
        ranges = shrinker.calibrate({"serving_default": [{"args_0": as_planes(tile[None])} for tile in tiles]})
        shrinker.quantize(ranges).export_model(out, overwrite=True)


if __name__ == "__main__":
    convert(*sys.argv[1:])
