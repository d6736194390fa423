"""What each page's image holds: a digest that finds identical pages, and a sketch that finds near ones."""

from collections.abc import Sequence

import cv2
import numpy as np
import xxhash
from msgspec.structs import replace

from komatrain.console import track
from komatrain.datasets.io.images import Address, address_of, as_grey, is_blank, load_image, resized, window_of
from komatrain.datasets.io.unreadable import OnUnreadable, stop
from komatrain.errors import UserError
from komatrain.geometry import Array
from komatrain.pages import Content, Page, Window
from komatrain.parallel import threaded_map

NEAR_BITS = 40
"""Of a sketch's 256. Re-encoded and rescaled copies differ in a few, and different pages in about a hundred."""


def sketch(pixels: Array) -> str | None:
    if is_blank(pixels):
        return None
    grey = as_grey(pixels)
    coarse = cv2.dct(resized(grey, 64, 64).astype(np.float32))[:16, :16]
    return np.packbits(coarse > np.median(coarse)).tobytes().hex()


def sketch_words(sketches: Sequence[str]) -> Array:
    return np.frombuffer(bytes.fromhex("".join(sketches)), dtype=np.uint64).reshape(-1, 4)


def image_digest(address: Address) -> str:
    """Of a file's bytes, or of the pixels of a page inside a document."""
    data = load_image(address).tobytes() if isinstance(address.member, int) else address.read_bytes()
    return xxhash.xxh3_128_hexdigest(data)


def page_digest(of_image: str, bounds: Window) -> str:
    return xxhash.xxh3_64_hexdigest(f"{of_image} {bounds}".encode())


def with_content(pages: Sequence[Page], unreadable: OnUnreadable = stop) -> list[Page]:
    """This decodes every image, so a damaged one is named here and not in the middle of training.

    `unreadable` hears of it, and its pages are left out.
    """
    by_image: dict[Address, list[int]] = {}
    for index, page in enumerate(pages):
        if page.image:
            by_image.setdefault(address_of(page), []).append(index)
    sketches: dict[str, str | None] = {}

    def look(address: Address) -> list[Content] | UserError:
        own = [pages[index] for index in by_image[address]]
        try:
            whole = image_digest(address)
            digests = [page_digest(whole, page.bounds) for page in own]
            if not sketches.keys() >= set(digests):
                pixels = load_image(address, min(1, 128 / min(own[0].size)))
                for digest, page in zip(digests, own, strict=True):
                    sketches[digest] = sketch(window_of(page, pixels))
            return [Content(address.file_size(), digest, sketches[digest]) for digest in digests]
        except UserError as error:
            return error
        except OSError as error:
            return UserError(f"{address} can't be read: {error.strerror}.")

    result: list[Page | None] = list(pages)
    looks = track(threaded_map(look, by_image), "checking images", len(by_image))
    for indices, contents in zip(by_image.values(), looks, strict=True):
        if isinstance(contents, UserError):
            unreadable(contents)
            for index in indices:
                result[index] = None
        else:
            for index, content in zip(indices, contents, strict=True):
                result[index] = replace(pages[index], content=content)
    return [page for page in result if page]


def near_pairs(left: Sequence[Page], right: Sequence[Page]) -> list[tuple[Page, Page, int]]:
    """Each page of `left` that looks like one of `right`, with the likest and the bits that differ."""

    def packed(pages: Sequence[Page]) -> tuple[list[Page], Array]:
        inked = [(page, page.content.sketch) for page in pages if page.content and page.content.sketch]
        return [page for page, _ in inked], sketch_words([text for _, text in inked])

    (left, ours), (right, theirs) = packed(left), packed(right)
    pairs, by_word = [], np.ascontiguousarray(theirs.T)
    for page, words in zip(left if right else [], ours, strict=False):
        distance = np.bitwise_count(by_word ^ words[:, None]).sum(axis=0, dtype=np.uint16)
        if distance.min() <= NEAR_BITS:
            pairs.append((page, right[int(distance.argmin())], int(distance.min())))
    return pairs
