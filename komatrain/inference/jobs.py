"""The units of `predict`'s work: one for each listed page, each loose image or slice, or each book that is joined."""

import dataclasses
import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from komatrain.console import say
from komatrain.datasets.io.folders import natural
from komatrain.datasets.io.images import Address, encode
from komatrain.datasets.io.inputs import Book, Inputs, Slot
from komatrain.datasets.io.slices import Strip, as_slice
from komatrain.datasets.io.strips import joined_strip
from komatrain.datasets.io.unreadable import OnUnreadable
from komatrain.datasets.slicing import onto_strip, seen_on_slices, sliced, uncut
from komatrain.errors import UserError
from komatrain.geometry import outer_pixels
from komatrain.inference.detection import in_batches
from komatrain.inference.pipeline import Pipeline
from komatrain.inference.strips import Memory, predicted_strips
from komatrain.outputs import OutputFolder, digest_of
from komatrain.pages import Page, Region, clipped_region, moved
from komatrain.parallel import threaded_map


@dataclass
class Result:
    pages: list[Page] = field(default_factory=list)
    problems: list[UserError] = field(default_factory=list)


def stamp(path: str | os.PathLike[str] | None) -> tuple[int, int] | None:
    """Changes when the file does."""
    if path is None or not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _described(image: Slot) -> object:
    return str(image) if isinstance(image, UserError) else (tuple(image), stamp(image.path))


@dataclass(frozen=True)
class Job:
    source: Page | Book
    """A page that keeps its book and number, or a book cut down to this job's images."""
    strip_name: str | None = None
    """The file that those images are joined into."""

    @property
    def key(self) -> str:
        """Equal only for the same work on the same files."""
        if isinstance(self.source, Page):
            return digest_of(ascii((self.source, stamp(self.source.image))).encode())
        images = [_described(image) for image in self.source.images]
        return digest_of(ascii((self.source.name, self.source.direction, images, self.strip_name)).encode())

    @property
    def page(self) -> Page:
        return self.source if isinstance(self.source, Page) else self.source.page(0, self.source.images[0])

    @property
    def may_split(self) -> bool:
        return isinstance(self.source, Book)

    def _page(self, strips: OutputFolder | None, unreadable: OnUnreadable) -> Page | None:
        if isinstance(self.source, Page) or strips is None or self.strip_name is None:
            return self.page
        pixels = joined_strip(self.source, unreadable)
        if pixels is None:
            return None
        strips.write(self.strip_name, encode(pixels, ".png"))
        return self.source.page(0, Address(str(strips.staged_path(self.strip_name))))

    def run(self, pipeline: Pipeline, strips: OutputFolder | None = None) -> Result:
        result = Result()
        try:
            if page := self._page(strips, result.problems.append):
                result.pages = pipeline(page, self.may_split)
        except UserError as error:
            result.problems.append(error)
        return result


@dataclass(frozen=True)
class SliceJob(Job):
    """A slice whose strip is predicted already, so that only its line and its pictures are left to write."""

    source: Page
    strip: Strip = field(kw_only=True)
    seen: Sequence[Region] = field(kw_only=True)
    """All the regions that reach the slice, uncut."""

    @property
    def key(self) -> str:
        images = [stamp(page.image) for crop in self.crossing.values() for page in crop.slices]
        return digest_of(ascii((super().key, self.seen, images)).encode())

    @cached_property
    def crossing(self) -> dict[Region, Strip]:
        """The slice's own regions whose crops cross a cut, each with the part of the strip that is its crop."""
        move = onto_strip(self.strip, self.source.page - self.strip.slices[0].page)
        crops = {}
        for region in self.source.regions:
            if (whole := uncut(region)) is not region:
                whole = clipped_region(moved(whole, move), self.strip.bounds)
                x0, y0, x1, y1 = outer_pixels(np.array(whole.crop or whole.box))
                crops[region] = replace(self.strip.part(y0, y1), window=(x0, y0, x1, y1))
        return crops

    def run(self, pipeline: Pipeline, strips: OutputFolder | None = None) -> Result:
        return Result([self.source])


