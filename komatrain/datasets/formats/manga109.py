"""Manga109 and Manga109-s, and their sound effects, which COO publishes apart."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import xxhash

from komatrain.datasets.corpus.corpus import Note
from komatrain.datasets.formats.manga109_sets import BOXES, SOUNDS, AnnotationSet, chosen_sets
from komatrain.datasets.formats.reading import Element, FileSummary, LabelledImage, Reading, errors_named_after, xml_of
from komatrain.datasets.formats.shapes import Shape, outlined
from komatrain.datasets.io.folders import Listing, inside, relative
from komatrain.datasets.io.images import Address
from komatrain.pages import Box, clip
from komatrain.parallel import threaded_map

CREDIT = (
    "Manga109: Matsui et al., Multimedia Tools and Applications 76(20), 2017; "
    "Aizawa et al., IEEE MultiMedia 27(2), 2020; and the authors of the books."
)
COO_CREDIT = "COO sound effects: Baek, Matsui and Aizawa, ECCV 2022."
_OPTIONAL = ("face", "body")
_TAGS = (*BOXES, SOUNDS)


def recognises(file: FileSummary) -> bool:
    return file.root == "book"


def _sound(element: Element) -> Shape:
    values = dict(element.items())
    count = sum(str(name).startswith("x") for name in values)
    shape = outlined(SOUNDS, [(float(values[f"x{n}"]), float(values[f"y{n}"])) for n in range(count)])
    shape.words = element.text
    return shape


def _shapes(page: Element, tags: Sequence[str]) -> list[Shape]:
    shapes = []
    for element in page.iterchildren(*tags):
        name = element.tag
        if name == SOUNDS:
            shapes.append(_sound(element))
        else:
            get: Any = element.get  # with bytes for names, which spares lxml encoding each one
            try:
                box = float(get(b"xmin")), float(get(b"ymin")), float(get(b"xmax")), float(get(b"ymax"))
            except (TypeError, ValueError):
                raise ValueError(f"the <{name}> on line {element.sourceline} lacks a number for a side") from None
            shapes.append(Shape(name, box, words=element.text if name == "text" else None))
    return shapes


def _parsed(file: Address) -> tuple[Element, bytes]:
    with errors_named_after(file):
        return xml_of(file), xxhash.xxh3_64_digest(file.read_bytes())


def _book(file: Address, root: Element, tags: Sequence[str]) -> list[LabelledImage]:
    title = str(root.attrib["title"])
    pages = root.findall("pages/page")
    sizes = [(int(page.attrib["width"]), int(page.attrib["height"])) for page in pages]
    usual = next((size for size, _ in Counter(sizes).most_common() if all(size)), None)  # some COO pages state 0
    images = relative(file, f"../images/{title}")
    entries = []
    for page, size in zip(pages, sizes, strict=True):
        index = int(page.attrib["index"])
        name = f"{index:03d}.jpg"
        entry = LabelledImage(
            file,
            f"{title}/{name}",
            _shapes(page, tags),
            size if all(size) else usual,
            places=(inside(images, name),),
            book=title,
            number=2 * index,
            direction="rtl",
            finished=True,
            spread=True,
        )
        entries.append(entry)
    return entries


def is_coo(reading: Reading) -> bool:
    return reading.credit == COO_CREDIT


def _reading(one: AnnotationSet, tags: Sequence[str]) -> Reading:
    entries, digest = [], xxhash.xxh3_64()
    # lxml lets go of the interpreter while it parses, so one thread ahead hides that time.
    for file, (root, own_digest) in zip(one.files, threaded_map(_parsed, one.files, threads=1), strict=True):
        with errors_named_after(file):
            entries += _book(file, root, tags)
        digest.update(own_digest)
    found = {shape.name for entry in entries for shape in entry.shapes}
    is_sounds = one.holds == "sounds"
    classes = (SOUNDS,) if is_sounds else tuple(sorted({"frame", "text", *found}))
    credit = COO_CREDIT if is_sounds else CREDIT
    for entry in entries:
        entry.annotated = classes
    version = f"{one.name} {digest.hexdigest()[:8]}"
    return Reading(entries, classes, credit=credit, label_version=version, optional_classes=_OPTIONAL)


def read(files: Sequence[Address], listing: Listing, tags: Sequence[str] = _TAGS) -> Iterator[Reading]:
    sets, notes = chosen_sets(files, listing)
    for one in sets:
        reading = _reading(one, tags)
        if one is sets[0]:
            reading.notes += notes
        yield reading


def read_without_optional(files: Sequence[Address], listing: Listing) -> Iterator[Reading]:
    """Faces and bodies are half of a release's boxes."""
    return read(files, listing, [tag for tag in _TAGS if tag not in _OPTIONAL])


def _mostly_inside(box: Box, other: Box) -> bool:
    x0, y0, x1, y1 = clip(box, other)
    return 2 * (x1 - x0) * (y1 - y0) >= (box[2] - box[0]) * (box[3] - box[1]) > 0


def _scaled_to(entry: LabelledImage, sounds: LabelledImage) -> list[Shape]:
    if not (entry.size and sounds.size) or entry.size == sounds.size:
        return sounds.shapes
    across, down = entry.size[0] / sounds.size[0], entry.size[1] / sounds.size[1]
    scaled = []
    for sound in sounds.shapes:
        corners = sound.polygon or (sound.box[:2], sound.box[2:])
        scaled.append(outlined(SOUNDS, [(x * across, y * down) for x, y in corners]))
        scaled[-1].words = sound.words
    return scaled


def add_sound_effects(reading: Reading, coo: Reading) -> None:
    """Text with half or more of its box inside one sound effect is that sound effect, and is dropped."""
    sounds_of = {(entry.book, entry.number): entry for entry in coo.entries}
    reading.declared_classes = (*reading.declared_classes, SOUNDS)
    for entry in reading.entries:
        known = entry.annotated or ()
        if (entry.book, entry.number) not in sounds_of or SOUNDS in known:
            continue
        sounds = _scaled_to(entry, sounds_of[entry.book, entry.number])
        kept = [s for s in entry.shapes if s.name != "text" or not any(_mostly_inside(s.box, o.box) for o in sounds)]
        reading.notes += [Note("dropped as a sound effect", entry.image)] * (len(entry.shapes) - len(kept))
        entry.shapes = kept + sounds
        entry.annotated = (*known, SOUNDS)
