"""Any model file, ready to run. Each runtime is imported only for a file that needs it."""

import re
from collections.abc import Mapping
from pathlib import Path

from komatrain.errors import UserError, first_few
from komatrain.files import PathLike
from komatrain.models.info import Network
from komatrain.models.locating import require_model_file
from komatrain.models.ranker import onnx_file
from komatrain.models.ranker.onnx_file import Ranker
from komatrain.models.runtimes.onnx import OnnxNetwork, metadata_of, open_session
from komatrain.models.runtimes.tflite import TfliteNetwork


def _require_device(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9][0-9]?))?", device):
        raise UserError(f"--device can't be {device!r}. Use auto, cpu, cuda, mps, or a card's number, as in cuda:1.")


def require_cpu(path: Path, device: str) -> None:
    _require_device(device)
    if device not in ("auto", "cpu"):
        raise UserError(f"--device {device} is for runs and weights, and {path} is an export, which runs on the CPU.")


def load_model(model: PathLike, class_map: Mapping[str, str] | None = None, device: str = "auto") -> Network | Ranker:
    """A ranker runs on the CPU, whatever the `device`."""
    _require_device(device)
    path = require_model_file(model)
    if path.suffix.lower() == ".tflite":
        require_cpu(path, device)
        return TfliteNetwork(path)
    if path.suffix.lower() == ".onnx":
        session = open_session(path)
        if onnx_file.METADATA_KEY in metadata_of(session):
            return Ranker(path, session)
        require_cpu(path, device)
        return OnnxNetwork(path, session)
    from komatrain.models.runtimes.pytorch import working_network
    from komatrain.models.weights import read_weights

    weights = read_weights(path, class_map)
    if not weights.info.labels:
        names = first_few(list(weights.model.names.values()), 8)
        raise UserError(
            f"None of {path}'s classes ({names}) is text, sfx or panel. Say which is with --map NAME=LABEL."
        )
    return working_network(weights, device)


def load_detector(model: PathLike, device: str = "auto") -> Network:
    if isinstance(loaded := load_model(model, device=device), Ranker):
        raise UserError(f"{model} is a reading-order model. A detector is needed here.")
    return loaded


def load_ranker(model: PathLike) -> Ranker:
    if not isinstance(loaded := load_model(model), Ranker):
        raise UserError(f"{model} is a detector. A reading-order model is needed here, such as `order`.")
    return loaded
