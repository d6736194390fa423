"""What the classes of one source mean, under the user's options."""

import shlex
from collections import Counter
from collections.abc import Sequence

from komatrain.datasets.formats.reading import Reading
from komatrain.datasets.ingest.class_names import as_labels, meanings, own_labels
from komatrain.datasets.ingest.sources import SourceOptions
from komatrain.errors import UserError
from komatrain.labels import Label


def _declared(reading: Reading, format: str | None, used: Counter[str]) -> Sequence[str]:
    """Roboflow lists first a category that has no boxes and is named after the project, such as `text-bubbles`."""
    names = reading.declared_classes
    return names[1:] if format == "coco" and names and names[0] not in used else names


def class_labels(
    readings: Sequence[Reading], options: SourceOptions, format: str | None = None
) -> dict[str, Label | None]:
    """The label of every class that the source names, or None for one that is dropped."""
    entries = [entry for reading in readings for entry in reading.entries]
    used = Counter(shape.name for entry in entries for shape in entry.shapes)
    named = [
        *(name for reading in readings for name in _declared(reading, format, used)),
        *(name for entry in entries for name in (*(entry.annotated or ()), *entry.unknown_classes)),
    ]
    # What a pages file holds are labels already.
    stated = sorted({label for entry in entries if entry.original for label in entry.original.labels})
    class_map = {str(name): label for name, label in options.map.items()}
    meaning = meanings(dict.fromkeys([*used, *named]), class_map, own_labels([*options.labels, *stated]))
    optional = {name for reading in readings for name in reading.optional_classes}
    if unknown := [name for name in used if meaning[name] is None and name not in optional]:
        listed = ", ".join(f"{name} ({count})" for name, count in used.most_common())
        mend = " ".join(f"--map {shlex.quote(name + '=LABEL')}" for name in unknown)
        raise UserError(
            f"{options.path} has classes that mean nothing here. Its classes are: {listed}. "
            f"Add {mend}, where each LABEL is text, sfx, panel or ignore, or keep a class with --label NAME."
        )
    return as_labels(meaning)


def labels_with_boxes(reading: Reading, labels: dict[str, Label | None]) -> tuple[Label, ...]:
    names = {shape.name for entry in reading.entries for shape in entry.shapes}
    return tuple(sorted({label for name in names if (label := labels[name])}))


def always_scored(reading: Reading, labels: dict[str, Label | None]) -> set[Label]:
    """The labels whose every box has a score."""
    scored = {shape.name for entry in reading.entries for shape in entry.shapes if shape.score is not None}
    if not scored:
        return set()
    unscored = {labels[shape.name] for entry in reading.entries for shape in entry.shapes if shape.score is None}
    return {label for name in scored if (label := labels[name]) and label not in unscored}
