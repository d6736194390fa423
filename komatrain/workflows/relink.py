"""`komatrain relink`: point corpora and runs at images that were moved or renamed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from komatrain.console import say, track
from komatrain.datasets.corpus.corpus import MANIFEST, PAGES, Corpus
from komatrain.datasets.corpus.image_search import ImageSearch
from komatrain.datasets.io.folders import Listing
from komatrain.datasets.io.images import address_of
from komatrain.errors import UserError, counted, first_few
from komatrain.files import PathLike, as_list, read_text, write_file
from komatrain.pages import Page, as_written_in, lines_of

_PLACE_KEYS = ("image", "member", "member_encoding", "written_in")


@dataclass(frozen=True)
class Relinked:
    corpus: Path
    relinked: int
    in_place: int
    """Both count pages."""
    missing: Sequence[str]
    """The images that were found neither in their old place nor in the new."""

    def __str__(self) -> str:
        line = f"{self.corpus}: {counted(self.relinked, 'page')} relinked, {self.in_place:,} in place"
        if self.missing:
            line += f", {counted(len(self.missing), 'image')} not found ({first_few(self.missing, 3)})"
        return line


def relink(
    targets: PathLike | Sequence[PathLike], images: PathLike, *, name_encoding: str | None = None
) -> list[Relinked]:
    """Link every corpus in or under the targets to the files under `images` that have its pages' digests.

    A run keeps a corpus, so a target may be a run or a sweep too. No fingerprint changes.
    """
    if not Path(images).exists():
        raise UserError(f"--images {images}: no such folder.")
    folders = {folder.resolve(): folder for target in as_list(targets) for folder in _corpora_under(Path(target))}
    corpora = [Corpus.load(folder) for folder in folders.values()]
    listing = Listing(Path(images).resolve(), name_encoding, lambda error: say(f"Passed over: {error}"))
    search = ImageSearch(listing)
    return [_relinked(corpus, search) for corpus in corpora]


def _corpora_under(target: Path) -> list[Path]:
    if (target / MANIFEST).is_file():
        return [target]
    found = []
    for folder, subfolders, names in os.walk(target):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if MANIFEST in names and PAGES in names:
            found.append(Path(folder))
    if not found:
        raise UserError(f"{target} isn't a corpus or a run, and holds none. Give the folder of one.")
    return found


def _relinked(corpus: Corpus, search: ImageSearch) -> Relinked:
    own_folder = os.path.join(corpus.folder.resolve(), "")
    pages = list(corpus.pages)
    relinked = 0
    in_place = 0
    missing: dict[str, None] = {}
    for index, page in enumerate(track(corpus.pages, f"relinking {corpus.folder}")):
        if page.image is None:
            continue
        holds_it = page.image.startswith(own_folder) and search.is_in_place(page)
        found = None if holds_it else search.find(page)
        if found and found != address_of(page):
            pages[index] = replace(page, image=found.path, member=found.member, member_encoding=found.encoding)
            relinked += 1
        elif search.is_in_place(page):
            in_place += 1
        else:
            missing[str(address_of(page))] = None
    if relinked:
        _rewrite_places(corpus.folder, pages)
    return Relinked(corpus.folder, relinked, in_place, list(missing))


def _rewrite_places(folder: Path, pages: Sequence[Page]) -> None:
    """All else stays as it was written, so that a corpus of any format version still matches its fingerprint."""
    lines = [msgspec.json.decode(line) for line in lines_of(read_text(folder / PAGES)) if line.strip()]
    resolved = str(folder.resolve())
    for line, page in zip(lines, pages, strict=True):
        written = as_written_in(page, resolved)
        for key in _PLACE_KEYS:
            line[key] = getattr(written, key)
            if line[key] is None and key != "image":
                del line[key]
    write_file(folder / PAGES, msgspec.json.Encoder().encode_lines(lines))
