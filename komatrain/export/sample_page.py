"""The generated page on which an app can check its own port of an export's steps."""

from pathlib import Path
from random import Random

import msgspec
from msgspec.structs import replace

from komatrain.datasets.generated.drawing import draw_page
from komatrain.datasets.generated.look import Look
from komatrain.datasets.io.images import encode, load_page
from komatrain.datasets.page_scale import working_pixels
from komatrain.files import write_file
from komatrain.inference.bundle import Bundle
from komatrain.inference.detection import as_regions, detect_pixels
from komatrain.models.info import Network
from komatrain.pages import Direction, Page, Region

TIMES_TOO_LARGE = 2.3
"""As a scan is, so that an app's halving and its resizing are both on trial."""


def files_beside(export: Path) -> tuple[Path, Path]:
    """The description and the test page of an export that is outside a run."""
    return Path(f"{export}.json"), Path(f"{export}.test-page.png")


def _written(path: Path, direction: Direction | None, size: int) -> Page:
    rng = Random("export")
    look = Look.random(rng, "western" if direction == "ltr" else "manga")
    page, pixels = draw_page(rng, look, max(1000, round(TIMES_TOO_LARGE * size)), "tiers")
    write_file(path, encode(pixels, ".png"))
    return replace(page, image=str(path))


def _entry(path: Path, page: Page, regions: list[Region]) -> dict[str, object]:
    return {"image": path.name, "width": page.width, "height": page.height, "regions": msgspec.to_builtins(regions)}


def write_test_page(path: Path, network: Network) -> dict[str, object]:
    """Gives the description's entry for it."""
    info = network.info
    page = _written(path, info.direction, info.size)
    (found,) = detect_pixels(network, [(page, working_pixels(page, info.size))], keep_scale=True)
    regions = [region for label in info.labels for region in as_regions(label, found[label], info.point(label), page)]
    return _entry(path, page, regions)


def write_bundle_test_page(path: Path, bundle: Bundle) -> dict[str, object]:
    page = _written(path, bundle.usual_direction, max(info.size for info in bundle.info.detectors))
    return {"rtl": int(page.direction == "rtl")} | _entry(path, page, bundle.regions(page, load_page(page)))
