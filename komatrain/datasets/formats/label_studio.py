"""Label Studio's JSON and JSON-MIN exports, and tasks with pre-annotations to import."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

import msgspec
from msgspec import Struct

from komatrain.datasets.formats.label_studio_results import Drawing, Result, drawing_of, minimal_results, results_of
from komatrain.datasets.formats.marks import machine_mark, still_machine_made, still_unknown, unknown_mark
from komatrain.datasets.formats.reading import (
    FileSummary,
    LabelledImage,
    Reading,
    direction_of,
    each_file,
    json_of,
    slashed,
)
from komatrain.datasets.formats.writing import (
    Export,
    Written,
    image_name,
    image_root,
    json_bytes,
    labels_of,
    own_fields,
    remarks_on_root,
    whole_images,
)
from komatrain.datasets.io.folders import relative
from komatrain.datasets.io.images import IMAGE_SUFFIXES, Address
from komatrain.labels import BUILT_IN, Label
from komatrain.pages import ORDER, Page

BY_MODEL = "komatrain machine-made"
BY_PEOPLE = "komatrain labels"
LOCAL_FILES = "/data/local-files/?d="
"""Before an image's path inside the server's document root."""
_CHANGED = {"manual", "prediction-changed"}


class _Prediction(Struct):
    result: list[Result] = []
    model_version: str | None = None


class _Annotation(Struct):
    result: list[Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None
    prediction: _Prediction | None = None
    """The one that it started from."""


class _Task(Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    predictions: list[_Prediction | int] = []
    """An export may give only their ids."""

    @property
    def our_prediction(self) -> _Prediction | None:
        whole = (one for one in self.predictions if isinstance(one, _Prediction))
        return next((one for one in whole if one.model_version in (BY_MODEL, BY_PEOPLE)), None)

    def suggestion_for(self, annotation: _Annotation) -> _Prediction | None:
        if annotation.prediction and annotation.prediction.result:
            return annotation.prediction
        return self.our_prediction or next((one for one in self.predictions if isinstance(one, _Prediction)), None)


def recognises(file: FileSummary) -> bool:
    minimal = {"annotation_id", "annotator"} <= file.keys
    return minimal or ("data" in file.keys and bool({"annotations", "predictions"} & file.keys))


def _is_in_a_bucket(link: str) -> bool:
    """A browser decodes a URL, but the key after `s3://bucket/` and its like is taken as it stands."""
    return re.match(r"(s3|gs|azure-blob)://[^/]+/", link) is not None


def _image_name(data: dict[str, Any]) -> str:
    texts = [value for value in data.values() if isinstance(value, str)]
    link = data.get("image") or next(
        (text for text in texts if "?d=" in text or urlsplit(text).path.lower().endswith(IMAGE_SUFFIXES)), None
    )
    if link is None:
        raise ValueError(f"a task names no image among {list(data)}")
    if _is_in_a_bucket(link):
        return link.split("/", 3)[3]
    parts = urlsplit(link)
    if local := parse_qs(parts.query.replace("+", "%2B")).get("d"):
        return slashed(local[0])
    if re.match(r"/data/upload/|/?upload/\d+/", parts.path):
        return unquote(posixpath.basename(parts.path))
    return slashed(unquote(parts.path).lstrip("/") if parts.netloc else link)


def _uncorrected_classes(drawing: Drawing, suggestion: _Prediction | None) -> tuple[str, ...]:
    """For a task without a mark: the suggested classes, unless someone changed, added or deleted one of their boxes."""
    if suggestion and suggestion.model_version == BY_PEOPLE:
        return ()
    suggested = Counter(shape.name for shape in drawing_of(suggestion.result).shapes) if suggestion else Counter()
    names = {name for name, origins in drawing.origins.items() if origins & {"prediction", "prediction-changed"}}
    if not names:
        return ()
    now = Counter(shape.name for shape in drawing.shapes)
    recounted = any(now[name] != count for name, count in suggested.items())
    if recounted or any(drawing.origins[name] != {"prediction"} for name in names):
        return ()
    has_order = suggestion and any(result.from_name.lower() == ORDER for result in suggestion.result)
    return (*sorted(names), ORDER) if has_order else tuple(sorted(names))


def _machine_made(data: dict[str, Any], drawing: Drawing, suggestion: _Prediction | None) -> tuple[str, ...]:
    mark = data.get("machine_made")
    by_another_model = suggestion and suggestion.model_version not in (BY_MODEL, BY_PEOPLE)
    if not isinstance(mark, str) or (by_another_model and not mark):
        return _uncorrected_classes(drawing, suggestion)
    names = still_machine_made(mark, drawing.shapes)
    if any(drawing.origins.get(name, set()) & _CHANGED for name in names):
        return (ORDER,) if ORDER in names else ()
    return names


def _fill(entry: LabelledImage, task: _Task, drawing: Drawing) -> None:
    entry.finished = True
    entry.shapes = drawing.shapes
    entry.size = drawing.size
    entry.fractions = drawing.size is None and bool(drawing.shapes)
    entry.passed_over = tuple(drawing.without_area)
    entry.unknown_classes = still_unknown(str(task.data.get("not_labelled_for") or ""), drawing.shapes)
    for name in drawing.unreadable:
        entry.pass_over_unreadable(name)


def _entry(file: Address, task: _Task) -> LabelledImage:
    data = task.data
    entry = LabelledImage(file, _image_name(data), [], finished=False)
    entry.direction = direction_of(data.get("direction"))
    entry.marked = isinstance(data.get("machine_made"), str)
    entry.book = str(data["book"]) if data.get("book") else None
    if data.get("path") and entry.book:
        entry.places = (relative(file, str(data["path"])),)
    if done := [annotation for annotation in task.annotations if not annotation.was_cancelled]:
        # Of several annotations, the one marked as ground truth, or else the latest.
        annotation = max(reversed(done), key=lambda one: (one.ground_truth, one.updated_at or ""))
        suggestion = task.suggestion_for(annotation)
        drawing = drawing_of(annotation.result)
        _fill(entry, task, drawing)
        by_model = _machine_made(data, drawing, suggestion)
        entry.machine_made = by_model or False
        if not drawing.origins and not by_model:
            was_suggested = suggestion.result if suggestion else task.predictions
            entry.suggestions_removed = bool(was_suggested or data.get("machine_made"))
        for shape in entry.shapes:  # a box keeps its score after someone has corrected the page
            if shape.name not in by_model:
                shape.score = None
    elif (ours := task.our_prediction) and not task.annotations and (ours.result or "annotated" in data):
        drawing = drawing_of(ours.result)
        _fill(entry, task, drawing)
        if "annotated" in data:
            entry.state_annotated(str(data["annotated"]).split())
            entry.machine_made = _machine_made(data, drawing, ours) or False
        else:
            entry.machine_made = ours.model_version == BY_MODEL
    if entry.size is None and not entry.fractions and entry.book and data.get("width"):
        entry.size = (float(data["width"]), float(data["height"]))
    return entry


def _minimal_tasks(records: Sequence[dict[str, Any]]) -> list[_Task]:
    """JSON-MIN has a record for each annotation, or a bare one for a task with none, and the task's data in each."""
    tasks: dict[object, _Task] = {}
    for number, record in enumerate(records):
        task = tasks.setdefault(record.get("id", f"record {number}"), _Task(record))
        results = minimal_results(record)
        if results or record.get("annotation_id"):
            task.annotations.append(_Annotation(results, updated_at=record.get("updated_at")))
    return list(tasks.values())


