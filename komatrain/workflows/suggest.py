"""`komatrain suggest`: the pages to label next, as a new task with a model's boxes and order to correct."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Corpus, corpus_folder, files_of_corpora
from komatrain.datasets.ingest.sources import checked_options
from komatrain.datasets.io.inputs import Inputs, gather
from komatrain.datasets.io.slice_signs import say_if_mistaken
from komatrain.datasets.io.slices import as_slice
from komatrain.datasets.io.unreadable import OnUnreadable, Skipped
from komatrain.errors import UserError, first_few, require_choice
from komatrain.files import PathLike, as_list
from komatrain.inference.pipeline import Pipeline
from komatrain.inference.strips import slices_with_pieces
from komatrain.labelling.candidates import has_boxes_to_order, is_done, not_among, picked
from komatrain.labelling.serving import Serving
from komatrain.labelling.task_folder import TOOLS, TaskFolder
from komatrain.labels import BUILT_IN, in_usual_order
from komatrain.models.locating import files_of, require_model_file
from komatrain.outputs import Outputs, digest_of
from komatrain.pages import Page
from komatrain.runs.folder import RunFolder


def _pages_of(given: Inputs, strip: bool, unreadable: OnUnreadable) -> list[Page]:
    pages = list(given.listed)
    for book in given.books:
        for number, image in enumerate(book.images):
            try:
                pages.append(book.page(number, image))
            except UserError as error:
                unreadable(error)
    return [as_slice(page) for page in pages] if strip else pages


def _to_work_on(pages: Sequence[Page], pipeline: Pipeline) -> list[Page]:
    """A ranker alone numbers the boxes that a pages file brings."""
    pages = [page for page in pages if not is_done(page, pipeline)]
    if not pipeline.detectors and not (pages := [page for page in pages if has_boxes_to_order(page)]):
        raise UserError(
            "A reading-order model needs boxes that nobody has ordered. Add --model panel, or give it a pages file."
        )
    if pipeline.ranker and (unknown := sorted({page.book for page in pages if not page.direction})):
        raise UserError(
            f"--model order can't tell which way {first_few(unknown, 3)} reads. Add --direction rtl or ltr."
        )
    return pages


def _with_suggestions(chosen: Sequence[Page], among: Sequence[Page], pipeline: Pipeline) -> list[Page]:
    """A slice gets its pieces of what is found on its whole strip. Detectors start from bare pages."""

    def as_given(page: Page) -> Page:
        bare = replace(page, regions=(), annotated=(), machine_made=False, order_confidence=None)
        return bare if pipeline.detectors else page

    strips = {page.book for page in chosen if page.is_slice}
    slices = sorted((page for page in among if page.is_slice and page.book in strips), key=attrgetter("book", "page"))
    problems: list[UserError] = []  # a damaged slice was named when the pages were chosen, and only parts its strip
    found = slices_with_pieces(map(as_given, slices), pipeline, problems.append)
    found += [pipeline(as_given(page), may_split=False)[0] for page in chosen if not page.is_slice]
    by_name = {page.name: page for page in found}
    if any(page.name not in by_name for page in chosen):
        raise UserError(" ".join(map(str, problems)))
    return [by_name[page.name] for page in chosen]


def suggest(
    inputs: PathLike | Sequence[PathLike],
    models: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    count: int = 20,
    to: str = "label-studio",
    skip: PathLike | None = None,
    root: PathLike | None = None,
    url_prefix: str | None = None,
    direction: str | None = None,
    layout: str | None = None,
    strip: bool = False,
    licence: str | None = None,
    style: str | None = None,
    name_encoding: str | None = None,
    unreadable: OnUnreadable | None = None,
    overwrite: bool = False,
) -> list[Page]:
    """Pages that people have labelled for a model's main label, in its own run or the corpus `skip`, are passed over.

    `root` is the folder that Label Studio serves, by default `out`, and `url_prefix` where it is served, by default
    as local files. `direction` and `layout` are for pages that state none. They, `licence` and `style` go into the
    `prepare` command in README.txt. With `strip`, each book is the slices of one strip, and `count` counts slices.
    `unreadable` is called with the error of each page or book that can't be read; by default it prints it.
    """
    require_choice("--to", to, TOOLS)
    if to != "label-studio" and (root or url_prefix):
        raise UserError(f"--root and --url-prefix are for Label Studio. With --to {to}, you upload the images.")
    direction = direction or ("ltr" if strip else None)
    declared = checked_options(
        {"direction": direction, "layout": layout, "licence": licence, "style": style}, "suggest"
    )
    if unreadable is None:
        unreadable = Skipped()
    paths, models = [Path(path) for path in as_list(inputs)], as_list(models)
    outputs = Outputs([*paths, skip, *(file for model in models for file in files_of(model))], overwrite)
    folder = outputs.folder(out).for_loose_files()
    serving = Serving.of(folder.root, root, url_prefix)
    pipeline = Pipeline(models)
    task_folder = TaskFolder(folder, to, serving, [digest_of(require_model_file(one).read_bytes()) for one in models])
    runs = [RunFolder(model) for model in models if RunFolder(model).exists]
    corpora = [Corpus.load(corpus_folder(path) or path) for path in (*(run.corpus for run in runs), skip) if path]
    # A corpus may well use an earlier round's images, which are never touched.
    outputs.protect(file for corpus in corpora for file in corpus.files if not task_folder.keeps(file))
    outputs.protect(files_of_corpora(paths))
    given = gather(paths, unreadable, name_encoding).with_defaults(declared.direction, declared.layout)
    outputs.protect(given.files)

    done = [page for corpus in corpora for page in corpus.pages if is_done(page, pipeline)]
    say_if_mistaken(given.books, strip)
    pages = _pages_of(given, strip, unreadable)
    chosen = picked(not_among(_to_work_on(pages, pipeline), done, unreadable), done, pipeline, count, unreadable)
    with folder:
        task = [task_folder.copied(page) for page in _with_suggestions(chosen, pages, pipeline)]
        labels = in_usual_order([*BUILT_IN, *(label for page in task for label in page.labels)])
        task_folder.describe(task, labels, declared)
    return task
