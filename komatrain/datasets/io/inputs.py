"""The pages that `predict` and `suggest` are pointed at: images, folders, books or a pages file."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from komatrain.console import say
from komatrain.datasets.io.containers import container
from komatrain.datasets.io.folders import book_name, distinct_names, folder_of, natural
from komatrain.datasets.io.images import Address, Held, HeldPage, read_header
from komatrain.datasets.io.kinds import IMAGE_SUFFIXES
from komatrain.datasets.io.metadata import EPUB_INDEX, comic_info_direction, is_acbf, read_acbf, read_spine
from komatrain.datasets.io.paged import Paged
from komatrain.datasets.io.unreadable import OnUnreadable
from komatrain.datasets.io.walking import File, walk
from komatrain.errors import UserError, counted, first_few
from komatrain.outputs import recorded_in
from komatrain.pages import Direction, Layout, Page, page_fields, read_pages

Slot = Address | UserError
"""A page's image, or why it has none. An unreadable page keeps its place, so that later ones keep their numbers."""


@dataclass(frozen=True)
class Book:
    name: str
    images: Sequence[Slot]
    direction: Direction | None
    layout: Layout | None = None

    def page(self, number: int, image: Slot) -> Page:
        if isinstance(image, UserError):
            raise image
        header = read_header(image)
        page = Page(
            book=self.name,
            page=number,
            image=None if isinstance(image, Held) else image.path,
            member=image.member,
            member_encoding=image.encoding,
            width=header.width,
            height=header.height,
            direction=self.direction,
            layout=self.layout,
            annotated=(),
            regions=(),
        )
        return HeldPage(**page_fields(page), held=image) if isinstance(image, Held) else page


@dataclass
class Inputs:
    listed: list[Page] = field(default_factory=list)
    """From pages files."""
    books: list[Book] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    """All on disk that they are made of, readable or not, for `Outputs` to protect."""

    def with_defaults(self, direction: Direction | None, layout: Layout | None) -> "Inputs":
        """For the books that don't state their own."""
        listed = [
            replace(own, direction=own.direction or direction, layout=own.layout or layout) for own in self.listed
        ]
        books = [Book(own.name, own.images, own.direction or direction, own.layout or layout) for own in self.books]
        return Inputs(listed, books, self.files)


def _is_comic_info(file: File) -> bool:
    return file.address.file_name.lower() == "comicinfo.xml"


def _is_read(file: File) -> bool:
    return file.role != "other" or _is_comic_info(file) or is_acbf(file.address)


def _files(path: Path, encoding: str | None) -> Iterator[File]:
    """What komatrain wrote in a folder below `path`, such as crops, is left out."""

    def written_by_komatrain(folder: str) -> list[str]:
        names = [] if folder == str(path) else list(recorded_in(folder))
        if pictures := sum(name.lower().endswith(IMAGE_SUFFIXES) for name in names):
            say(f"Passed over {counted(pictures, 'picture')} that komatrain wrote in {folder}. Name it to read them.")
        return [os.path.normpath(os.path.join(folder, name)) for name in names]

    for file in walk(path, encoding, written_by_komatrain):
        is_named = file.address == Address(str(path))
        if is_named and not _is_read(file):
            problem = UserError(f"{path} isn't an image, a book or a pages file, whose name ends in .jsonl.")
            yield File(file.address, "book", problem=problem)
        else:
            yield file
        if is_named and file.role == "page":
            yield from walk(path.with_name("ComicInfo.xml"))


