"""Digests of a corpus's labels. They change with what is learnt or scored, and not when files move."""

from collections.abc import Collection, Mapping, Sequence

import msgspec
import xxhash
from msgspec.structs import replace

from komatrain.datasets.corpus.splits import SPLITS, Splits, splits_of
from komatrain.pages import Page, lines_of


def fingerprint_of(pages: Sequence[Page], splits: Sequence[str | None]) -> str:
    """Runs store this, so what it covers of a version 1 page must never change."""
    digest = xxhash.xxh3_64()
    encode = msgspec.json.Encoder().encode
    for page, split in zip(pages, splits, strict=True):
        held = (page.book, page.page, page.bounds, page.direction, page.style, page.annotated, page.regions)
        digest.update(encode((held, page.content and page.content.digest, split)))
        if isinstance(page.machine_made, tuple):
            digest.update(encode(page.machine_made))
        if page.layout:
            digest.update(encode(page.layout))
        if page.is_slice:
            digest.update(b"slice")
    return digest.hexdigest()


def pages_digest(pages: Sequence[Page]) -> str:
    """Of all that the pages state, except where their images are."""
    placeless = (replace(page, image=None, member=None, member_encoding=None) for page in pages)
    return xxhash.xxh3_64_hexdigest(msgspec.json.Encoder().encode_lines(placeless))


def version_1_pages_match(
    fingerprint: str,
    splits: Splits,
    book_splits: Mapping[str, str],
    books: Collection[str],
    pages: Sequence[Page],
    text: str,
) -> bool | None:
    """Version 1 has only the fingerprint, which covers the splits too. None if an edit of those may explain it.

    `book_splits` says where each whole book was put, so only a split inside a book can't be told after an edit.
    """
    stated = splits_of(pages, splits)
    if fingerprint_of(pages, stated) == fingerprint:
        return True
    # It was taken before the pages were written, when a box could still hold whole numbers or leave the page.
    lines = [msgspec.json.decode(line) for line in lines_of(text) if line.strip()]
    as_written = [replace(page, regions=line.get("regions", ())) for page, line in zip(pages, lines, strict=True)]
    prepared = [book_splits.get(page.book, split) for page, split in zip(pages, stated, strict=True)]
    if any(fingerprint_of(own, placed) == fingerprint for own in (pages, as_written) for placed in (stated, prepared)):
        return True
    if any(region.score is not None for page in pages for region in page.regions):  # preparing drops scores
        return False
    all_whole = all(book_splits.get(book) in SPLITS for book in books or {page.book for page in pages})
    return False if all_whole else None
