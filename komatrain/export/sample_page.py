"""The generated page on which an app can check its own port of an export's steps."""

from pathlib import Path
from random import Random

import msgspec
from msgspec.structs import replace

from komatrain.datasets.generated.drawing import draw_page
from komatrain.datasets.generated.look import Look
from komatrain.datasets.io.images import encode
from komatrain.datasets.page_scale import working_pixels
from komatrain.files import write_file
from komatrain.inference.detection import as_regions, detect_pixels
from komatrain.models.info import Network

TIMES_TOO_LARGE = 2.3
"""As a scan is, so that an app's halving and its resizing are both on trial."""


def write_test_page(path: Path, network: Network) -> dict[str, object]:
    """Gives the description's entry for it."""
    rng, info = Random("export"), network.info
    look = Look.random(rng, "western" if info.direction == "ltr" else "manga")
    page, pixels = draw_page(rng, look, max(1000, round(TIMES_TOO_LARGE * info.size)), "tiers")
    write_file(path, encode(pixels, ".png"))
    page = replace(page, image=str(path))
    (found,) = detect_pixels(network, [(page, working_pixels(page, info.size))], keep_scale=True)
    regions = [region for label in info.labels for region in as_regions(label, found[label], info.point(label), page)]
    return {"image": path.name, "width": page.width, "height": page.height, "regions": msgspec.to_builtins(regions)}
