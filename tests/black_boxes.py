"""A stand-in detector that finds each black rectangle exactly, so that what surrounds a network is on trial."""

from random import Random

import cv2
import numpy as np
from PIL import Image

from komatrain.evaluation.operating_point import OperatingPoint
from komatrain.models.info import DetectorInfo


class BlackBoxes:
    fixed_input = None
    batch = 3
    info = DetectorInfo(1, ("panel",), 320, 0.5, {"panel": OperatingPoint(0.5, "uniform", 0)})
    score = 0.9

    def __call__(self, tiles):
        output = np.zeros((len(tiles), 5, 20), dtype=np.float32)
        for own, tile in zip(output, tiles, strict=True):
            stats = cv2.connectedComponentsWithStats((tile[..., 0] < 50).astype(np.uint8))[2][1:]
            for n, (x, y, width, height, _) in enumerate(stats):
                own[:, n] = x + width / 2, y + height / 2, width, height, self.score
        return output


def standing_in(monkeypatch, spec):
    """Until the test ends, the model called `text` finds black rectangles as this label."""
    from komatrain.inference import pipeline

    network = BlackBoxes()
    network.info = DetectorInfo(1, (spec.name,), 320, 0.5, label_specs=(spec,))
    load = pipeline.load_model
    monkeypatch.setattr(pipeline, "load_model", lambda name, *rest: network if name == "text" else load(name, *rest))
    return network


def boxes_picture(path, *boxes, size=(224, 320)):
    picture = Image.new("L", size, 255)
    for box in boxes:
        picture.paste(0, box)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)
    return path


def scattered_picture(path, count=4):
    """Boxes in rows of their own, placed by the last parts of the path, so that no two pictures look alike."""
    rng = Random(str(path.parts[-2:]))
    corners = [(rng.randint(5, 130), 320 // count * row + rng.randint(3, 20)) for row in range(count)]
    return boxes_picture(path, *((x, y, x + rng.randint(25, 80), y + rng.randint(15, 40)) for x, y in corners))
