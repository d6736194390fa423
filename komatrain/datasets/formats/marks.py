"""Short texts that carry a page's state through a labelling tool: what a model made, and what isn't labelled yet.

Each records what the boxes were when it was written, so it lapses by itself once someone has worked on them.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import xxhash

from komatrain.datasets.formats.shapes import Shape
from komatrain.pages import ORDER, Page

_OFF_THE_TIE = 1e-6
"""Keeps a coordinate such as 0.125 rounding one way, whatever float noise a tool adds to it."""


def _digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(value).encode())


def _boxes_digest(shapes: Sequence[Shape], names: Collection[str]) -> str:
    """Changes when someone moves, adds, deletes or relabels a box of these classes."""
    boxes = [(s.name, [f"{value + _OFF_THE_TIE:.2f}" for value in s.box]) for s in shapes if s.name in names]
    return _digest(sorted(boxes))


def _order_digest(shapes: Sequence[Shape]) -> str:
    by_place = sorted(shapes, key=lambda shape: (shape.name, [round(value) for value in shape.box], shape.order or 0))
    return _digest([(shape.name, shape.order) for shape in by_place if shape.order is not None])


def machine_mark(page: Page, shapes: Sequence[Shape]) -> str:
    """Such as `sfx,text:DIGEST order:DIGEST`. `shapes` are the page's regions as its reader will get them back."""
    parts = []
    if labels := sorted(page.machine_labels - {ORDER}):
        parts.append(f"{','.join(labels)}:{_boxes_digest(shapes, labels)}")
    if ORDER in page.machine_labels and any(shape.order is not None for shape in shapes):
        parts.append(f"{ORDER}:{_order_digest(shapes)}")
    return " ".join(parts)


def still_machine_made(mark: str, shapes: Sequence[Shape]) -> tuple[str, ...]:
    """The marked classes, unless one of their boxes has changed, and `ORDER` unless that has."""
    untouched: set[str] = set()
    for part in mark.split():
        listed, _, digest = part.rpartition(":")
        names = listed.split(",") if listed else [shape.name for shape in shapes]  # a bare digest is of all boxes
        if digest == (_order_digest(shapes) if listed == ORDER else _boxes_digest(shapes, names)):
            untouched.update(names)
    return tuple(sorted(untouched))


def unknown_mark(page: Page, labels: Iterable[str]) -> str:
    """Such as `sfx:0 face:2`: those of the labels that aren't complete on the page, and the boxes that each has."""
    return " ".join(f"{label}:{len(page.labelled(label))}" for label in labels if label not in page.annotated)


def still_unknown(mark: str, shapes: Sequence[Shape]) -> tuple[str, ...]:
    """The marked classes that have gained no box."""
    now = Counter(shape.name for shape in shapes)
    before = (part.partition(":") for part in mark.split())
    return tuple(name for name, _, count in before if now[name] <= int(count or 0))
