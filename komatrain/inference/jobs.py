"""The units of `predict`'s work: one for each listed page, each loose image, or each book that is joined."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from komatrain.console import say
from komatrain.datasets.io.images import Address, encode
from komatrain.datasets.io.inputs import Book, Inputs, Slot
from komatrain.datasets.io.strips import joined_strip
from komatrain.datasets.io.unreadable import OnUnreadable
from komatrain.errors import UserError
from komatrain.inference.pipeline import Pipeline
from komatrain.outputs import OutputFolder, digest_of
from komatrain.pages import Direction, Page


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

    def _page(self, strips: OutputFolder | None, unreadable: OnUnreadable) -> Page | None:
        if isinstance(self.source, Page):
            return self.source
        if strips is None or self.strip_name is None:
            return self.source.page(0, self.source.images[0])
        pixels = joined_strip(self.source, unreadable)
        if pixels is None:
            return None
        strips.write(self.strip_name, encode(pixels, ".png"))
        return self.source.page(0, Address(str(strips.staged_path(self.strip_name))))

    def run(self, pipeline: Pipeline, direction: Direction | None, strips: OutputFolder | None = None) -> Result:
        """`direction` is for a page that has none of its own."""
        result = Result()
        try:
            if page := self._page(strips, result.problems.append):
                page = replace(page, direction=page.direction or direction)
                result.pages = pipeline(page, may_split=isinstance(self.source, Book))
        except UserError as error:
            result.problems.append(error)
        return result


def jobs_for(inputs: Inputs, strips: OutputFolder | None = None) -> list[Job]:
    jobs = [Job(page) for page in inputs.listed]
    for book in inputs.books:
        if strips:
            jobs.append(Job(book, f"{strips.name_for(book.name)}.png"))
        else:
            jobs += [Job(Book(book.name, [image], book.direction)) for image in book.images]
    return jobs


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
