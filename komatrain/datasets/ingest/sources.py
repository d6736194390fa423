"""A source of labelled pages, with its options: from the command line, or one of several in a YAML file."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from komatrain.configs.yaml_text import parse_yaml
from komatrain.console import say
from komatrain.datasets.corpus.licences import Licence, declared
from komatrain.datasets.ingest.class_names import own_labels
from komatrain.errors import UserError, nearest
from komatrain.files import read_text
from komatrain.pages import Direction, Layout


class SourceOptions(Struct, frozen=True, forbid_unknown_fields=True):
    path: str = ""
    format: str | None = None
    map: dict[str | int, str] = {}
    labels: tuple[str, ...] = ()
    """The user's own labels, which are kept beside komatrain's."""
    images: str | None = None
    no_images: bool = False
    direction: Direction | None = None
    layout: Layout | None = None
    licence: str | None = None
    licence_if_unstated: str | None = None
    credit: str | None = None
    style: str | None = None
    empty: Literal["unknown", "negative"] = "unknown"
    book_pattern: str | None = None
    book_prefix: str = ""
    spreads: bool = False
    strip: bool = False
    name_encoding: str | None = None
    """Of the names in ZIPs that don't state one."""


_HINTS = {
    "direction": "Use rtl or ltr.",
    "layout": "Use rows or columns.",
    "empty": "Use unknown or negative.",
    "labels": "Give a list, such as [face].",
}


def checked_options(values: Mapping[str, object], where: str) -> SourceOptions:
    for key in values.keys() - set(SourceOptions.__struct_fields__):
        raise UserError(f"{where}: there is no option {key!r}. {nearest(str(key), SourceOptions.__struct_fields__)}")
    try:
        options = msgspec.convert(values, SourceOptions)
    except msgspec.ValidationError as error:
        hints = [hint for key, hint in _HINTS.items() if f"$.{key}" in str(error)]
        raise UserError(" ".join([f"{where}: {error}.", *hints])) from None
    own_labels(options.labels)
    if options.images and options.no_images:
        raise UserError(f"{where}: give --images or --no-images, not both.")
    if options.strip and options.spreads:
        raise UserError(f"{where}: give --strip or --spreads, not both.")
    if options.licence:
        declared(options.licence)
    return options


def all_sources(paths: Sequence[Path], common: SourceOptions) -> list[SourceOptions]:
    """One --licence for several sources is only for those that state none."""
    if not paths:
        raise UserError("There is nothing to prepare. Give at least one source.")
    shared = msgspec.structs.replace(common, licence=None, licence_if_unstated=common.licence)
    sources = [one for path in paths for one in _expanded(path, shared)]
    return sources if len(sources) > 1 else _expanded(paths[0], common)


def _expanded(path: Path, common: SourceOptions) -> list[SourceOptions]:
    """The source at a path, or those that a YAML file lists under `sources`, each over the common options."""
    if not path.exists():
        raise UserError(f"{path}: no such file or folder.")
    tree = parse_yaml(read_text(path), path) if path.suffix.lower() in (".yaml", ".yml") else {}
    if "sources" not in tree:
        return [msgspec.structs.replace(common, path=str(path))]
    for key in tree.keys() - {"sources"}:
        raise UserError(f"{path}: only `sources` goes at the top. Put {key!r} under a source.")
    listed = []
    for number, own in enumerate(
        tree["sources"] if isinstance(tree["sources"], list) and tree["sources"] else [None], 1
    ):
        if not isinstance(own, dict) or "path" not in own:
            raise UserError(f"{path}: `sources` is a list, and source {number} needs a `path`.")
        own = {str(key).replace("-", "_").replace("license", "licence"): value for key, value in own.items()}
        own |= {key: str(path.parent / Path(str(own[key])).expanduser()) for key in ("path", "images") if own.get(key)}
        options = checked_options(msgspec.structs.asdict(common) | own, f"{path}, source {number}")
        if not Path(options.path).exists():
            raise UserError(f"{path}, source {number}: {options.path} doesn't exist.")
        listed.append(
            msgspec.structs.replace(options, map=common.map | options.map, labels=common.labels + options.labels)
        )
    return listed


def settled_licence(stated: Licence, options: SourceOptions) -> Licence:
    """A declaration wins, but it takes terms of the user's own to lift what a file says is non-commercial."""
    text = options.licence or (options.licence_if_unstated if stated.commercial is None else None)
    if not text:
        return stated
    given = msgspec.structs.replace(declared(text), declared=True)
    if stated.declared is False and (stated.id, stated.commercial) == (given.id, given.commercial):
        return stated
    if stated.commercial is False and given.commercial and not given.id.startswith("LicenseRef-"):
        raise UserError(
            f"{options.path} states its licence as {stated}, not {given.id}. "
            "If you hold other terms for it, declare them as LicenseRef-NAME:commercial."
        )
    if stated.commercial is not None and str(stated) != str(given):
        say(f"{options.path} states its licence as {stated}. It is recorded as you declare it: {given}.")
    return given


def first_group(pattern: str, text: str, option: str) -> str | None:
    """What a user's pattern picks out: its first group, or the whole match."""
    try:
        match = re.search(unicodedata.normalize("NFC", pattern), unicodedata.normalize("NFC", text))
    except re.error as error:
        raise UserError(f"{option} {pattern!r} isn't a regular expression: {error}.") from None
    return match and match[min(1, match.re.groups)]
