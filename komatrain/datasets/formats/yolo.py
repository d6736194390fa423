"""YOLO datasets: Ultralytics' `data.yaml` or Darknet's `.names`, with boxes or polygons."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from komatrain.configs.yaml_text import parse_yaml
from komatrain.console import say, track
from komatrain.datasets.corpus.licences import stated
from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Reading,
    Shape,
    box_around,
    errors_named_after,
    text_of,
)
from komatrain.datasets.io.folders import Listing, folder_of, relative
from komatrain.datasets.io.images import Address, encode, load_page
from komatrain.errors import UserError, counted
from komatrain.files import OutputFolder
from komatrain.geometry import on_picture
from komatrain.labels import BUILT_IN
from komatrain.pages import Page
from komatrain.parallel import threaded_map

_NOT_LABELS = re.compile(
    r"(readme.*|licen[cs]e.*|source|classes|train|val|valid|validation|test|notes|requirements)\.txt", re.IGNORECASE
)


def recognises(file: FileSummary) -> bool:
    return file.name.endswith(".names") or file.name == "classes.txt" or (file.root == "yaml" and "names" in file.keys)


def _shapes(file: Address, names: dict[int, str]) -> list[Shape]:
    shapes = []
    for number, line in enumerate(text_of(file).splitlines(), 1):
        if not line.strip():
            continue
        try:
            index, *values = (float(word) for word in line.split())
            if index not in names:
                raise ValueError(f"class {index:g} has no name (there are {len(names)})")
            score = values.pop() if len(values) % 2 else None
            if len(values) < 4 or not all(-0.5 <= value <= 1.5 for value in values):
                raise ValueError("a class must be followed by a box or a polygon, in fractions of the image")
        except ValueError as error:
            raise UserError(f"{file}, line {number}: {error}.") from None
        if len(values) == 4:
            x, y, width, height = values
            values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        shapes.append(Shape(names[int(index)], box_around(values), score=score))
    return shapes


def _pairing_key(path: str) -> str:
    """The same for `labels/a/1.txt` and `images/a/1.jpg`."""
    return re.sub(r"(^|.*/)images/", r"\1labels/", path.rpartition(".")[0], count=1)


def _dataset(file: Address, whole: Listing) -> Reading:
    config: dict[str, Any] = {"names": [line.strip() for line in text_of(file).strip().splitlines()]}
    if file.file_name.endswith((".yaml", ".yml")):
        config = parse_yaml(text_of(file), file)
    listed = config["names"]
    names = {int(n): str(name) for n, name in (listed.items() if isinstance(listed, dict) else enumerate(listed))}
    # The paths in these files are often wrong, so the dataset is what lies beside them, or else under `path`.
    listing = whole if whole.root.is_dir() or file.member else Listing(whole.root.parent)
    top = folder_of(file).removesuffix("/labels") + "/"
    labels = [
        f
        for f in listing.files
        if f.virtual_path.startswith(top) and f.file_name.endswith(".txt") and not _NOT_LABELS.fullmatch(f.file_name)
    ]
    if not labels and config.get("path") and (elsewhere := Path(relative(file, str(config["path"])).path)).is_dir():
        listing, top = Listing(elsewhere), elsewhere.as_posix() + "/"
        labels = [f for f in listing.files if "/labels/" in f.virtual_path and f.file_name.endswith(".txt")]
    if not labels:
        raise UserError(f"There are no label .txt files beside or under {file}.")
    images: dict[str, Address] = {}
    for image in listing.images:
        if (
            image.virtual_path.startswith(top)
            and (other := images.setdefault(_pairing_key(image.virtual_path), image)) != image
        ):
            raise UserError(f"{image} and {other} would share one label file. Remove one of them.")
    entries = []
    for label in labels:
        found = images.pop(_pairing_key(label.virtual_path), None)
        name = (found or label).virtual_path.removeprefix(top)
        entries.append(
            LabelledImage(label, name, _shapes(label, names), fractions=True, places=(found,) if found else ())
        )
    labelled = {folder_of(entry.places[0]) for entry in entries if entry.places}
    entries += [
        LabelledImage(file, image.virtual_path.removeprefix(top), [], places=(image,))
        for image in images.values()
        if folder_of(image) in labelled or "/images/" in "/" + image.virtual_path.removeprefix(top)
    ]
    if config.get("empty_labels_are_negatives"):
        for entry in entries:
            entry.finished = entry.fractions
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
    for file in sorted(files, key=lambda file: (file.virtual_path.count("/"), not file.file_name.endswith("ml"))):
        if not any(file.virtual_path.startswith(top) for top in tops):
            tops.append(folder_of(file) + "/")
            with errors_named_after(file):
                reading = _dataset(file, listing)
            yield reading


def write(pages: Sequence[Page], out: Path, overwrite: bool, sides: Sequence[str | None] | None = None) -> None:
    """Each page becomes an image of its own. YOLO can't mark a label as unknown, so such pages are left out."""
    folder = OutputFolder(out, overwrite)
    labels = [label for label in BUILT_IN if any(page.labelled(label) for page in pages)]
    needed = {label for label in labels if label != "sfx"}
    placed = [(page, side) for page, side in zip(pages, sides or ["train"] * len(pages), strict=True) if side]
    complete = [(page, side) for page, side in placed if needed <= set(page.annotated)]
    if len(complete) < len(placed):
        say(
            f"Left out {counted(len(placed) - len(complete), 'page')} not labelled for all of "
            f"{', '.join(sorted(needed))}. --label picks one."
        )
    pictures = threaded_map(lambda item: encode(load_page(item[0]), ".jpg", 95), complete)
    for (page, side), picture in track(zip(complete, pictures, strict=True), "writing pages", len(complete)):
        name = f"{side}/{folder.name_for(page.book)}/{page.page:04d}"
        folder.file(f"images/{name}.jpg").write_bytes(picture)
        lines = []
        for region in page.regions:
            x0, y0, x1, y1 = on_picture(np.array(region.box), page, (1, 1))
            lines.append(
                f"{labels.index(region.label)} {(x0 + x1) / 2:.7f} {(y0 + y1) / 2:.7f} {x1 - x0:.7f} {y1 - y0:.7f}\n"
            )
        folder.file(f"labels/{name}.txt").write_text("".join(lines), encoding="utf-8")
    folders = {side: f"images/{side}" for _, side in complete}
    config = {"val": "images/train", **folders, "names": dict(enumerate(labels)), "empty_labels_are_negatives": True}
    folder.file("data.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
