"""Ultralytics' COCO-trained weights, downloaded once."""

import http.client
from pathlib import Path

import torch

from komatrain.console import say
from komatrain.errors import UserError
from komatrain.files import cache_folder, replacing
from komatrain.runs.folder import is_whole_archive

PRETRAINED_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0/"


def downloaded(name: str) -> Path:
    path = cache_folder() / "weights" / name
    if path.exists():
        return path
    say(f"Downloading {name} from Ultralytics.")
    try:
        with replacing(path) as scratch:
            torch.hub.download_url_to_file(PRETRAINED_URL + name, str(scratch), progress=False)
            if not is_whole_archive(scratch):
                raise OSError("what arrived fails its checksums")
    except (OSError, http.client.HTTPException) as error:
        raise UserError(
            f"model.weights={name} couldn't be downloaded ({error}). Put the file at {path}, give its path, "
            f"or set model.weights={Path(name).stem}.yaml to train without pretraining."
        ) from None
    return path
