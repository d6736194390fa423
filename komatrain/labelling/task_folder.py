"""The folder that `suggest` writes: copies of the pages, and the files that a labelling tool imports."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path, PurePosixPath

import msgspec
from msgspec.structs import replace
from pathvalidate import sanitize_filename

from komatrain.datasets.formats import cvat, label_studio
from komatrain.datasets.ingest.sources import SourceOptions
from komatrain.datasets.ingest.suggestions import SUGGESTED, encoded_suggested, read_suggested
from komatrain.datasets.ingest.task_names import tagged_name
from komatrain.datasets.io.images import Address, address_of, encode, load_page
from komatrain.datasets.io.walking import kind_at
from komatrain.files import PathLike
from komatrain.labelling.instructions import readme
from komatrain.labelling.serving import Serving
from komatrain.labels import Label
from komatrain.outputs import RECORD, OutputFolder, digest_of
from komatrain.pages import Page, encoded_pages, moved

_FILES = {"label-studio": ("tasks.json", "label-config.xml"), "cvat": ("annotations.xml", "labels.json")}
TOOLS = tuple(_FILES)
_SHOWN_BY_BROWSERS = {
    "JPEG": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
}


def _suffixes(page: Page) -> tuple[str, ...]:
    """Those that fit the page's file. There are none if a labelling tool can't show that file as this page."""
    if page.window or isinstance(page.member, int):
        return ()
    return _SHOWN_BY_BROWSERS.get(kind_at(address_of(page)) or "", ())


def is_copied_as_it_is(page: Page) -> bool:
    return bool(_suffixes(page))


class TaskFolder:
    """Corpora point to the images of earlier rounds, so those are never replaced or removed."""

    def __init__(self, folder: OutputFolder, tool: str, serving: Serving, models: Sequence[str]) -> None:
        """`models` are the digests of the weights. With the folder, they tell this round from any other."""
        self.folder = folder
        self._tool = tool
        self._images = folder.root.resolve() / "images"
        self._serving = serving
        self._round = (str(self._images), sorted(models))
        self._names: set[str] = set()
        folder.keep([name for name in folder.recorded if name.startswith("images/")])
        # Version 0.2.0 recorded no digests, and wrote its record last. So a later file is one that the user saved.
        unverified = [name for name, digest in folder.recorded.items() if not digest and (folder.root / name).is_file()]
        folder.keep(name for name in unverified if self._changed_at(name) > self._changed_at(RECORD))
        self._unverified_labels = [name for name in unverified if name in ("annotations.xml", "tasks.json")]
        folder.require_free([*_FILES[tool], "pages.jsonl", SUGGESTED, "README.txt"])

    def _changed_at(self, name: str) -> int:
        return (self.folder.root / name).stat().st_mtime_ns

    def keeps(self, path: PathLike) -> bool:
        return Path(path).resolve().is_relative_to(self._images)

    def _write_lasting(self, wanted: PurePosixPath, content: bytes) -> str:
        """Under the wanted name, or with a number if another file has that."""
        for number in count(1):
            name = str(wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}"))
            if name.casefold() not in self._names and self.folder.can_hold(name, content):
                break
        self._names.add(name.casefold())
        self.folder.write(name, content, lasting=True)
        return name

    def copied(self, page: Page) -> Page:
        """The page on its copy, which is there once the folder is done. A file copied as it is keeps its identity."""
        if suffixes := _suffixes(page):
            address = address_of(page)
            file_name = str(sanitize_filename(address.file_name, "_", max_len=200))
            if not file_name.lower().endswith(suffixes):
                file_name += suffixes[0]
            content = address.read_bytes()
        else:
            file_name = f"{page.page:04d}.png"
            content = encode(load_page(page), ".png")
        file_name = tagged_name(file_name, (self._round, page.name, digest_of(content)))
        name = self._write_lasting(PurePosixPath("images", self.folder.name_for(page.book), file_name), content)
        width, height = page.size
        left, top = page.bounds[:2]
        return replace(
            page,
            image=str(self._images.parent / name),
            member=None,
            member_encoding=None,
            width=width,
            height=height,
            window=None,
            regions=tuple(moved(region, lambda x, y: (x - left, y - top)) for region in page.regions),
            content=None,
        )

    def _suggested_so_far(self, task: Sequence[Page]) -> bytes:
        earlier = read_suggested(Address(str(self.folder.root / SUGGESTED)))
        return encoded_suggested([*earlier, *(replace(page, image=address_of(page).file_name) for page in task)])

    def describe(self, task: Sequence[Page], labels: Sequence[Label], declared: SourceOptions) -> None:
        for name in self._unverified_labels:  # copying a folder changes its files' times
            self._write_lasting(PurePosixPath("earlier", name), (self.folder.root / name).read_bytes())
        boxes, interface = _FILES[self._tool]
        if self._tool == "cvat":
            self.folder.write(boxes, cvat.document(task, self._images.as_posix()))
            self.folder.write(interface, msgspec.json.format(msgspec.json.encode(cvat.label_specification(labels))))
        else:
            served = self._serving.root.resolve().as_posix()
            self.folder.write(boxes, label_studio.document(task, served, self._serving.url_prefix))
            self.folder.write(interface, label_studio.label_config(labels))
        self.folder.write("pages.jsonl", encoded_pages(task, self.folder.root / "pages.jsonl"))
        self.folder.write(SUGGESTED, self._suggested_so_far(task))
        self.folder.write("README.txt", readme(self._tool, task, labels, self._serving, declared))
