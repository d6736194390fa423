"""A task's README.txt: how to import it, and the `prepare` command that brings the work back."""

import os
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Sequence

from komatrain.datasets.formats.label_studio import LOCAL_FILES
from komatrain.datasets.ingest.sources import SourceOptions
from komatrain.labelling.serving import Serving
from komatrain.labels import BUILT_IN, Label
from komatrain.pages import Page

_BLANKS = {
    "EXPORT": "the file that you exported",
    "CORPUS": "the folder to write. Add --overwrite to bring an earlier round's up to date",
    "LICENCE": "the pages' SPDX id, such as CC-BY-4.0, or LicenseRef-NAME:commercial for terms of your own",
    "DIRECTION": "rtl or ltr",
    "STYLE": "a name for this kind of page, such as western",
}
_ON_ORDER = """\
Each box has its place in the reading order, counted within its label. Correct the numbers that are wrong.
Gaps do no harm, but a box without a number, or two with the same, drop that label's order on the page.
COCO, YOLO and VOC exports drop the order.
"""
_ON_SLICES = """\
These are slices of a strip. Where a cut parts lettering or a panel, box the piece that the slice shows, up to the cut.
"""


def _typed(*words: object) -> str:
    """As this system's shell takes them."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([str(word) for word in words])


def _label_studio_steps(serving: Serving) -> Iterator[str]:
    is_local = serving.url_prefix.endswith(LOCAL_FILES)
    if is_local:
        yield (
            "Label Studio must run with\n"
            "   LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true\n"
            f"   LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={_typed(serving.root)}"
        )
    else:
        inner = serving.images.relative_to(serving.root).as_posix()
        yield f"Serve {serving.images} at {serving.url_prefix}{inner}"
    yield "Create a project with label-config.xml as its labelling interface, or open the earlier rounds' project."
    if is_local:
        yield f"Unless the project has it, add {serving.images} as a Local files source storage. Don't sync it."
    yield "Import tasks.json, correct the boxes, and export as JSON."


def _cvat_steps(serving: Serving) -> Iterator[str]:
    yield "Create a NEW task: uploading annotations replaces any that a task has."
    yield (
        f"Paste labels.json into its Raw label editor, and give it a ZIP of what is in {serving.images}.\n"
        "   Leave out the images of earlier rounds: annotations.xml names those of this one."
    )
    yield "Upload annotations.xml as CVAT 1.1, correct the boxes, and export as CVAT for images 1.1."


def _shared(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _prepare_words(
    task: Sequence[Page], labels: Sequence[Label], serving: Serving, declared: SourceOptions
) -> list[str]:
    directions = [page.direction for page in task]
    options = {
        "--images": str(serving.all_rounds),
        "--licence": declared.licence or "LICENCE",
        # Where books differ, each page brings its own back.
        "--direction": _shared(directions) or (None if all(directions) else "DIRECTION"),
        "--layout": _shared(page.layout for page in task),
        "--style": declared.style or _shared(page.style for page in task) or "STYLE",
    }
    given = [word for option, value in options.items() if value for word in (option, value)]
    own = [word for label in labels if label not in BUILT_IN for word in ("--label", label)]
    strip = ["--strip"] if all(page.is_slice for page in task) else []
    return ["komatrain", "prepare", "EXPORT", *given, *strip, *own, "--out", "CORPUS"]


def readme(tool: str, task: Sequence[Page], labels: Sequence[Label], serving: Serving, declared: SourceOptions) -> str:
    steps = _cvat_steps(serving) if tool == "cvat" else _label_studio_steps(serving)
    words = _prepare_words(task, labels, serving, declared)
    paragraphs = [
        "This task holds a model's suggestions, for people to correct.\n",
        "".join(f"{number}. {step}\n" for number, step in enumerate(steps, 1)),
        *([_ON_ORDER] if any(region.order is not None for page in task for region in page.regions) else []),
        *([_ON_SLICES] if any(page.is_slice for page in task) else []),
        f"Then run:\n{_typed(*words)}\n",
        "".join(f"{blank} is {meaning}.\n" for blank, meaning in _BLANKS.items() if blank in words),
        "Pages that nobody changed stay out of validation and test.\n"
        "Keep this folder: the corpus uses its images, and suggested.json tells which pages those are.\n",
    ]
    return "\n".join(paragraphs)
