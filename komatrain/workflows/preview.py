"""`komatrain preview`: training samples as the model sees them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from komatrain.configs.loading import load_config
from komatrain.configs.schema import DetectorConfig
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.io.images import encode, resized
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.datasets.training.sampler import DrawOrder
from komatrain.errors import UserError
from komatrain.files import PathLike, refuse_existing, write_file
from komatrain.labels import spec_of
from komatrain.models.weights import starting_point
from komatrain.trainers.plan import make_plan

COLUMNS, ROWS, LONGEST_SIDE = 6, 4, 400


def preview(recipe: PathLike, overrides: Sequence[str] = (), *, overwrite: bool = False) -> Path:
    """Draw the first samples of training, with their boxes, to `out`."""
    config = load_config(recipe, overrides)
    if not isinstance(config, DetectorConfig) or not config.data:
        raise UserError("preview needs a detector's recipe, such as text or panel, and data=CORPUS.")
    out = Path(config.out or "preview.png")
    out = out if out.suffix.lower() in (".png", ".jpg") else out / "preview.png"
    refuse_existing(out, overwrite)
    start = starting_point(config, fetch=False)
    plan = make_plan(config, Corpus.load(config.data), start)
    maker, order = (
        BatchMaker(plan.train, config, start.family.input_rules),
        DrawOrder(plan.train, config.train, plan.generated, config.seed),
    )
    batch = maker(Draw(0, 0, 0, tuple(np.resize(order.epoch(0), COLUMNS * ROWS).tolist()), mosaic=True))
    for sample, x0, y0, x1, y1, number in batch.boxes.round().astype(int).tolist():
        cv2.rectangle(batch.pixels[sample], (x0, y0), (x1, y1), spec_of(maker.labels[number]).colour, 2)
    size = [round(side * min(1, LONGEST_SIDE / max(batch.pixels.shape[1:3]))) for side in batch.pixels.shape[2:0:-1]]
    cells = [np.pad(resized(pixels, *size), ((3, 3), (3, 3), (0, 0))) for pixels in batch.pixels]
    write_file(
        out, encode(np.vstack([np.hstack(cells[row * COLUMNS :][:COLUMNS]) for row in range(ROWS)]), out.suffix.lower())
    )
    return out
