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
from komatrain.evaluation.ready import Judgement, Truth
from komatrain.geometry import as_box, boxes_of, on_picture
from komatrain.inference.detection import detect_pixels
from komatrain.inference.views import Found
from komatrain.labels import Label, LabelSpec
from komatrain.models.info import Network
from komatrain.pages import Page, Region
from komatrain.parallel import threaded_map


def judge_under_stress(
    network: Network, pages: Sequence[Page], points: Mapping[LabelSpec, OperatingPoint], seed: int
) -> dict[Label, dict[str, Judgement]]:
    """By label, then by kind of stress. The labels move with the pixels, and the operating points stay as they are."""

    def under_each(page: Page) -> list[tuple[Page, Found]]:
        pixels = as_rgb(np.array(working_pixels(page, network.info.size)))
        results = []
        height, width = pixels.shape[:2]
        boxes = on_picture(boxes_of(page.regions), page, (width, height))
        for name, effect in STRESSES.items():
            changed, moved = effect(pixels, boxes, Random(f"{seed} {name} {page.name}"))
            regions = tuple(
                Region(region.label, as_box(box, 4)) for region, box in zip(page.regions, moved, strict=True)
            )
            own = replace(page, width=width, height=height, window=None, regions=regions)
            results.append((own, detect_pixels(network, [(own, changed)], source=None)[0]))
        return results

    pages = [page for page in pages if any(spec.name in page.annotated for spec in points)]
    by_page = list(track(threaded_map(under_each, pages), "stress test", len(pages)))
    judged: dict[Label, dict[str, Judgement]] = {spec.name: {} for spec in points}
    for name, results in zip(STRESSES, zip(*by_page, strict=True), strict=True):
        for spec, point in points.items():
            known = [(page, found[spec.name]) for page, found in results if spec.name in page.annotated]
            truth = Truth([page for page, _ in known], spec)
            judged[spec.name][name] = judge_at(point, truth, [found for _, found in known])
    return judged
