"""Pages decoded once, kept on disk at the size that the network sees, for all workers and ranks to share."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import xxhash

from komatrain.configs.schema import CacheConfig
from komatrain.console import say
from komatrain.datasets.io.images import address_of
from komatrain.datasets.io.slices import slices_of
from komatrain.datasets.page_scale import working_pixels, working_scale
from komatrain.files import cache_folder, replacing
from komatrain.geometry import Array
from komatrain.pages import Page

_PREFIX = "page-"
_LOCAL_FILE_SYSTEMS = {
    "apfs",
    "btrfs",
    "exfat",
    "ext3",
    "ext4",
    "f2fs",
    "hfs",
    "ntfs",
    "overlay",
    "tmpfs",
    "xfs",
    "zfs",
}


@cache
def _note_unset(variable: str, fallback: Path) -> None:
    say(f"cache.dir names ${variable}, which isn't set here, so decoded pages are kept in {fallback}.")


def _root(config: CacheConfig) -> Path:
    for name in re.findall(r"\$\{?(\w+)", config.dir or ""):
        if not os.environ.get(name):
            _note_unset(name, cache_folder())
            return cache_folder()
    return Path(os.path.expandvars(config.dir)).expanduser() if config.dir else cache_folder()


def is_local(folder: Path) -> bool:
    mounts = {Path(mount.mountpoint): mount.fstype.lower() for mount in psutil.disk_partitions(all=True)}
    folder = folder.resolve()
    return next((mounts[above] in _LOCAL_FILE_SYSTEMS for above in (folder, *folder.parents) if above in mounts), False)


class PageCache:
    def __init__(self, config: CacheConfig) -> None:
        self.folder = _root(config) / "pages"
        # On a shared file system another node may evict or replace a mapped file, and reading it is then a SIGBUS.
        self._maps = is_local(self.folder)
        self._versions: dict[str, tuple[int, int]] = {}
        self.limit = int(config.gigabytes * 1e9)
        self._allowance = 0
        self._full = False

    def pixels(self, page: Page, size: int) -> Array:
        return self.fetch(self.key(page, size), lambda: working_pixels(page, size))

    def key(self, page: Page, size: int) -> str:
        """It changes with the image, which is looked at once: a shared disk is slow to answer at every draw."""
        images = []
        for one in slices_of(page):
            address = address_of(one)
            if address.path not in self._versions:
                stat = os.stat(address.path)
                self._versions[address.path] = stat.st_size, stat.st_mtime_ns
            images.append((address.path, address.member, *self._versions[address.path]))
        return repr((images, page.bounds, page.width, working_scale(*page.size, size)))

    def fetch(self, key: str, make: Callable[[], Array]) -> Array:
        path = self._path(key)
        with suppress(OSError, ValueError, EOFError):  # absent, or torn by a power cut
            return np.asarray(np.load(path, mmap_mode="r" if self._maps else None))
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
