"""The names of the images that `suggest` writes. Each ends in a tag that no other page or round has.

Exports flatten folders, and prefix, quote and cut names. The tag is what still tells which image they mean.
"""

import posixpath
import re
from urllib.parse import quote

import xxhash

_TAG = re.compile(r"_kt[0-9a-f]{12}(?![0-9a-f])")
_LONGEST_QUOTED_STEM = 200
"""Label Studio names a YOLO file by the image's URL, cut at 251 characters, which mustn't cut the tag off."""


def tagged_name(name: str, identity: object) -> str:
    stem, suffix = posixpath.splitext(_TAG.sub("", name))
    while len(quote(stem)) > _LONGEST_QUOTED_STEM:
        stem = stem[1:]  # a page's number is usually at the end
    return f"{stem.lstrip('. ')}_kt{xxhash.xxh3_64_hexdigest(ascii(identity).encode())[:12]}{suffix}"


def tag_of(path: str) -> str:
    """Empty for an image that `suggest` didn't name."""
    found = _TAG.search(path.rpartition("/")[2])
    return found[0] if found else ""
