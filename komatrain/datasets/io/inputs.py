"""The pages that `predict` and `suggest` are pointed at: images, folders, archives, PDFs or a pages file."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from komatrain.datasets.formats.reading import errors_named_after, xml_of
from komatrain.datasets.ingest.books import distinct_names
from komatrain.datasets.io.folders import book_name, folder_of, is_image, natural, walk
from komatrain.datasets.io.images import MAX_PIXELS, Address, as_rgb, encode, load_image, read_header, resized
from komatrain.errors import UserError
from komatrain.files import OutputFolder
from komatrain.pages import Direction, Page, read_pages

OnUnreadable = Callable[[UserError], None]
_COMIC_INFO: dict[str, Direction] = {"yesandrighttoleft": "rtl", "no": "ltr"}  # "Yes" is manga in either direction


@dataclass(frozen=True)
class Book:
    name: str
    images: Sequence[Address]
    direction: Direction | None

    def page(self, number: int, image: Address) -> Page:
        header = read_header(image)
        return Page(
            book=self.name,
            page=number,
            image=image.path,
            member=image.member,
            width=header.width,
            height=header.height,
            direction=self.direction,
            annotated=(),
            regions=(),
        )


def _stated_direction(file: Address) -> Direction | None:
    with errors_named_after(file):
        return _COMIC_INFO.get((xml_of(file).findtext("Manga") or "").strip().lower())


def _files(path: Path, unreadable: OnUnreadable) -> Iterator[Address]:
    for file in walk(path, unreadable):
        if file.member is None and file.path.lower().endswith(".pdf"):
            from komatrain.datasets.io import pdf

            try:
                yield from [Address(file.path, index) for index in range(pdf.page_count(file.path))]
            except UserError as error:
                unreadable(error)
        else:
            yield file
    if path.is_file() and (beside := path.with_name("ComicInfo.xml")).is_file() and is_image(Address(str(path))):
        yield Address(str(beside))


def gather(inputs: Sequence[Path], unreadable: OnUnreadable) -> tuple[list[Page], list[Book]]:
    """The pages of any pages files, and the loose images by book."""
    listed: list[Page] = []
    folders: dict[str, dict[Address, None]] = defaultdict(dict)
    directions: dict[str, Direction | None] = {}
    for path in inputs:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder.")
        if path.suffix.lower() == ".jsonl" or (path / "corpus.json").is_file():
            listed += read_pages(path / "pages.jsonl" if path.is_dir() else path)
            continue
        # Not resolve(): a folder of links is one book, wherever they lead.
        for file in _files(path.parent.resolve() / path.name if path.is_file() else path.resolve(), unreadable):
            if (
                is_image(file)
                or isinstance(file.member, int)
                or (path.is_file() and file == Address(str(path.resolve())))
            ):
                folders[folder_of(file)][file] = None
            elif file.file_name.lower() == "comicinfo.xml":
                try:
                    directions[folder_of(file)] = _stated_direction(file)
                except UserError as error:
                    unreadable(error)
    paths = {folder: (*folder.split("/")[:-1], book_name(folder)) for folder in folders}
    namesakes = Counter(paths.values())  # book.cbz beside book.pdf: those keep their suffixes
    paths = {folder: tuple(folder.split("/")) if namesakes[parts] > 1 else parts for folder, parts in paths.items()}
    names, books = distinct_names(set(paths.values())), []
    for folder in sorted(folders, key=natural):
        direction = directions.get(folder) or directions.get(folder.rpartition("/")[0])
        books.append(
            Book(names[paths[folder]], sorted(folders[folder], key=lambda file: natural(file.file_name)), direction)
        )
    if len({(page.book, page.page) for page in listed}) < len(listed) or {page.book for page in listed} & set(
        names.values()
    ):
        raise UserError("Two inputs have a book of the same name. Give them to separate commands.")
    return listed, books


def joined_strip(book: Book, folder: OutputFolder, unreadable: OnUnreadable) -> Book:
    """The book's slices as one image, written to `folder`, so that a crop over a seam has a picture to come from."""
    slices, width, height = [], 0, 0
    for image in book.images:
        try:
            pixels = as_rgb(load_image(image))
        except UserError as error:
            unreadable(error)
            continue
        width = width or pixels.shape[1]
        slices.append(resized(pixels, width, max(1, round(len(pixels) * width / pixels.shape[1]))))
        if width * (height := height + len(slices[-1])) > MAX_PIXELS:
            raise UserError(f"Joined, {book.name} is over the limit of {MAX_PIXELS:,} pixels. Give it in parts.")
    if not slices:
        return Book(book.name, [], book.direction)
    path = folder.file(f"{folder.name_for(book.name)}.png")
    path.write_bytes(encode(np.concatenate(slices), ".png"))
    return Book(book.name, [Address(str(path.resolve()))], book.direction)
