"""Manga109 and Manga109-s, and their sound effects, which COO publishes apart."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import xxhash

from komatrain.datasets.corpus.corpus import Note
from komatrain.datasets.formats.reading import (
    Element,
    FileSummary,
    LabelledImage,
    Reading,
    Shape,
    box_around,
    errors_named_after,
    xml_of,
)
from komatrain.datasets.io.folders import Listing, book_name, folder_of, inside, relative
from komatrain.datasets.io.images import Address
from komatrain.errors import UserError
from komatrain.pages import Box, clip
from komatrain.parallel import threaded_map

CREDIT = (
    "Manga109: Matsui et al., Multimedia Tools and Applications 76(20), 2017; "
    "Aizawa et al., IEEE MultiMedia 27(2), 2020; and the authors of the books."
)
COO_CREDIT = "COO sound effects: Baek, Matsui and Aizawa, ECCV 2022."
_LABELS = {"frame": "panel", "text": "text"}


def recognises(file: FileSummary) -> bool:
    return file.root == "book"


def _shapes(page: Element) -> list[Shape]:
    shapes = []
    for element in page:
        get: Any = element.get  # with bytes for names, which spares lxml encoding each one
        if label := _LABELS.get(element.tag):
            shapes.append(
                Shape(label, (float(get(b"xmin")), float(get(b"ymin")), float(get(b"xmax")), float(get(b"ymax"))))
            )
        elif element.tag == "onomatopoeia":
            points = sum(str(name).startswith("x") for name in element.attrib)
            shapes.append(
                Shape("sfx", box_around([float(element.attrib[f"{axis}{n}"]) for n in range(points) for axis in "xy"]))
            )
    return shapes


def _parsed(file: Address) -> tuple[Element, bytes]:
    with errors_named_after(file):
        return xml_of(file), xxhash.xxh3_64_digest(file.read_bytes())


def _book(file: Address, root: Element) -> list[LabelledImage]:
    title, pages = str(root.attrib["title"]), root.findall("pages/page")
    sizes = [(int(page.attrib["width"]), int(page.attrib["height"])) for page in pages]
    usual = next((size for size, _ in Counter(sizes).most_common() if all(size)), None)  # some COO pages state 0
    images, entries = relative(file, f"../images/{title}"), []
    for page, size in zip(pages, sizes, strict=True):
        index = int(page.attrib["index"])
        name = f"{index:03d}.jpg"
        entry = LabelledImage(
            file, f"{title}/{name}", _shapes(page), size if all(size) else usual, places=(inside(images, name),)
        )
        entry.book, entry.number, entry.direction, entry.finished, entry.spread = title, 2 * index, "rtl", True, True
        entries.append(entry)
    return entries


def is_coo(reading: Reading) -> bool:
    return reading.credit == COO_CREDIT


def _set(files: Sequence[Address]) -> Reading:
    entries, digest = [], xxhash.xxh3_64()
    # lxml lets go of the interpreter while it parses, so one thread ahead hides that time.
    for file, (root, own_digest) in zip(files, threaded_map(_parsed, files, threads=1), strict=True):
        with errors_named_after(file):
            entries += _book(file, root)
        digest.update(own_digest)
    folder = book_name(folder_of(files[0]))
    sounds = "COO" in folder.upper().replace("_", " ").split() or any(
        s.name == "sfx" for e in entries for s in e.shapes[:1]
    )
    for entry in entries:
        entry.annotated = ("sfx",) if sounds else ("panel", "text")
    return Reading(entries, credit=COO_CREDIT if sounds else CREDIT, label_version=f"{folder} {digest.hexdigest()[:8]}")


def read(files: Sequence[Address], _: Listing) -> Iterator[Reading]:
    sets: dict[str, list[Address]] = {}
    for file in files:
        sets.setdefault(folder_of(file), []).append(file)
    dated = [folder for folder in sets if book_name(folder).startswith("annotations.v")]
    if len(dated) > 1 and len(dated) == len(sets):
        raise UserError(
            f"There are several versions of the labels and no `annotations`. Name one, such as {dated[-1]}."
        )
    for folder, own in sets.items():
        if folder not in dated or folder.rpartition(".v")[0] not in sets:
            yield _set(own)


def _mostly_inside(box: Box, other: Box) -> bool:
    x0, y0, x1, y1 = clip(box, other)
    return 2 * (x1 - x0) * (y1 - y0) >= (box[2] - box[0]) * (box[3] - box[1]) > 0


def add_sound_effects(reading: Reading, coo: Reading) -> None:
    """Text with half or more of its box inside one sound effect is that sound effect, and is dropped."""
    sounds_of = {(entry.book, entry.number): entry for entry in coo.entries}
    for entry in reading.entries:
        if (sounds := sounds_of.get((entry.book, entry.number))) is None:
            continue
        sx, sy = (entry.size[n] / sounds.size[n] if entry.size and sounds.size else 1 for n in (0, 1))
        boxes = [(x0 * sx, y0 * sy, x1 * sx, y1 * sy) for x0, y0, x1, y1 in (shape.box for shape in sounds.shapes)]
        kept = [s for s in entry.shapes if s.name != "text" or not any(_mostly_inside(s.box, box) for box in boxes)]
        reading.notes += [Note("dropped as a sound effect", entry.image)] * (len(entry.shapes) - len(kept))
        entry.shapes, entry.annotated = kept + [Shape("sfx", box) for box in boxes], ("panel", "sfx", "text")
