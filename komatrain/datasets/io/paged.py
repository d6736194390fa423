"""A file of numbered pages, such as a PDF."""

import io
from abc import abstractmethod
from collections.abc import Iterable

from PIL import Image

from komatrain.datasets.io.archives import Archive, Entry


class Paged(Archive):
    """On disk, its pages are addressed by index. Inside an archive, it stands for a folder of PNG files."""

    def __init__(self, where: str, indices: Iterable[int], file_size: int) -> None:
        super().__init__(where)
        self.indices = list(indices)
        for index in self.indices:
            self._add(Entry(self.name_of(index), file_size, index))

    @staticmethod
    def name_of(index: int) -> str:
        return f"{index:04d}.png"

    @abstractmethod
    def page_size(self, index: int) -> tuple[int, int]: ...

    @abstractmethod
    def picture(self, index: int) -> Image.Image: ...

    def _read(self, entry: Entry, count: int | None) -> bytes:
        picture = self.picture(entry.place)
        if picture.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B"):
            picture = picture.convert("RGB")
        picture.save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()[:count]