@each_file
def read(file: Address) -> Reading:
    listed: Any = json_of(file, object)
    records = listed if isinstance(listed, list) else [listed]
    if any("annotator" in record and "annotations" not in record for record in records):
        tasks = _minimal_tasks(records)
    else:
        tasks = msgspec.convert(records, list[_Task], strict=False)
    return Reading([_entry(file, task) for task in tasks])


def label_config(labels: Sequence[Label]) -> str:
    """The labelling interface for tasks that have these labels."""
    choices = "".join(f'<Label value="{label}"/>' for label in labels)
    return f"""<View>
  <Image name="image" value="$image" zoom="true"/>
  <RectangleLabels name="label" toName="image">{choices}</RectangleLabels>
  <PolygonLabels name="outline" toName="image">{choices}</PolygonLabels>
  <Number name="order" toName="image" perRegion="true" min="0"/>
  <TextArea name="words" toName="image" perRegion="true" editable="true" maxSubmissions="1" rows="2"/>
</View>
"""


LABEL_CONFIG = label_config(tuple(BUILT_IN))


def _link(url_prefix: str, name: str) -> str:
    return url_prefix + (name if _is_in_a_bucket(url_prefix) else quote(name))


def _task(page: Page, link: str, labels: Sequence[Label]) -> dict[str, object]:
    results = results_of(page)
    mark = machine_mark(page, drawing_of(results).shapes) if page.machine_labels else ""
    data = {
        "image": link,
        "width": page.width,
        "height": page.height,
        **own_fields(page),
        "annotated": " ".join(page.annotated),
        "not_labelled_for": unknown_mark(page, labels),
        "machine_made": mark,
    }
    return {"data": data, "predictions": [{"model_version": BY_MODEL if mark else BY_PEOPLE, "result": results}]}


def document(pages: Sequence[Page], root: str, url_prefix: str = LOCAL_FILES) -> bytes:
    """Tasks for images in the folder `root`, served at `url_prefix`. With no id, importing them only adds new ones."""
    pages = whole_images(pages)
    labels = labels_of(pages)
    return json_bytes([_task(page, _link(url_prefix, image_name(page, root)), labels) for page in pages])


def write(export: Export) -> Written:
    pages = whole_images(export.pages)
    # Label Studio serves local files only from a subfolder of its document root.
    root, labels = posixpath.dirname(image_root(pages)), labels_of(pages)
    remarks = [*remarks_on_root(root), f"The labelling interface:\n{label_config(labels).strip()}"]
    if any(unknown_mark(page, labels) for page in pages):
        remarks.append("Some pages aren't labelled for every class. Their `not_labelled_for` column names them.")
    return Written(document(pages, root), remarks)
