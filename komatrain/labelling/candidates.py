"""Which pages still need the work that some models can suggest, and which of those to hand out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from komatrain.console import track
from komatrain.datasets.corpus.corpus import identity
from komatrain.datasets.corpus.duplicates import sketch, with_content
from komatrain.datasets.io.images import load_page
from komatrain.datasets.io.unreadable import OnUnreadable
from komatrain.errors import UserError
from komatrain.inference.detection import detect_pixels
from komatrain.inference.pipeline import Pipeline
from komatrain.labelling.page_choice import equal_worth, goes_by_doubt, has_a_copy, pick, uncertainty
from komatrain.labelling.task_folder import is_copied_as_it_is
from komatrain.pages import Page
from komatrain.parallel import threaded_map

_SKETCHED_AT = 256
"""The short side, in pixels, of a page that is read only to tell its look."""


def is_done(page: Page, pipeline: Pipeline) -> bool:
    """Whether people have labelled a detector's main label there. For a ranker alone, whether they gave an order."""
    by_people = page.as_people_labelled_it()
    if pipeline.detectors:
        return any(detector.info.labels[0] in by_people.annotated for detector in pipeline.detectors)
    return any(region.order is not None for region in by_people.regions)


def has_boxes_to_order(page: Page) -> bool:
    return max(Counter(region.label for region in page.regions).values(), default=0) > 1


def not_among(pages: Sequence[Page], done: Sequence[Page], unreadable: OnUnreadable) -> list[Page]:
    if not done:
        return list(pages)
    pictures = {identity(page) for page in done}
    spreads = {(page.image, page.member) for page in done if page.window}
    others = []
    for page in pages:
        try:
            (known,) = [page] if page.content else with_content([page])
        except UserError as error:
            unreadable(error)
            continue
        if identity(known) not in pictures and (page.window or (page.image, page.member) not in spreads):
            others.append(page)
    return others


def picked(
    pages: Sequence[Page], done: Sequence[Page], pipeline: Pipeline, count: int, unreadable: OnUnreadable
) -> list[Page]:
    doubting = [network for network in pipeline.detectors if goes_by_doubt(network.info.labels[0])]

    def looked_at(page: Page) -> tuple[float, str | None] | UserError:
        try:
            if not doubting:
                return 0, sketch(load_page(page, min(1, _SKETCHED_AT / min(page.size))))
            scaled = [(network, pixels) for network, pixels in pipeline.scaled(page) if network in doubting]
        except UserError as error:
            return error
        doubt = sum(uncertainty(detect_pixels(network, [(page, pixels)])[0]) for network, pixels in scaled)
        return doubt, sketch(scaled[0][1])

    labelled = [page.content.sketch for page in done if page.content and page.content.sketch]
    inked = []
    for page, look in zip(pages, track(threaded_map(looked_at, pages), "looking at pages", len(pages)), strict=True):
        if isinstance(look, UserError):
            unreadable(look)
            continue
        doubt, outline = look
        # An earlier round's copy of a PDF page or a HEIC is a PNG, which only its look gives away.
        if outline and (is_copied_as_it_is(page) or not has_a_copy(outline, labelled)):
            inked.append((page, doubt, outline))
    if not inked:
        raise UserError("There is no unlabelled page with anything on it among the inputs.")
    candidates, doubts, sketches = zip(*inked, strict=True)
    worth = np.array(doubts) if doubting else equal_worth(len(candidates))
    return [candidates[n] for n in sorted(pick(worth, sketches, [page.book for page in candidates], count))]
