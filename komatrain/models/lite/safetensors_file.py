"""A lite detector's file: safetensors, with komatrain's metadata and the network's shape in its header."""

from pathlib import Path

import msgspec
import safetensors
import safetensors.torch

from komatrain.errors import UserError
from komatrain.models.family import Weights
from komatrain.models.info import METADATA_KEY, parse_info
from komatrain.models.lite.architecture import Architecture
from komatrain.models.lite.network import LiteNetwork

ARCHITECTURE_KEY = "komatrain-lite"


def read_safetensors(path: Path) -> Weights:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        if not {METADATA_KEY, ARCHITECTURE_KEY} <= metadata.keys():
            raise UserError(f"{path} holds no komatrain detector. Give the best.safetensors of a run.")
        info = parse_info(metadata[METADATA_KEY], path)
        model = LiteNetwork(msgspec.json.decode(metadata[ARCHITECTURE_KEY], type=Architecture), len(info.classes))
        model.load_state_dict(safetensors.torch.load_file(path))
    except (safetensors.SafetensorError, msgspec.DecodeError, RuntimeError) as error:
        raise UserError(f"{path} is damaged ({str(error)[:200]}). Use another file.") from None
    return Weights(model.eval(), info)


def as_safetensors(weights: Weights) -> bytes:
    metadata = {METADATA_KEY: weights.info, ARCHITECTURE_KEY: weights.model.architecture}
    return safetensors.torch.save(
        weights.model.state_dict(), {key: msgspec.json.encode(value).decode() for key, value in metadata.items()}
    )
