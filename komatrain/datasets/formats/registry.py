"""The formats, and telling from its content which one a source is in."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from komatrain.datasets.formats import (
    acbf,
    coco,
    cvat,
    inkwell,
    kumiko,
    label_studio,
    labelme,
    manga109,
    mokuro,
    openmantra,
    pages_file,
    voc,
    yolo,
)
from komatrain.datasets.formats.reading import FileSummary, Reader, errors_named_after, xml_of
from komatrain.datasets.formats.writing import Writer
from komatrain.datasets.io.folders import Listing, exists, relative
from komatrain.datasets.io.images import Address
from komatrain.errors import UserError, require_choice
from komatrain.files import decode_text


@dataclass(frozen=True)
class Format:
    recognises: Callable[[FileSummary], bool]
    read: Reader
    write: Writer | None = None


FORMATS = {
    "pages": Format(pages_file.recognises, pages_file.read, pages_file.write),
    "manga109": Format(manga109.recognises, manga109.read),
    "openmantra": Format(openmantra.recognises, openmantra.read),
    "coco": Format(coco.recognises, coco.read, coco.write),
    "yolo": Format(yolo.recognises, yolo.read, yolo.write),
    "voc": Format(voc.recognises, voc.read),
    "cvat": Format(cvat.recognises, cvat.read, cvat.write),
    "label-studio": Format(label_studio.recognises, label_studio.read, label_studio.write),
    "labelme": Format(labelme.recognises, labelme.read),
    "acbf": Format(acbf.recognises, acbf.read, acbf.write),
    "kumiko": Format(kumiko.recognises, kumiko.read, kumiko.write),
    "mokuro": Format(mokuro.recognises, mokuro.read),
    "inkwell": Format(inkwell.recognises, inkwell.read),
}
_SUFFIXES = (".json", ".jsonl", ".xml", ".acbf", ".mokuro", ".yaml", ".yml", ".names", "classes.txt")
_Keys = dict[str, msgspec.Raw]


def format_named(name: str) -> str:
    plain = re.sub(r"[-_ ]", "", name.lower())
    name = next((known for known in FORMATS if known.replace("-", "") == plain), name)
    require_choice("The format", name, FORMATS)
    return name


def summary_of(file: Address) -> FileSummary:
    """A JSON or XML file that doesn't parse is an error: passing over it could lose a page's labels unseen."""
    name = file.file_name.lower()
    if name.endswith((".jsonl", ".names", ".txt")):
        return FileSummary(name)
    data = file.read_bytes()
    if name.endswith((".yaml", ".yml")):
        return FileSummary(
            name, "yaml", frozenset(re.findall(r"^[\"']?(\w+)[\"']?\s*:", decode_text(data, file), re.MULTILINE))
        )
    with errors_named_after(file):
        if name.endswith((".xml", ".acbf")) or data.lstrip(b"\xef\xbb\xbf").startswith(b"<"):
            tag = re.match(rb"(?:[^<]|<[?!][^<>]*>)*<([\w:]+)", data[:2000])  # spares parsing it twice
            return FileSummary(name, (tag[1].decode() if tag else str(xml_of(file).tag)).rpartition("}")[2])
        text = decode_text(data, file)
        if re.match(r'\s*\{[^\n]*"book"[^\n]*\}\s*\n\s*\{', text):
            text = text.lstrip().partition("\n")[0]  # a pages file under another suffix
        top = msgspec.json.decode(text, type=_Keys | list[msgspec.Raw] | str | float | None)
        if isinstance(top, list):
            is_object = bool(top) and bytes(top[0]).startswith(b"{")
            return FileSummary(name, "list", frozenset(msgspec.json.decode(top[0], type=_Keys) if is_object else ()))
        return FileSummary(name, "object", frozenset(top if isinstance(top, dict) else ()))


def detect(listing: Listing, wanted: str | None = None) -> tuple[str, Sequence[Address]]:
    """The source's format, and the files that are in it."""
    alone = listing.files == [Address(str(listing.root))]
    if alone and wanted:
        return format_named(wanted), listing.files
    found: dict[str, list[Address]] = {}
    for file in listing.files:
        if alone or file.file_name.lower().endswith(_SUFFIXES):
            summary = summary_of(file)
            if name := next((name for name, known in FORMATS.items() if known.recognises(summary)), None):
                found.setdefault(name, []).append(file)
    # A corpus or a run that was written into the source's folder isn't part of the source.
    nested = [
        file
        for file in found.get("pages", [])
        if "/" in listing.inner_path(file) and exists(relative(file, "corpus.json"))
    ]
    if len(nested) < sum(map(len, found.values())):
        found = {name: own for name, files in found.items() if (own := [file for file in files if file not in nested])}
    if len(found) > 1 and all(file.file_name == "classes.txt" for file in found.get("yolo", [])) and wanted != "yolo":
        found.pop("yolo", None)  # labelImg writes one whatever format it saves
    if wanted:
        if format_named(wanted) not in found:
            raise UserError(f"{listing.root} holds no {wanted} labels{', but ' + ', '.join(found) if found else ''}.")
        return format_named(wanted), found[format_named(wanted)]
    if len(found) > 1:
        examples = ", ".join(f"{name} ({listing.inner_path(files[0])})" for name, files in found.items())
        raise UserError(f"{listing.root} holds labels in several formats: {examples}. Choose one with --format.")
    if not found:
        raise UserError(f"{listing.root} holds no labels in a format that is read here: {', '.join(FORMATS)}.")
    return found.popitem()
