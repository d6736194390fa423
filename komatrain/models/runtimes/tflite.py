"""TFLite files. As Ultralytics expects, their boxes are fractions of the input, and their metadata an appended ZIP."""

import importlib.util
import json
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from komatrain.errors import UserError
from komatrain.geometry import Array
from komatrain.models.info import exported_info
from komatrain.models.runtimes.onnx import as_planes

METADATA_FILE = "metadata.json"


def require_extra(module: str) -> None:
    if not importlib.util.find_spec(module):
        raise UserError('TFLite needs the optional extra: in komatrain\'s folder, run pip install ".[tflite]".')


class TfliteNetwork:
    batch = 1

    def __init__(self, path: Path) -> None:
        require_extra("ai_edge_litert")
        metadata = {}
        with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
            metadata = json.loads(archive.read(METADATA_FILE))
        self.info = exported_info(metadata, path)
        height, width = metadata["imgsz"]
        self.fixed_input: tuple[int, int] | None = (width, height)
        self._scale, self._model = (width, height) * 2, path.read_bytes()
        self._idle: list[Any] = []

    def _interpreter(self) -> Any:
        """An interpreter holds its tensors, so each call has one to itself. Threads come and go, and these stay."""
        from ai_edge_litert.interpreter import Interpreter

        with suppress(IndexError):
            return self._idle.pop()
        interpreter = Interpreter(model_content=self._model, num_threads=1)
        interpreter.allocate_tensors()
        return interpreter

    def __call__(self, tiles: Array) -> Array:
        interpreter = self._interpreter()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], as_planes(tiles))
        interpreter.invoke()
        output: Array = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        self._idle.append(interpreter)
        output[:, :4] *= [[side] for side in self._scale]
        return output
