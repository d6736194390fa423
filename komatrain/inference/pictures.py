"""The folders that `predict` writes pictures to, and the names of those pictures."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from komatrain.datasets.io.images import encode, load_page
from komatrain.datasets.io.unreadable import OnUnreadable
from komatrain.errors import UserError
from komatrain.geometry import Array
from komatrain.inference.jobs import Job, SliceJob
from komatrain.inference.overlay import cut_crops, draw_regions
from komatrain.labels import LabelSpec
from komatrain.outputs import OutputFolder, Outputs
from komatrain.pages import Page


class PictureFolders:
    def __init__(
        self, outputs: Outputs, crops: Path | None, draw: Path | None, strips: Path | None, continuing: bool
    ) -> None:
        by_place: dict[Path, OutputFolder] = {}

        def checked(path: Path | None) -> OutputFolder | None:
            if path is None:
                return None
            if path.resolve() not in by_place:
                by_place[path.resolve()] = outputs.folder(path, continuing).for_loose_files()
            return by_place[path.resolve()]

        self.crops = checked(crops)
        self.draw = checked(draw)
        self.strips = checked(strips)
        self.all = list(by_place.values())

    def name_books(self, books: Iterable[str]) -> None:
        """Books whose file names would clash are told apart in the order of asking, which threads wouldn't keep."""
        for book in books:
            for folder in self.all:
                folder.name_for(book)

    def _pictures(self, job: Job, page: Page, specs: Sequence[LabelSpec]) -> list[tuple[OutputFolder, str, Array]]:
        """Each with its folder and the end of its name."""
        pixels = load_page(page)
        pictures = []
        if self.crops:
            crops = cut_crops(page, pixels, job.crossing if isinstance(job, SliceJob) else {})
            pictures += [(self.crops, f"-{label}-{n:03d}", crop) for label, n, crop in crops]
        if self.draw:
            shown = replace(page, regions=tuple(job.seen)) if isinstance(job, SliceJob) else page
            pictures.append((self.draw, "", draw_regions(shown, pixels, specs)))
        return pictures

    def write(
        self, job: Job, pages: Sequence[Page], specs: Sequence[LabelSpec], unreadable: OnUnreadable
    ) -> list[dict[str, str]]:
        """Stage a job's pictures, and give each folder's digests of them."""
        names: dict[OutputFolder, list[str]] = {folder: [] for folder in self.all}
        if self.strips and job.strip_name and pages:
            names[self.strips].append(job.strip_name)
        for page in pages if self.crops or self.draw else ():
            try:
                pictures = self._pictures(job, page, specs)
            except UserError as error:  # a ranker alone hasn't opened the image
                unreadable(error)
                continue
            for folder, ending, picture in pictures:
                name = f"{folder.name_for(page.book)}/{page.page:04d}{ending}.png"
                folder.write(name, encode(picture, ".png"))
                names[folder].append(name)
        return [{name: folder.written[name] for name in own} for folder, own in names.items()]

    def take_up(self, files: Sequence[dict[str, str]]) -> bool:
        return all(folder.take_up(own) for folder, own in zip(self.all, files, strict=True))

    def as_finished(self, job: Job, page: Page) -> Page:
        """The page pointing to where its strip will be, once that has moved in."""
        if self.strips and job.strip_name:
            return replace(page, image=str(self.strips.root.resolve() / job.strip_name))
        return page
