"""`komatrain suggest`: the pages to label next, as a new task with a model's boxes to correct."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from komatrain.console import say, track
from komatrain.datasets.corpus.corpus import Corpus, identity
from komatrain.datasets.corpus.duplicates import sketch, with_content
from komatrain.datasets.formats import cvat, label_studio
from komatrain.datasets.io.images import address_of, encode, load_page
from komatrain.datasets.io.inputs import gather
from komatrain.errors import UserError, require_choice
from komatrain.files import OutputFolder, PathLike, as_list, write_json
from komatrain.inference.detection import detect_pixels
from komatrain.inference.pipeline import Pipeline
from komatrain.labelling.page_choice import pick, uncertainty
from komatrain.pages import Page, write_pages
from komatrain.parallel import threaded_map
from komatrain.runs.folder import RunFolder

_STEPS = {
    "label-studio": """\
1. Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and
   LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={root}
2. Create a project with label-config.xml as its labelling interface.
3. Add {images} as a Local files source storage, without syncing it.
4. Import tasks.json, correct the boxes, and export as JSON.
""",
    "cvat": """\
1. Create a NEW task: uploading annotations replaces any that a task has.
2. Paste labels.json into its Raw label editor, and give it a ZIP of what is in {images}.
3. Upload annotations.xml as CVAT 1.1, correct the boxes, and export as CVAT for images 1.1.
""",
}


def _unlabelled(inputs: Sequence[PathLike], corpora: Sequence[Corpus], labels: set[str]) -> list[Page]:
    def skipped(error: UserError) -> None:
        say(f"Skipped: {error}")

    listed, books = gather([Path(path) for path in inputs], skipped)
    pages = [page for page in listed if page.machine_made or not labels & set(page.annotated)]
    for book in books:
        for number, image in enumerate(book.images):
            try:
                pages += with_content([book.page(number, image)]) if corpora else [book.page(number, image)]
            except UserError as error:
                skipped(error)
    done = [
        page for corpus in corpora for page in corpus.pages if labels & set(page.annotated) and not page.machine_made
    ]
    pictures, files = {identity(page) for page in done}, {(page.image, page.member) for page in done if page.window}
    return [
        page
        for page in pages
        if identity(page) not in pictures and (page.window or (page.image, page.member) not in files)
    ]


def _copied(page: Page, folder: OutputFolder) -> Page:
    """The task gets images of its own. Whole files are copied as they are, so they keep their identity."""
    address, book = address_of(page), folder.name_for(page.book)
    whole = page.window is None and not isinstance(page.member, int)
    path = folder.file(f"images/{book}/{address.file_name if whole else f'{page.page:04d}.png'}")
    path.write_bytes(address.read_bytes() if whole else encode(load_page(page), ".png"))
    width, height = page.size
    return replace(
        page,
        image=str(path.resolve()),
        member=None,
        width=width,
        height=height,
        window=None,
        regions=(),
        annotated=(),
        content=None,
    )


def suggest(
    inputs: PathLike | Sequence[PathLike],
    models: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    count: int = 20,
    to: str = "label-studio",
    skip: PathLike | None = None,
    overwrite: bool = False,
) -> list[Page]:
    """Pages that a model's own run, or the corpus `skip`, has labelled are passed over."""
    require_choice("--to", to, _STEPS)
    folder, pipeline = OutputFolder(Path(out), overwrite), Pipeline(as_list(models))
    if not pipeline.detectors or pipeline.ranker:
        raise UserError("suggest takes detectors, such as --model text, and no reading-order model.")
    known = [
        *(RunFolder(model).corpus for model in as_list(models) if RunFolder(model).exists),
        *([skip] if skip else []),
    ]
    pages = _unlabelled(as_list(inputs), [Corpus.load(path) for path in known], set(pipeline.labels))

    def looked_at(page: Page) -> tuple[float, str | None]:
        sheets = pipeline.sheets(page)
        doubt = sum(uncertainty(detect_pixels(network, [(page, pixels)])[0]) for network, pixels in sheets)
        return doubt, sketch(sheets[0][1])

    looks = track(threaded_map(looked_at, pages), "looking at pages", len(pages))
    inked = [(page, doubt, outline) for page, (doubt, outline) in zip(pages, looks, strict=True) if outline]
    if not inked:
        raise UserError("There is no unlabelled page with anything on it among the inputs.")
    candidates, doubts, sketches = zip(*inked, strict=True)
    picked = sorted(pick(np.array(doubts), sketches, [page.book for page in candidates], count))
    task = [replace(pipeline(_copied(candidates[n], folder), may_split=False)[0], machine_made=True) for n in picked]
    images = folder.root.resolve() / "images"
    write_pages(folder.file("pages.jsonl"), task)
    if to == "cvat":
        cvat.write(task, folder.file("annotations.xml"), True, images.as_posix())
        write_json(folder.file("labels.json"), cvat.label_specification())
    else:
        label_studio.write(task, folder.file("tasks.json"), True, images.as_posix())
        folder.file("label-config.xml").write_text(label_studio.LABEL_CONFIG, encoding="utf-8")
    last = (
        f"\nThen run: komatrain prepare EXPORT --images {images} --out CORPUS\nPages that nobody "
        "changed stay out of validation and test.\n"
    )
    steps = _STEPS[to].format(root=images.parent, images=images)
    folder.file("README.txt").write_text(f"These boxes are machine-made.\n\n{steps}{last}", encoding="utf-8")
    return task
