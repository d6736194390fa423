"""How long a detector takes."""

import statistics
import time
from collections.abc import Sequence

from komatrain.datasets.page_scale import working_pixels
from komatrain.inference.detection import detect_pixels
from komatrain.models.info import Network
from komatrain.pages import Page
from komatrain.parallel import threaded_map


def milliseconds_a_page(network: Network, pages: Sequence[Page]) -> float:
    """From decoded pixels to boxes, on one core: the median over a few pages, after one to warm up."""

    def timed(page: Page) -> float:
        pixels = working_pixels(page, network.info.size)
        started = time.perf_counter()
        detect_pixels(network, [(page, pixels)])
        return 1000 * (time.perf_counter() - started)

    return statistics.median(list(threaded_map(timed, [pages[0], *pages[:7]], threads=1))[1:])
