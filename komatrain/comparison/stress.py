"""Ready under simulated phone photos and rotation."""

from collections.abc import Mapping, Sequence
from random import Random

import numpy as np
from msgspec.structs import replace

from komatrain.console import track
from komatrain.datasets.io.images import as_rgb
from komatrain.datasets.page_scale import working_pixels
from komatrain.datasets.training.phone_photos import STRESSES
from komatrain.evaluation.operating_point import OperatingPoint, judge_at
from komatrain.evaluation.ready import Truth
from komatrain.geometry import as_box, boxes_of, on_picture
from komatrain.inference.detection import Found, detect_pixels
from komatrain.labels import Label
from komatrain.models.info import Network
from komatrain.pages import Page, Region
from komatrain.parallel import threaded_map


def stressed_ready(
    network: Network, pages: Sequence[Page], points: Mapping[Label, OperatingPoint], seed: int
) -> dict[Label, dict[str, float]]:
    """The labels move with the pixels, and the operating points stay as they are."""

    def under_each(page: Page) -> list[tuple[Page, Found]]:
        pixels, results = as_rgb(np.array(working_pixels(page, network.info.size))), []
        height, width = pixels.shape[:2]
        boxes = on_picture(boxes_of(page.regions), page, (width, height))
        for name, effect in STRESSES.items():
            changed, moved = effect(pixels, boxes, Random(f"{seed} {name} {page.name}"))
            regions = tuple(
                Region(region.label, as_box(box, 4)) for region, box in zip(page.regions, moved, strict=True)
            )
            own = replace(page, width=width, height=height, window=None, regions=regions)
            results.append((own, detect_pixels(network, [(own, changed)])[0]))
        return results

    by_page = list(track(threaded_map(under_each, pages), "stress test", len(pages)))
    ready: dict[Label, dict[str, float]] = {label: {} for label in points}
    for name, results in zip(STRESSES, zip(*by_page, strict=True), strict=True):
        for label, point in points.items():
            known = [(page, found[label]) for page, found in results if label in page.annotated]
            ready[label][name] = judge_at(
                point, Truth([page for page, _ in known], network.info.spec(label)), [found for _, found in known]
            ).ready
    return ready
