"""`komatrain preview`: training samples as the model sees them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from komatrain.configs.loading import load_config, recipe_files
from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.io.images import encode, resized
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.datasets.training.sampler import DrawOrder
from komatrain.errors import UserError
from komatrain.files import PathLike, write_file
from komatrain.geometry import Array
from komatrain.models.family import Start
from komatrain.outputs import OutputFolder, Outputs
from komatrain.trainers.inputs import input_files, start_of
from komatrain.trainers.plan import Plan, make_plan

COLUMNS = 6
ROWS = 4
LONGEST_SIDE = 400
FILE_NAME = "preview.png"


def _sheet(config: DetectorConfig, plan: Plan, start: Start) -> Array:
    maker = BatchMaker(plan.train, config, start.family.input_rules)
    order = DrawOrder(plan.train, config.train, plan.generated, config.seed)
    batch = maker(Draw(0, 0, 0, tuple(np.resize(order.epoch(0), COLUMNS * ROWS).tolist()), mosaic=True))
    for sample, x0, y0, x1, y1, number in batch.boxes.round().astype(int).tolist():
        cv2.rectangle(batch.pixels[sample], (x0, y0), (x1, y1), plan.info.spec(maker.labels[number]).colour, 2)
    height, width = batch.pixels.shape[1:3]
    scale = min(1, LONGEST_SIDE / max(width, height))
    cells = [resized(pixels, round(width * scale), round(height * scale)) for pixels in batch.pixels]
    framed = [np.pad(cell, ((3, 3), (3, 3), (0, 0))) for cell in cells]
    return np.vstack([np.hstack(framed[row * COLUMNS :][:COLUMNS]) for row in range(ROWS)])


def preview(recipe: PathLike, overrides: Sequence[str] = (), *, overwrite: bool = False) -> Path:
    """Draw the first samples of training, with their boxes, to `out`, or to preview.png in that folder."""
    config = load_config(recipe, overrides)
    if not isinstance(config, DetectorConfig) or not config.data:
        raise UserError("preview needs a detector's recipe, such as text or panel, and data=CORPUS.")
    named = Path(config.out or FILE_NAME)
    names_a_file = named.suffix.lower() in (".png", ".jpg")
    corpus = Corpus.load(config.data)
    outputs = Outputs([*input_files(config, corpus), *recipe_files(recipe)], overwrite)
    out = outputs.file(named if names_a_file else named / FILE_NAME)
    start = start_of(config, fetch=False)
    plan = make_plan(config, corpus, start)
    outputs.protect(plan.corpus.files)
    picture = encode(_sheet(config, plan, start), out.suffix.lower())
    if not names_a_file:
        OutputFolder(out.parent).claim([FILE_NAME])
    write_file(out, picture)
    return out
