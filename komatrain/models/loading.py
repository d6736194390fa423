"""Any model file, ready to run. Each runtime is imported only for a file that needs it."""

from collections.abc import Mapping

from komatrain.errors import UserError, first_few
from komatrain.files import PathLike
from komatrain.models.info import Network
from komatrain.models.locating import require_model_file
from komatrain.models.ranker import onnx_file
from komatrain.models.ranker.onnx_file import Ranker
from komatrain.models.runtimes.onnx import OnnxNetwork, metadata_of, open_session
from komatrain.models.runtimes.tflite import TfliteNetwork


def load_model(model: PathLike, class_map: Mapping[str, str] | None = None) -> Network | Ranker:
    path = require_model_file(model)
    if path.suffix.lower() == ".tflite":
        return TfliteNetwork(path)
    if path.suffix.lower() == ".onnx":
        session = open_session(path)
        return Ranker(path, session) if onnx_file.METADATA_KEY in metadata_of(session) else OnnxNetwork(path, session)
    from komatrain.models.hardware import inference_hardware
    from komatrain.models.runtimes.pytorch import TorchNetwork
    from komatrain.models.weights import read_weights

    weights = read_weights(path, class_map)
    if not weights.info.labels:
        names = first_few(list(weights.model.names.values()), 8)
        raise UserError(
            f"None of {path}'s classes ({names}) is text, sfx or panel. Say which is with --map NAME=LABEL."
        )
    return TorchNetwork(weights, inference_hardware())


def load_detector(model: PathLike) -> Network:
    if isinstance(loaded := load_model(model), Ranker):
        raise UserError(f"{model} is a reading-order model. A detector is needed here.")
    return loaded


def load_ranker(model: PathLike) -> Ranker:
    if not isinstance(loaded := load_model(model), Ranker):
        raise UserError(f"{model} is a detector. A reading-order model is needed here, such as `order`.")
    return loaded
