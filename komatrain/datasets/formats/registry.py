"""The formats, and telling from its content which one a source is in."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import msgspec

from komatrain.console import say
from komatrain.datasets.corpus.corpus import MANIFEST, PAGES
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
    panelreader,
    voc,
    yolo,
    yolo_writer,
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
    read_without_optional: Reader | None = None
    """A quicker `read` that leaves out `Reading.optional_classes`."""


FORMATS = {
    "pages": Format(pages_file.recognises, pages_file.read, pages_file.write),
    "manga109": Format(manga109.recognises, manga109.read, read_without_optional=manga109.read_without_optional),
    "openmantra": Format(openmantra.recognises, openmantra.read),
    "coco": Format(coco.recognises, coco.read, coco.write),
    "yolo": Format(yolo.recognises, yolo.read, yolo_writer.write_boxes),
    "voc": Format(voc.recognises, voc.read),
    "cvat": Format(cvat.recognises, cvat.read, cvat.write),
    "label-studio": Format(label_studio.recognises, label_studio.read, label_studio.write),
    "labelme": Format(labelme.recognises, labelme.read),
    "acbf": Format(acbf.recognises, acbf.read, acbf.write),
    "kumiko": Format(kumiko.recognises, kumiko.read, kumiko.write),
    "panelreader": Format(panelreader.recognises, panelreader.read, panelreader.write),
    "mokuro": Format(mokuro.recognises, mokuro.read),
    "inkwell": Format(inkwell.recognises, inkwell.read),
}
WRITERS = {name: known.write for name, known in FORMATS.items() if known.write} | {
    "yolo-seg": yolo_writer.write_polygons
}
_SUFFIXES = (".json", ".jsonl", ".xml", ".acbf", ".mokuro", ".yaml", ".yml", ".names", "classes.txt")
_Keys = dict[str, msgspec.Raw]


def _spelled_as_in(name: str, names: Iterable[str]) -> str:
    plain = re.sub(r"[-_ ]", "", name.lower())
    return next((known for known in names if known.replace("-", "") == plain), name)


def format_named(name: str) -> str:
    name = _spelled_as_in(name, FORMATS)
    require_choice("The format", name, FORMATS)
    return name


def writer_of(name: str) -> Writer:
    name = _spelled_as_in(name, [*FORMATS, *WRITERS])
    if name in FORMATS and name not in WRITERS:
        raise UserError(f"{name} is only read. --to takes: {', '.join(WRITERS)}.")
    require_choice("The format", name, WRITERS)
    return WRITERS[name]


def summary_of(file: Address) -> FileSummary:
    name = file.file_name.lower()
    if name.endswith((".jsonl", ".names", ".txt")):
        return FileSummary(name)
    data = file.read_bytes()
    if name.endswith((".yaml", ".yml")):
        keys = re.findall(r"(?:^|[\r\n])[\"']?(\w+)[\"']?\s*:", decode_text(data, file))
        return FileSummary(name, "yaml", frozenset(keys))
    if not data.strip():
        raise UserError(f"{file} is empty. Export it again, or take it out.")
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


def _format_of(summary: FileSummary) -> str | None:
    return next((name for name, known in FORMATS.items() if known.recognises(summary)), None)


def _keys_in_sight(file: Address) -> list[str]:
    """The JSON keys in a file that may not parse, in order."""
    text = file.read_bytes().replace(b"\0", b"").decode("latin-1")
    return re.findall(r"""["'](\w+)["']\s*:""", text)


def _may_hold_labels(broken: Address, wanted: str | None, found: Sequence[Address]) -> bool:
    """Whether a file that doesn't parse has a format's keys, or starts as the sound files do, or shows nothing."""
    keys = _keys_in_sight(broken)
    resembles = _format_of(FileSummary(broken.file_name.lower(), "object", frozenset(keys)))
    if resembles and wanted in (None, resembles):
        return True
    suffix = posixpath.splitext(broken.file_name)[1].lower()
    alike = [file for file in found if file.file_name.lower().endswith(suffix)]
    return bool(alike) and (not keys or keys[:1] == _keys_in_sight(alike[0])[:1])


def _without_outputs(found: dict[str, list[Address]], listing: Listing) -> dict[str, list[Address]]:
    """A corpus or a run that was written into the source's folder isn't part of the source."""
    nested = [
        file for file in found.get("pages", []) if "/" in listing.inner_path(file) and exists(relative(file, MANIFEST))
    ]
    rest = {name: own for name, files in found.items() if (own := [file for file in files if file not in nested])}
    return rest or found


def _chosen(found: dict[str, list[Address]], wanted: str | None, listing: Listing) -> str:
    if wanted:
        if wanted not in found:
            raise UserError(f"{listing.root} holds no {wanted} labels{', but ' + ', '.join(found) if found else ''}.")
        return wanted
    names = list(found)
    if len(names) > 1 and {file.file_name.lower() for file in found.get("yolo", [])} == {"classes.txt"}:
        names.remove("yolo")  # labelImg writes one whatever format it saves
    if len(names) > 1:
        examples = ", ".join(f"{name} ({listing.inner_path(found[name][0])})" for name in names)
        raise UserError(f"{listing.root} holds labels in several formats: {examples}. Choose one with --format.")
    if not names:
        raise UserError(f"{listing.root} holds no labels in a format that is read here: {', '.join(FORMATS)}.")
    return names[0]


def detect(listing: Listing, wanted: str | None = None) -> tuple[str, Sequence[Address]]:
    """The source's format, and the files that are in it."""
    wanted = wanted and format_named(wanted)
    alone = listing.files == [Address(str(listing.root))]
    if alone and wanted:
        return wanted, listing.files
    at_top = {listing.inner_path(file): file for file in listing.files}
    if wanted in (None, "pages") and at_top.keys() >= {PAGES, MANIFEST}:
        return "pages", [at_top[PAGES]]  # a corpus, whatever was put in its folder since
    found: dict[str, list[Address]] = {}
    broken: dict[Address, UserError] = {}
    for file in listing.files:
        if alone or file.file_name.lower().endswith(_SUFFIXES):
            try:
                if name := _format_of(summary_of(file)):
                    found.setdefault(name, []).append(file)
            except UserError as error:
                broken[file] = error
    found = _without_outputs(found, listing)
    sound = [file for name, files in found.items() if wanted in (None, name) for file in files]
    for file, problem in broken.items():
        if not sound or _may_hold_labels(file, wanted, sound):
            raise problem
    for file in broken:
        say(f"Passed over {file}, which doesn't parse and doesn't look like labels.")
    name = _chosen(found, wanted, listing)
    return name, found[name]
