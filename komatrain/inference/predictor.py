"""`komatrain.Predictor`: models that are loaded once, and then called on pages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

from komatrain.datasets.io.in_memory import Picture, in_given_order
from komatrain.datasets.io.inputs import Inputs
from komatrain.datasets.io.unreadable import OnUnreadable, stop
from komatrain.errors import UserError, first_few, require_choice
from komatrain.files import PathLike, as_list
from komatrain.inference.jobs import Job, Jobs, Numbering, SliceJob, results_of
from komatrain.inference.overrides import Overrides, PerLabel
from komatrain.inference.pictured_page import Backdrop, PicturedPage
from komatrain.inference.pipeline import BundlePipeline, open_pipeline
from komatrain.outputs import OutputFolder
from komatrain.pages import DIRECTIONS, LAYOUTS, Direction, Layout, Page


def reading_defaults(
    direction: str | None, layout: str | None, strip: bool = False
) -> tuple[Direction | None, Layout | None]:
    """For the books that don't state their own."""
    if direction:
        require_choice("--direction", direction, DIRECTIONS)
    if layout:
        require_choice("--layout", layout, LAYOUTS)
    return cast(Direction | None, direction or ("ltr" if strip else None)), cast(Layout | None, layout or None)


class Predictor:
    """Finds text and panels, and puts them in reading order. Threads may share one.

    `models` are runs, weights files, exports or the names of shipped models; or one bundle.
    `conf` and `pad` replace the stored operating point: `conf=0.3`, or by label, `pad={"panel": "uniform:0.02"}`.
    `scale` is the network's pixels to one of the image's, for detectors of lettering.
    """

    def __init__(
        self,
        models: PathLike | Sequence[PathLike],
        direction: str | None = None,
        *,
        layout: str | None = None,
        conf: PerLabel = None,
        pad: PerLabel = None,
        scale: float | None = None,
        style: str | None = None,
        device: str = "auto",
        class_map: Mapping[str, str] | None = None,
    ) -> None:
        self._direction, self._layout = reading_defaults(direction, layout)
        self.pipeline = open_pipeline(as_list(models), class_map, Overrides.parse(conf, pad), scale, style, device)

    def __call__(
        self,
        pictures: Picture | Iterable[Picture],
        *,
        direction: str | None = None,
        layout: str | None = None,
        strip: bool = False,
        name_encoding: str | None = None,
        unreadable: OnUnreadable = stop,
    ) -> list[PicturedPage]:
        """The pages of a path, an image file's bytes, a PIL image or an RGB array, or of many, in the order given.

        A spread gives two pages. With `strip`, the pictures are the slices of one strip, as is each book.
        `unreadable` is called with the error of each page that can't be read; by default it raises.
        """
        defaults = reading_defaults(direction or self._direction, layout or self._layout, strip)
        given = in_given_order(pictures, unreadable, name_encoding).with_defaults(*defaults)
        return [page for pages in self.pages_by_job(self.jobs_for(given, strip), unreadable) for page in pages]

    def jobs_for(self, given: Inputs, strip: bool, joined_in: OutputFolder | None = None) -> Jobs:
        """Refuses inputs that these models can't do, before any work."""
        has_slices = (strip and not joined_in) or any(page.is_slice for page in given.listed)
        if isinstance(self.pipeline, BundlePipeline) and has_slices:
            raise UserError(
                "A bundle takes one whole picture, not a strip's slices. Use --join, or the models that went into it."
            )
        if given.books and not self.pipeline.labels:
            raise UserError("A reading-order model needs boxes. Add --model panel, or give it a pages file.")
        unknown = {page.book for page in given.listed if not page.direction}
        unknown |= {book.name for book in given.books if not book.direction}
        if self.pipeline.orders and unknown:
            raise UserError(
                f"Nothing says which way {first_few(sorted(unknown), 3)} reads. Add --direction rtl or --direction ltr."
            )
        return Jobs(given, strip, joined_in)

    def _pictured(self, job: Job, page: Page) -> PicturedPage:
        if isinstance(job, SliceJob):
            return PicturedPage.of(Backdrop(page, self.pipeline.specs, job.crossing, job.seen))
        return PicturedPage.of(Backdrop(page, self.pipeline.specs))

    def pages_by_job(self, jobs: Jobs, unreadable: OnUnreadable) -> Iterator[list[PicturedPage]]:
        numbering = Numbering()
        for job, result in results_of(jobs.drawn(self.pipeline), self.pipeline):
            for problem in result.problems:
                unreadable(problem)
            yield [self._pictured(job, page) for page in numbering.numbered(job, result.pages)]
