# SPDX-License-Identifier: Apache-2.0
"""Run a komatrain bundle with onnxruntime, NumPy and Pillow alone. Copy this file into your app.

python comic_bundle.py comic.onnx page.jpg [--rtl]
"""

import argparse
import json
from dataclasses import asdict, dataclass
from os import PathLike

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


@dataclass(frozen=True)
class Region:
    label: str
    order: int
    """From 0 within the label; -1 if the bundle has no reading-order model."""
    score: float
    box: list[float]
    crop: list[float]
    """Both are x0, y0, x1, y1 in the pixels of `as_page(image)`."""


def as_page(image: Image.Image) -> Image.Image:
    """Upright 8-bit RGB, with any transparency on white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow would clip 16 bits, and not scale them
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


class ComicBundle:
    def __init__(self, path: str | PathLike[str], options: onnxruntime.SessionOptions | None = None) -> None:
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        metadata = self._session.get_modelmeta().custom_metadata_map
        if "komatrain-bundle" not in metadata:
            raise ValueError(f"{path} is no komatrain bundle.")
        self.labels = json.loads(metadata["labels"])

    def regions(self, image: Image.Image, rtl: bool = False) -> list[Region]:
        """By label, and then in reading order."""
        feed = {"page": np.asarray(as_page(image)), "rtl": np.array([rtl], dtype=np.float32)}
        outputs = self._session.run(["labels", "order", "scores", "boxes", "crops"], feed)
        rows = zip(*(output.tolist() for output in outputs), strict=True)
        return [Region(self.labels[label], *rest) for label, *rest in rows]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print a page's regions, as a line of JSON each.")
    parser.add_argument("bundle")
    parser.add_argument("image")
    parser.add_argument("--rtl", action="store_true", help="the page reads from right to left")
    arguments = parser.parse_args()
    for region in ComicBundle(arguments.bundle).regions(Image.open(arguments.image), arguments.rtl):
        print(json.dumps(asdict(region)))
