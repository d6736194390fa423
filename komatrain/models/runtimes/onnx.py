"""ONNX files, run without torch."""

from pathlib import Path
from typing import Any

import numpy as np

from komatrain.errors import UserError
from komatrain.geometry import Array
from komatrain.models.info import exported_info

BUNDLE_KEY = "komatrain-bundle"
"""The metadata that marks a bundle. `inference/bundle.py` runs those."""


def open_session(path: Path) -> Any:
    """One thread a call: callers run a page on each core."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    try:
        return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise UserError(f"{path} isn't an ONNX model that can be run: {str(error)[:200]}") from None


def metadata_of(session: Any) -> dict[str, str]:
    return dict(session.get_modelmeta().custom_metadata_map)


def metadata_in(path: Path) -> dict[str, str]:
    """Without the time that a session takes to start. A file that is no ONNX model has none."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return {entry.key: entry.value for entry in onnx.load_model_from_string(path.read_bytes()).metadata_props}
    except DecodeError:
        return {}


def as_planes(tiles: Array) -> Array:
    """What an export takes: (tile, RGB, row, column), from 0 to 1."""
    return np.ascontiguousarray(tiles.transpose(0, 3, 1, 2), dtype=np.float32) / 255


class OnnxNetwork:
    batch = 1

    def __init__(self, path: Path, session: Any) -> None:
        if BUNDLE_KEY in metadata_of(session):
            raise UserError(
                f"{path} is a bundle, which only predict and evaluate take, and not beside other models. "
                "Give the models that went into it."
            )
        self._session, self.info = session, exported_info(metadata_of(session), path)
        height, width = session.get_inputs()[0].shape[2:]
        self.fixed_input: tuple[int, int] | None = (width, height)

    def __call__(self, tiles: Array) -> Array:
        return np.asarray(self._session.run(None, {"images": as_planes(tiles)})[0])
