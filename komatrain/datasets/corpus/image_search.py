"""Finding a prepared page's image by its content, whatever it is called now."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from komatrain.datasets.corpus.duplicates import image_digest, page_digest
from komatrain.datasets.io.folders import Listing
from komatrain.datasets.io.images import Address, address_of
from komatrain.datasets.io.metadata import is_acbf, read_acbf
from komatrain.errors import UserError
from komatrain.files import shared_length
from komatrain.pages import Page, Window


class ImageSearch:
    """Only files of the size that a page recorded are read, and each only once."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._digests: dict[Address, str | None] = {}
        self._by_digest: dict[tuple[int, int | None, Window], dict[str, list[Address]]] = {}

    @cached_property
    def _by_size(self) -> dict[int, list[Address]]:
        index = defaultdict(list)
        files = list(self._listing.files)
        for book in filter(is_acbf, self._listing.files):
            with suppress(UserError):
                files += read_acbf(book)[0]
        for file in files:
            try:
                index[file.file_size()].append(file)
            except (UserError, OSError):
                continue
        return index

    def _digest(self, address: Address) -> str | None:
        if address not in self._digests:
            try:
                self._digests[address] = image_digest(address)
            except (UserError, OSError):
                self._digests[address] = None
        return self._digests[address]

    def _candidates(self, size: int, index: int | None) -> Iterable[Address]:
        files = self._by_size.get(size, [])
        return files if index is None else (Address(file.path, index) for file in files if file.member is None)

    def is_in_place(self, page: Page) -> bool:
        digest = self._digest(address_of(page))
        if page.content is None:
            return digest is not None
        return digest is not None and page_digest(digest, page.bounds) == page.content.digest

    def find(self, page: Page) -> Address | None:
        """Of several identical files, the one whose path ends most like the old one."""
        if page.content is None:
            return None
        size = page.content.file_size
        index = page.member if isinstance(page.member, int) else None
        if (size, index, page.bounds) not in self._by_digest:
            by_digest = self._by_digest[size, index, page.bounds] = defaultdict(list)
            for address in self._candidates(size, index):
                if digest := self._digest(address):
                    by_digest[page_digest(digest, page.bounds)].append(address)
        old = address_of(page).virtual_path.split("/")[::-1]
        copies = self._by_digest[size, index, page.bounds].get(page.content.digest, [])
        return max(copies, key=lambda copy: shared_length(copy.virtual_path.split("/")[::-1], old), default=None)
