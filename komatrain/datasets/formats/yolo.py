"""YOLO datasets: Ultralytics' `data.yaml` or Darknet's `.names`, with boxes, polygons or poses."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import xxhash
from msgspec import Struct

from komatrain.configs.yaml_text import parse_yaml
from komatrain.datasets.corpus.licences import stated
from komatrain.datasets.formats.marks import still_machine_made
from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Reading,
    errors_named_after,
    json_of,
    mark_predictions,
    text_of,
)
from komatrain.datasets.formats.shapes import Polygon, Shape, as_points, outlined
from komatrain.datasets.io.folders import Listing, exists, folder_of, relative
from komatrain.datasets.io.images import Address
from komatrain.errors import UserError
from komatrain.labels import Label
from komatrain.pages import Direction

EXTRAS = "komatrain.json"
"""Beside a `data.yaml` that komatrain wrote: an `Extras` for each label file, by its path."""
_NOT_LABELS = re.compile(
    r"(readme.*|licen[cs]e.*|source|classes|train|val|valid|validation|test|notes|requirements)\.txt", re.IGNORECASE
)


class Extras(Struct, omit_defaults=True):
    """What YOLO's own files can't say about a page."""

    book: str
    page: int
    annotated: tuple[Label, ...]
    rows_digest: str
    """`polygons` and `words` go with the rows of the label file, for as long as those have this digest."""
    polygons: list[Polygon | None]
    words: list[str | None]
    direction: Direction | None = None
    machine_made: str = ""


def recognises(file: FileSummary) -> bool:
    return file.name.endswith(".names") or file.name == "classes.txt" or (file.root == "yaml" and "names" in file.keys)


def rows_digest(shapes: Sequence[Shape]) -> str:
    return xxhash.xxh3_64_hexdigest(repr([(shape.name, shape.box) for shape in shapes]).encode())


def shape_of(row: str, names: dict[int, str], keypoint_columns: int = 0) -> Shape:
    """A class, then a box with any keypoints, or a polygon, and last perhaps a score."""
    index, *values = (float(word) for word in row.split())
    if index not in names:
        raise ValueError(f"class {index:g} has no name (there are {len(names)})")
    if keypoint_columns and len(values) > 5:
        if len(values) - keypoint_columns not in (4, 5):
            raise ValueError(f"`kpt_shape` calls for {5 + keypoint_columns} columns, and there are {len(values) + 1}")
        del values[4 : 4 + keypoint_columns]
    score = values.pop() if len(values) % 2 else None
    if len(values) < 4 or not all(-0.5 <= value <= 1.5 for value in values):
        raise ValueError(
            "a class must be followed by a box or a polygon, in fractions of the image. "
            "If these are keypoints, give data.yaml its `kpt_shape`"
        )
    if score is not None and not 0 <= score <= 1:
        raise ValueError(f"the last column, {score:g}, is no score from 0 to 1. If it is a track id, remove it")
    if len(values) == 4:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    shape = outlined(names[int(index)], as_points(values))
    shape.score = score
    return shape


def _shapes(file: Address, names: dict[int, str], keypoint_columns: int) -> list[Shape]:
    shapes = []
    for number, row in enumerate(text_of(file).splitlines(), 1):
        try:
            if row.strip():
                shapes.append(shape_of(row, names, keypoint_columns))
        except ValueError as error:
            raise UserError(f"{file}, line {number}: {error}.") from None
    return shapes


def _is_yaml(file: Address) -> bool:
    return file.file_name.lower().endswith((".yaml", ".yml"))


def _config(file: Address) -> dict[str, Any]:
    if _is_yaml(file):
        return parse_yaml(text_of(file), file)
    return {"names": [line.strip() for line in text_of(file).strip().splitlines()]}


def _class_names(listed: object) -> dict[int, str]:
    if not isinstance(listed, dict | list):
        raise ValueError("`names` must list the classes")
    return {int(n): str(name) for n, name in (listed.items() if isinstance(listed, dict) else enumerate(listed))}


def _pairing_key(inner_path: str) -> str:
    """The same for `labels/a/1.txt` and `images/a/1.jpg`."""
    *folders, stem = inner_path.rpartition(".")[0].split("/")
    return "/".join([*("labels" if name.lower() in ("images", "labels") else name for name in folders), stem])


def _by_inner_path(files: Sequence[Address], top: str) -> dict[str, Address]:
    return {file.virtual_path.removeprefix(top): file for file in files if file.virtual_path.startswith(top)}


def _label_files(listing: Listing, top: str) -> dict[str, Address]:
    """A name such as `test.txt` is a label file only if there is an image of that name."""
    pictured = {_pairing_key(name) for name in _by_inner_path(listing.images, top)}
    return {
        name: file
        for name, file in _by_inner_path(listing.files, top).items()
        if name.lower().endswith(".txt")
        and (_pairing_key(name) in pictured or not _NOT_LABELS.fullmatch(file.file_name))
    }


def _files_of(file: Address, config: dict[str, Any], whole: Listing) -> tuple[dict[str, Address], dict[str, Address]]:
    """The label files and the images, by their paths inside the dataset.

    The paths in a `data.yaml` are often wrong, so the dataset is what lies beside it, or else under its `path`.
    """
    listing = whole
    if not (whole.root.is_dir() or file.member):
        listing = Listing(whole.root.parent, whole.name_encoding, whole.unreadable)
    top = re.sub(r"/labels$", "", folder_of(file), flags=re.IGNORECASE) + "/"
    labels = _label_files(listing, top)
    if not labels and config.get("path") and (elsewhere := Path(relative(file, str(config["path"])).path)).is_dir():
        listing = Listing(elsewhere, whole.name_encoding, whole.unreadable)
        top = elsewhere.as_posix() + "/"
        labels = _label_files(listing, top)
    if not labels:
        raise UserError(f"There are no label .txt files beside or under {file}.")
    return labels, _by_inner_path(listing.images, top)


def _add_extras(entry: LabelledImage, extras: Extras) -> None:
    entry.book, entry.number, entry.direction = extras.book, extras.page, extras.direction
    entry.machine_made = still_machine_made(extras.machine_made, entry.shapes) or False
    entry.state_annotated(extras.annotated)
    if rows_digest(entry.shapes) == extras.rows_digest:
        for shape, polygon, words in zip(entry.shapes, extras.polygons, extras.words, strict=True):
            shape.polygon, shape.words = polygon, words


def _dataset(file: Address, whole: Listing) -> Reading:
    config = _config(file)
    names = _class_names(config["names"])
    keypoint_columns = math.prod(int(count) for count in config.get("kpt_shape") or [0])
    labels, images = _files_of(file, config, whole)
    unpaired: dict[str, str] = {}
    for name in images:
        if (other := unpaired.setdefault(_pairing_key(name), name)) != name:
            raise UserError(f"{images[name]} and {images[other]} would share one label file. Remove one of them.")
    extras: dict[str, Extras] = {}
    if exists(extras_file := relative(file, EXTRAS)):
        with errors_named_after(extras_file):
            extras = json_of(extras_file, dict[str, Extras])

    entries = []
    for name, label_file in labels.items():
        entry = LabelledImage(label_file, name, _shapes(label_file, names, keypoint_columns), fractions=True)
        if image := unpaired.pop(_pairing_key(name), None):
            entry.image = image
            entry.places = (images[image],)
        if config.get("empty_labels_are_negatives"):
            entry.finished = True
        if name in extras:
            _add_extras(entry, extras[name])
        entries.append(entry)
    labelled_folders = {folder_of(entry.places[0]) for entry in entries if entry.places}
    for name in unpaired.values():
        if folder_of(images[name]) in labelled_folders or "images" in name.lower().split("/")[:-1]:
            entries.append(LabelledImage(file, name, [], places=(images[name],)))
    mark_predictions(entries)
    roboflow = config.get("roboflow") or {}
    return Reading(
        entries,
        list(names.values()),
        stated(roboflow.get("license")),
        roboflow.get("url"),
        roboflow.get("version") and str(roboflow["version"]),
    )


def read(files: Sequence[Address], listing: Listing) -> Iterator[Reading]:
    tops: list[str] = []
    for file in sorted(files, key=lambda file: (file.virtual_path.count("/"), not _is_yaml(file))):
        if not any(file.virtual_path.startswith(top) for top in tops):
            tops.append(folder_of(file) + "/")
            with errors_named_after(file):
                reading = _dataset(file, listing)
            yield reading
