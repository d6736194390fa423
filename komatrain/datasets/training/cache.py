"""Pages decoded once, kept on disk at the size that the network sees, for all workers and ranks to share."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from komatrain.configs.schema import CacheConfig
from komatrain.datasets.io.images import address_of
from komatrain.datasets.io.slices import slices_of
from komatrain.datasets.page_scale import working_pixels, working_scale
from komatrain.files import cache_folder, replacing
from komatrain.geometry import Array
from komatrain.pages import Page

_PREFIX = "page-"


class PageCache:
    def __init__(self, config: CacheConfig) -> None:
        root = Path(os.path.expandvars(config.dir)).expanduser() if config.dir else cache_folder()
        self.folder = root / "pages"
        self.limit = int(config.gigabytes * 1e9)
        self._allowance = 0
        self._full = False

    def pixels(self, page: Page, size: int) -> Array:
        return self.fetch(self.key(page, size), lambda: working_pixels(page, size))

    def key(self, page: Page, size: int) -> str:
        """It changes when the image does, so a stale entry is never read."""
        images = []
        for one in slices_of(page):
            address = address_of(one)
            stat = os.stat(address.path)
            images.append((address.path, address.member, stat.st_size, stat.st_mtime_ns))
        return repr((images, page.bounds, page.width, working_scale(*page.size, size)))

    def fetch(self, key: str, make: Callable[[], Array]) -> Array:
        path = self._path(key)
        with suppress(OSError, ValueError, EOFError):  # absent, or torn by a power cut
            return np.asarray(np.load(path, mmap_mode="r"))
        made = make()
        if self._has_room(made.nbytes):
            with suppress(OSError), replacing(path, durable=False) as scratch:  # a full disk only costs speed
                np.save(scratch, made)
        return made

    def make_room(self, wanted: Iterable[str]) -> None:
        """Once the cache is half full, drop the oldest entries of other corpora."""
        entries = sorted(self._entries(), key=lambda entry: entry[1].st_mtime)
        excess = sum(stat.st_size for _, stat in entries) - self.limit // 2
        keep = {self._path(key) for key in wanted} if excess > 0 else set()
        for path, stat in entries:
            if excess > 0 and path not in keep:
                with suppress(OSError):
                    path.unlink()
                excess -= stat.st_size

    def _path(self, key: str) -> Path:
        return self.folder / f"{_PREFIX}{xxhash.xxh3_128_hexdigest(key.encode(errors='replace'))}.npy"

    def _entries(self) -> list[tuple[Path, os.stat_result]]:
        entries = []
        for path in self.folder.glob(f"{_PREFIX}*.npy"):
            with suppress(OSError):  # another process may be evicting it
                entries.append((path, path.stat()))
        return entries

    def _has_room(self, size: int) -> bool:
        # Others write here too, so measure the folder again after each small part of the limit.
        if size > self._allowance and not self._full:
            free = self.limit - sum(stat.st_size for _, stat in self._entries())
            self._full = size > free
            self._allowance = min(free, max(size, self.limit // 64))
        self._allowance -= size
        return not self._full