def _run_together(jobs: Sequence[Job], pipeline: Pipeline, strips: OutputFolder | None) -> list[Result]:
    if len(jobs) > 1 and not any(job.strip_name or isinstance(job, SliceJob) for job in jobs):
        with suppress(UserError):  # then each runs alone, so that a bad page costs only itself
            done = pipeline.together([job.page for job in jobs], [job.may_split for job in jobs])
            return [Result(pages) for pages in done]
    return [job.run(pipeline, strips) for job in jobs]


def results_of(
    jobs: Iterable[Job], pipeline: Pipeline, strips: OutputFolder | None = None
) -> Generator[tuple[Job, Result], None, None]:
    """In order, on all cores. A batch is of jobs that follow each other, so it doesn't depend on timing."""

    def work(batch: Sequence[Job]) -> list[tuple[Job, Result]]:
        return list(zip(batch, _run_together(batch, pipeline, strips), strict=True))

    with closing(threaded_map(work, in_batches(jobs, pipeline.batch))) as batches:  # type: ignore[type-var]
        for batch in batches:
            yield from batch


def _slice_jobs(slices: Sequence[Page | UserError], pipeline: Pipeline, memory: Memory | None) -> Iterator[Job]:
    def failed(error: UserError) -> Job:
        return Job(Book("", [error], None))

    yield from (failed(one) for one in slices if isinstance(one, UserError))
    for strip in predicted_strips([one for one in slices if isinstance(one, Page)], pipeline, memory):
        if isinstance(strip, UserError):
            yield failed(strip)
        else:
            for page, seen in zip(sliced(strip), seen_on_slices(strip), strict=True):
                yield SliceJob(page, strip=strip, seen=seen)


def _slices_in(book: Book) -> Iterator[Page | UserError]:
    for number, image in enumerate(book.images):
        try:
            yield as_slice(book.page(number, image))
        except UserError as error:
            yield error


class Jobs:
    """Slices are predicted as their jobs are drawn, since a region may lie on several."""

    def __init__(self, inputs: Inputs, strip: bool = False, joined_in: OutputFolder | None = None) -> None:
        listed = [as_slice(page) if strip else page for page in inputs.listed]
        self._others = [Job(page) for page in listed if not page.is_slice]
        self._slices: list[Page | UserError] = [
            *sorted((page for page in listed if page.is_slice), key=lambda page: (natural(page.book), page.page))
        ]
        for book in inputs.books:
            if joined_in:
                self._others.append(Job(book, f"{joined_in.name_for(book.name)}.png"))
            elif strip:
                self._slices += _slices_in(book)
            else:
                self._others += [Job(dataclasses.replace(book, images=[image])) for image in book.images]

    def __len__(self) -> int:
        return len(self._others) + len(self._slices)

    def drawn(self, pipeline: Pipeline, memory: Memory | None = None) -> Generator[Job, None, None]:
        yield from self._others
        yield from _slice_jobs(self._slices, pipeline, memory)


class Numbering:
    """Loose pages are numbered as they come, since a spread turns out to be two. An unreadable one counts as one."""

    def __init__(self) -> None:
        self._next = Counter[str]()
        self._explained = False

    def count(self, job: Job, pages: int) -> None:
        if isinstance(job.source, Book):
            self._next[job.source.name] += max(1, pages)

    def numbered(self, job: Job, pages: Sequence[Page]) -> list[Page]:
        if isinstance(job.source, Page):
            return list(pages)
        if len(pages) > 1 and not pages[0].direction and not self._explained:
            self._explained = True
            side = "right" if pages[0].bounds[0] else "left"
            say(f"Spreads are numbered {side} page first. --direction decides that.")
        first = self._next[job.source.name]
        self.count(job, len(pages))
        return [replace(page, page=number) for number, page in enumerate(pages, first)]