class _Shelf:
    """Files as they are found, sorted into books."""

    def __init__(self, unreadable: OnUnreadable) -> None:
        self._unreadable = unreadable
        self._folders: dict[str, dict[Address, list[Slot]]] = defaultdict(dict)
        self._directions: dict[str, Direction] = {}
        self._epubs: dict[str, Address] = {}

    def add(self, file: File) -> None:
        address = file.address
        try:
            if file.role == "page":
                self._folders[folder_of(address)][address] = self._pages_of_image(file)
            elif file.problem:
                raise file.problem
            elif file.role == "book":
                self._folders[address.virtual_path][address] = self._numbered_pages(file)
            elif address.virtual_path.endswith(EPUB_INDEX):
                self._epubs[address.virtual_path.removesuffix(EPUB_INDEX)] = address
            elif is_acbf(address):
                self._add_acbf(address)
            elif _is_comic_info(file) and (direction := comic_info_direction(address)):
                self._directions[folder_of(address)] = direction
        except UserError as error:
            self._unreadable(error)

    def _add_acbf(self, address: Address) -> None:
        """It is a book if it holds its pages, and otherwise describes the images beside it."""
        pages, direction = read_acbf(address)
        if pages:
            self._folders[address.virtual_path][address] = list(pages)
        if direction:
            self._directions[address.virtual_path if pages else folder_of(address)] = direction

    def _pages_of_image(self, file: File) -> list[Slot]:
        if file.kind != "TIFF":
            return [file.problem or file.address]
        try:
            pages = self._numbered_pages(file)
        except UserError as error:
            return [error]
        is_plain = len(pages) == 1 and pages[0] == self._page_of(file, 0)
        return [file.address] if is_plain else pages

    @staticmethod
    def _page_of(file: File, index: int) -> Address:
        member = f"{file.address.member}/{Paged.name_of(index)}" if file.within else index
        return file.address._replace(member=member)

    def _numbered_pages(self, file: File) -> list[Slot]:
        opened = container(file.address.path, file.within, file.address.encoding)
        assert isinstance(opened, Paged)
        return [*(self._page_of(file, index) for index in opened.indices), *opened.problems]

    def _bind_epub(self, root: str, index: Address) -> None:
        """An EPUB is one book, in the order of its spine, whatever folders its images lie in."""
        inner = [folder for folder in self._folders if f"{folder}/".startswith(f"{root}/")]
        held = [address for folder in inner for address in self._folders.pop(folder)]
        try:
            spine = read_spine(index)
        except UserError as error:
            self._unreadable(error)
            return
        self._folders[root] = {index: spine.pages}
        if spine.direction:
            self._directions[root] = spine.direction
        shown = {_composed(page.virtual_path) for page in spine.pages if isinstance(page, Address)}
        if unshown := [address.file_name for address in held if _composed(address.virtual_path) not in shown]:
            say(f"{root}: passed over pictures that its spine doesn't show: {first_few(unshown)}.")
        if spine.text_only:
            say(f"{root}: passed over pages of text alone: {first_few([one.file_name for one in spine.text_only])}.")

    def _direction(self, folder: str) -> Direction | None:
        while folder and folder not in self._directions:
            folder = folder.rpartition("/")[0]
        return self._directions.get(folder)

    def _names(self) -> dict[str, str]:
        paths = {}
        for folder in self._folders:
            paths[folder] = tuple(map(_composed, (*folder.split("/")[:-1], book_name(folder))))
        namesakes = Counter(paths.values())  # book.cbz beside book.pdf: those keep their suffixes
        paths |= {folder: tuple(folder.split("/")) for folder, parts in paths.items() if namesakes[parts] > 1}
        names = distinct_names(set(paths.values()))
        return {folder: names[parts] for folder, parts in paths.items()}

    def books(self) -> list[Book]:
        for root, index in self._epubs.items():
            self._bind_epub(root, index)
        names = self._names()
        books = []
        for folder in sorted(self._folders, key=natural):
            files = self._folders[folder]
            in_order = sorted(files, key=lambda address: (natural(address.file_name), address.file_name))
            images = [image for address in in_order for image in files[address]]
            books.append(Book(names[folder], images, self._direction(folder)))
        return books


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # macOS stores が as two characters


def gather(paths: Sequence[Path], unreadable: OnUnreadable, name_encoding: str | None = None) -> Inputs:
    """`unreadable` hears of each book that can't be read. A page that can't be is left in its book."""
    inputs = Inputs()
    shelf = _Shelf(unreadable)
    for path in paths:
        if not os.path.lexists(path):
            raise UserError(f"{path}: no such file or folder.")
        inputs.files.add(str(path))
        if os.path.isfile(path / "corpus.json"):
            inputs.files |= {str(path / "corpus.json"), str(path / "pages.jsonl")}
            inputs.listed += read_pages(path / "pages.jsonl")
        elif path.suffix.lower() == ".jsonl":
            inputs.listed += read_pages(path)
        else:
            # A link to a file isn't followed: a folder of links is one book, wherever they lead.
            for file in _files(path.resolve() if path.is_dir() else path.parent.resolve() / path.name, name_encoding):
                shelf.add(file)
                if _is_read(file) or file.address.member is not None:
                    inputs.files.add(file.address.path)
    inputs.books = shelf.books()
    if not inputs.listed and not inputs.books:
        raise UserError(
            f"There are no pages that can be read in {first_few(paths)}. Give images, books or a pages file."
        )
    inputs.files |= {page.image for page in inputs.listed if page.image}
    listed = Counter((_composed(page.book), page.page) for page in inputs.listed)
    loose = {book.name for book in inputs.books}
    if twice := sorted({book for (book, _), count in listed.items() if count > 1 or book in loose}):
        raise UserError(f"Two inputs have a book called {first_few(twice)}. Give them to separate commands.")
    return inputs
