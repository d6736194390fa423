"""A detector as an ONNX or TFLite file, with its metadata."""

import json
import logging
import re
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from komatrain.errors import UserError
from komatrain.geometry import Array
from komatrain.models.family import Weights
from komatrain.models.info import METADATA_KEY
from komatrain.models.registry import family_named
from komatrain.models.runtimes.onnx import as_planes
from komatrain.models.runtimes.tflite import METADATA_FILE, require_extra
from komatrain.models.weights import read_weights

OPSET = 17


def _metadata(weights: Weights, size: tuple[int, int], description: object) -> dict[str, Any]:
    return {
        "author": "komatrain",
        **family_named(weights.info.family).export_metadata(weights, size),
        "imgsz": [size[1], size[0]],
        METADATA_KEY: msgspec.json.encode(weights.info).decode(),
        "description": json.dumps(description),
    }


class _Calibration:
    def __init__(self, tiles: Sequence[Array]) -> None:
        self._feeds: Iterator[dict[str, Array]] = ({"images": as_planes(tile[None])} for tile in tiles)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def export_onnx(
    source: Path, out: Path, size: tuple[int, int], precision: str, tiles: Sequence[Array], description: object
) -> None:
    import onnx
    from onnxruntime import quantization
    from onnxruntime.transformers.float16 import convert_float_to_float16

    weights = read_weights(source)
    family = family_named(weights.info.family)
    module = family.decoder(weights.model)
    blank = torch.zeros(1, 3, size[1], size[0])
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        plain, small = Path(folder) / "fp32.onnx", Path(folder) / "int8.onnx"
        # The tracing exporter writes opset 17 itself; the newer one has to convert down to it.
        torch.onnx.export(
            module, (blank,), plain, input_names=["images"], output_names=["output0"], opset_version=OPSET, dynamo=False
        )
        model = onnx.load(plain)
        if precision == "fp16":
            # Half precision can't hold a pixel coordinate, so the decoding, which is outside the network, stays fp32.
            decoding = [node.name for node in model.graph.node if not node.name.startswith("/model/")]
            model = convert_float_to_float16(model, keep_io_types=True, node_block_list=decoding)
        if precision == "int8":
            # Quantising everything makes every score 0. The head's last convolutions set the boxes' precision.
            last = [node.name for node in model.graph.node if re.search(family.output_layers, node.name)]
            logging.disable(logging.WARNING)
            try:
                quantization.quantize_static(
                    plain,
                    small,
                    _Calibration(tiles),
                    op_types_to_quantize=["Conv"],
                    per_channel=True,
                    reduce_range=True,  # on x86 without VNNI, sums of full 8-bit weights overflow 16 bits
                    nodes_to_exclude=last,
                    activation_type=quantization.QuantType.QUInt8,
                )
            finally:
                logging.disable(logging.NOTSET)
            model = onnx.load(small)
    onnx.helper.set_model_props(
        model, {key: str(value) for key, value in _metadata(weights, size, description).items()}
    )
    out.write_bytes(model.SerializeToString())


def export_tflite(
    source: Path, out: Path, size: tuple[int, int], precision: str, tiles: Sequence[Array], description: object
) -> None:
    """In a process of its own: the converter patches torch, and is noisy."""
    require_extra("litert_torch")
    with tempfile.TemporaryDirectory() as folder:
        samples = Path(folder) / "tiles.npy"
        np.save(samples, np.stack(tiles))
        command = [
            sys.executable,
            "-m",
            "komatrain.export.tflite_converter",
            str(source),
            str(out),
            str(samples),
            precision,
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UserError(f"The TFLite converter failed: {result.stderr.strip()[-600:]}")
    with zipfile.ZipFile(out, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(METADATA_FILE, json.dumps(_metadata(read_weights(source), size, description)))
