"""What a run reads: its corpus, its starting weights and their images, checked before anything is written."""

import dataclasses
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from komatrain.configs.schema import DetectorConfig, RunConfig
from komatrain.console import say
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.corpus.duplicates import with_content
from komatrain.datasets.io.images import address_of, load_page
from komatrain.datasets.io.slices import slices_of
from komatrain.errors import UserError, counted, first_few
from komatrain.files import PathLike
from komatrain.models.family import Start
from komatrain.models.locating import SHIPPED, starting_file
from komatrain.outputs import digest_of
from komatrain.pages import Page
from komatrain.runs.folder import RunFolder
from komatrain.runs.lineage import Lineage, Terms

Config = TypeVar("Config", bound=RunConfig)


def with_weights(config: DetectorConfig, weights: PathLike) -> DetectorConfig:
    return dataclasses.replace(config, model=dataclasses.replace(config.model, weights=str(weights)))


def _is_a_path(weights: str) -> bool:
    return weights not in SHIPPED and (os.path.isfile(weights) or starting_file(weights) is not None)


def with_absolute_paths(config: Config) -> Config:
    """The config as a run stores it, which means the same in any working directory."""
    for name, value, example in (("data", config.data, "CORPUS"), ("out", config.out, "RUN")):
        if not value:
            raise UserError(f"{name} isn't set. Add {name}={example} to the command.")
    config = dataclasses.replace(config, data=str(Path(config.data).resolve()), out=str(Path(config.out).resolve()))
    if isinstance(config, DetectorConfig) and _is_a_path(config.model.weights):
        # A link to a file keeps its name, since the suffix says which family's it is.
        path = Path(config.model.weights)
        place = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        config.model = dataclasses.replace(config.model, weights=str(place))
    return config


def checked_corpus(config: RunConfig) -> Corpus:
    if isinstance(config, DetectorConfig) and config.wandb.project and not importlib.util.find_spec("wandb"):
        raise UserError("wandb.project needs the wandb package: pip install wandb.")
    return Corpus.load(config.data)


def start_of(config: DetectorConfig, fetch: bool = True) -> Start:
    from komatrain.models.weights import starting_point

    name = config.model.weights
    if name not in SHIPPED:
        return starting_point(config, fetch)
    if RunFolder(name).exists and Path(name).resolve() != Path(config.out).resolve():
        say(f"model.weights={name} is the shipped model. For the run in this folder, write model.weights=./{name}.")
    return starting_point(with_weights(config, starting_file(name) or name), fetch)


def start_digest(config: RunConfig) -> str | None:
    """None for the shipped weights. They may change with a release, but their lineage doesn't, so a run may go on."""
    if not isinstance(config, DetectorConfig) or config.model.weights in SHIPPED:
        return None
    path = starting_file(config.model.weights)
    return digest_of(path.read_bytes()) if path else None


def starting_run(weights: str) -> RunFolder | None:
    """The run that `model.weights` names, itself or by its weights file."""
    path = None if weights in SHIPPED else starting_file(weights)
    for file in (path, path.resolve()) if path else ():
        run = RunFolder(file.parent)
        if run.exists and file in (run.best, run.last):
            return run
    return None


def input_files(config: RunConfig, corpus: Corpus) -> list[PathLike]:
    files = list(corpus.files)
    if isinstance(config, DetectorConfig) and _is_a_path(config.model.weights):
        files.append(config.model.weights)
        if run := starting_run(config.model.weights):
            files += run.files
    return files


def check_licences(config: RunConfig, lineage: Lineage, terms: Terms) -> None:
    if config.commercial:
        say(f"commercial=true checks the licences of the data only. {terms.notice}")
        lineage.require_commercial()


def require_images(pages: Sequence[Page], holder: Path, otherwise: str = "") -> None:
    """`holder` is the corpus or the run that lists the pages."""
    images = dict.fromkeys(one.image for page in pages for one in slices_of(page) if one.image)
    if missing := [image for image in images if not os.path.exists(image)]:
        raise UserError(
            f"{holder} lacks {counted(len(missing), 'image')} ({first_few(missing, 3)}). "
            f"If they moved, find them with `komatrain relink {holder} --images FOLDER`.{otherwise}"
        )


def _has_its_size(page: Page) -> bool:
    address = address_of(page)
    try:
        return page.content is not None and page.content.file_size == address.file_size()
    except OSError:
        return False


def changed_images(pages: Sequence[Page]) -> dict[str, str]:
    """Today's digest of each page whose image isn't the one that was prepared. A damaged image is refused.

    Preparing decoded every image, so only those whose size has changed since are read again.
    """
    doubtful = [one for page in pages for one in slices_of(page) if not _has_its_size(one)]
    for page in doubtful:
        load_page(page, 1 / 8)
    return {
        page.name: now.content.digest
        for page, now in zip(doubtful, with_content(doubtful), strict=True)
        if now.content and not (page.content and page.content.digest == now.content.digest)
    }
