"""A folder that stock Ultralytics trains on. Each page becomes an image of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import yaml

from komatrain.console import track
from komatrain.datasets.corpus.placement import SplitOptions, choose_splits
from komatrain.datasets.corpus.splits import SPLITS
from komatrain.datasets.formats.marks import machine_mark
from komatrain.datasets.formats.shapes import corners_of
from komatrain.datasets.formats.writing import (
    Export,
    Written,
    is_complete,
    json_bytes,
    outline_of,
    remarks_on_unknown_labels,
    trainable_labels,
)
from komatrain.datasets.formats.yolo import EXTRAS, Extras, rows_digest, shape_of
from komatrain.datasets.io.images import encode, load_page
from komatrain.errors import UserError, counted, first_few
from komatrain.labels import Label
from komatrain.pages import Page, Region, moved
from komatrain.parallel import threaded_map


@dataclass
class _Sample:
    page: Page
    split: str


def _row(region: Region, page: Page, labels: Sequence[Label], as_polygon: bool) -> tuple[str, Region]:
    """The region's line in the label file, and the region in fractions of the page."""
    left, top, _, _ = page.bounds
    width, height = page.size
    scaled = moved(region, lambda x, y: ((x - left) / width, (y - top) / height))
    if as_polygon:
        points = scaled.polygon if scaled.polygon and outline_of(region) else corners_of(scaled.box)
        values = [min(max(value, 0), 1) for point in points for value in point]
    else:
        x0, y0, x1, y1 = scaled.box
        values = [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]
    return " ".join([str(labels.index(region.label)), *(f"{value:.7f}" for value in values)]), scaled


def _label_file(page: Page, labels: Sequence[Label], as_polygons: bool) -> tuple[bytes, Extras]:
    written = [_row(region, page, labels, as_polygons) for region in page.regions if region.label in labels]
    shapes = [shape_of(row, dict(enumerate(labels))) for row, _ in written]
    extras = Extras(
        book=page.book,
        page=page.page,
        annotated=tuple(labels),
        rows_digest=rows_digest(shapes),
        polygons=[region.polygon for _, region in written],
        words=[region.words for _, region in written],
        direction=page.direction,
        machine_made=machine_mark(page, shapes),
    )
    return "".join(f"{row}\n" for row, _ in written).encode(), extras


def _files(
    export: Export, samples: Sequence[_Sample], labels: Sequence[Label], as_polygons: bool
) -> Iterator[tuple[str, bytes]]:
    """A split's files lie in one folder, since some tools take the folder's name for the split's."""
    book_names, extras = export.file_names(), {}
    pictures = threaded_map(lambda sample: encode(load_page(sample.page), ".jpg", 95), samples)
    for sample, picture in track(zip(samples, pictures, strict=True), "writing pages", len(samples)):
        name = f"{sample.split}/{book_names[sample.page.book]}_{sample.page.page:04d}"
        rows, extras[f"labels/{name}.txt"] = _label_file(sample.page, labels, as_polygons)
        yield f"images/{name}.jpg", picture
        yield f"labels/{name}.txt", rows
    yield EXTRAS, json_bytes(extras)
    # `val` is always named: without it, Ultralytics would choose its checkpoints on `test`.
    used = {"train", "val", *(sample.split for sample in samples)}
    config = {split: f"images/{split}" for split in SPLITS if split in used}
    classes = {"names": dict(enumerate(labels)), "empty_labels_are_negatives": True}
    yield "data.yaml", yaml.safe_dump(config | classes, sort_keys=False).encode()


def _is_by_people(page: Page, labels: Sequence[Label]) -> bool:
    return page.machine_labels.isdisjoint(labels)


def _hold_out_validation(samples: Sequence[_Sample], labels: Sequence[Label]) -> str:
    """Move some training samples to validation as `prepare` would, and say which."""
    eligible = [sample for sample in samples if sample.split == "train" and _is_by_people(sample.page, labels)]
    pages = [sample.page for sample in eligible]
    splits = choose_splits(pages, [None] * len(pages), {page.book: 0 for page in pages}, SplitOptions())
    held = [sample for sample, split in zip(eligible, splits, strict=True) if split == "val"]
    for sample in held:
        sample.split = "val"
    if not held:
        return (
            "There are too few pages that people labelled to validate on, and Ultralytics won't train without. "
            "Point `val` in data.yaml at some other pages."
        )
    books = first_few(list(dict.fromkeys(sample.page.book for sample in held)))
    return f"There was no validation page, so `val` takes {counted(len(held), 'page')} of {books} from `train`."


def _write(export: Export, as_polygons: bool) -> Written:
    labels = trainable_labels(export.pages)
    remarks = remarks_on_unknown_labels(export.pages, "left out")
    complete = [pair for pair in zip(export.pages, export.splits, strict=True) if is_complete(pair[0], labels)]
    samples = [
        _Sample(page, split) for page, split in complete if split and (split == "train" or _is_by_people(page, labels))
    ]
    if len(samples) < len(complete):
        count = counted(len(complete) - len(samples), "page")
        remarks.append(f"{count} left out: in no split, or machine-made and in val or test.")
    if not labels or not samples:
        raise UserError(" ".join(["No page is complete for every label, which YOLO needs.", *remarks]))
    if not any(sample.split == "val" for sample in samples):
        remarks.append(_hold_out_validation(samples, labels))
    if not any(sample.split == "train" for sample in samples):
        remarks.append("No training page is left.")
    return Written(_files(export, samples, labels, as_polygons), remarks)


def write_boxes(export: Export) -> Written:
    return _write(export, as_polygons=False)


def write_polygons(export: Export) -> Written:
    """Ultralytics refuses a file that mixes boxes and polygons, so a box is written as its four corners."""
    return _write(export, as_polygons=True)
