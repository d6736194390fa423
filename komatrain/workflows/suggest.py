"""`komatrain suggest`: the pages to label next, as a new task with a model's boxes to correct."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from komatrain.console import track
from komatrain.datasets.corpus.corpus import Corpus, corpus_folder, files_of_corpora, identity
from komatrain.datasets.corpus.duplicates import sketch, with_content
from komatrain.datasets.io.inputs import Inputs, gather
from komatrain.datasets.io.unreadable import OnUnreadable, Skipped
from komatrain.errors import UserError, require_choice
from komatrain.files import PathLike, as_list
from komatrain.inference.detection import detect_pixels
from komatrain.inference.pipeline import Pipeline
from komatrain.labelling.page_choice import has_a_copy, pick, uncertainty
from komatrain.labelling.task_folder import TOOLS, TaskFolder, is_copied_as_it_is
from komatrain.labels import BUILT_IN, Label, in_usual_order
from komatrain.models.locating import files_of
from komatrain.outputs import Outputs
from komatrain.pages import Page
from komatrain.parallel import threaded_map
from komatrain.runs.folder import RunFolder


def _labelled_by_people(page: Page, labels: Iterable[Label]) -> bool:
    return not set(labels).isdisjoint(page.as_people_labelled_it().annotated)


def _pages_of(given: Inputs, unreadable: OnUnreadable) -> list[Page]:
    pages = list(given.listed)
    for book in given.books:
        for number, image in enumerate(book.images):
            try:
                pages.append(book.page(number, image))
            except UserError as error:
                unreadable(error)
    return pages


def _not_among(pages: Sequence[Page], done: Sequence[Page], unreadable: OnUnreadable) -> list[Page]:
    if not done:
        return list(pages)
    pictures = {identity(page) for page in done}
    spreads = {(page.image, page.member) for page in done if page.window}
    others = []
    for page in pages:
        try:
            (known,) = [page] if page.content else with_content([page])
        except UserError as error:
            unreadable(error)
            continue
        if identity(known) not in pictures and (page.window or (page.image, page.member) not in spreads):
            others.append(page)
    return others


def _picked(
    pages: Sequence[Page], done: Sequence[Page], pipeline: Pipeline, count: int, unreadable: OnUnreadable
) -> list[Page]:
    def looked_at(page: Page) -> tuple[float, str | None] | UserError:
        try:
            scaled = pipeline.scaled(page)
        except UserError as error:
            return error
        doubt = sum(uncertainty(detect_pixels(network, [(page, pixels)])[0]) for network, pixels in scaled)
        return doubt, sketch(scaled[0][1])

    labelled = [page.content.sketch for page in done if page.content and page.content.sketch]
    inked = []
    for page, look in zip(pages, track(threaded_map(looked_at, pages), "looking at pages", len(pages)), strict=True):
        if isinstance(look, UserError):
            unreadable(look)
            continue
        doubt, outline = look
        # An earlier round's copy of a PDF page or a HEIC is a PNG, which only its look gives away.
        if outline and (is_copied_as_it_is(page) or not has_a_copy(outline, labelled)):
            inked.append((page, doubt, outline))
    if not inked:
        raise UserError("There is no unlabelled page with anything on it among the inputs.")
    candidates, doubts, sketches = zip(*inked, strict=True)
    return [candidates[n] for n in sorted(pick(np.array(doubts), sketches, [page.book for page in candidates], count))]


def suggest(
    inputs: PathLike | Sequence[PathLike],
    models: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    count: int = 20,
    to: str = "label-studio",
    skip: PathLike | None = None,
    name_encoding: str | None = None,
    unreadable: OnUnreadable | None = None,
    overwrite: bool = False,
) -> list[Page]:
    """Pages that people have labelled for a model's main label, in its own run or the corpus `skip`, are passed over.

    `unreadable` is called with the error of each page or book that can't be read; by default it prints it.
    """
    require_choice("--to", to, TOOLS)
    if unreadable is None:
        unreadable = Skipped()
    paths, models = [Path(path) for path in as_list(inputs)], as_list(models)
    outputs = Outputs([*paths, skip, *(file for model in models for file in files_of(model))], overwrite)
    task_folder = TaskFolder(outputs.folder(out).for_loose_files(), to)
    pipeline = Pipeline(models)
    if not pipeline.detectors or pipeline.ranker:
        raise UserError("suggest takes detectors, such as --model text, and no reading-order model.")
    runs = [RunFolder(model) for model in models if RunFolder(model).exists]
    corpora = [Corpus.load(corpus_folder(path) or path) for path in (*(run.corpus for run in runs), skip) if path]
    # A corpus may well use an earlier round's images, which are never touched.
    outputs.protect(file for corpus in corpora for file in corpus.files if not task_folder.keeps(file))
    outputs.protect(files_of_corpora(paths))
    given = gather(paths, unreadable, name_encoding)
    outputs.protect(given.files)

    main_labels = [detector.info.labels[0] for detector in pipeline.detectors]
    done = [page for corpus in corpora for page in corpus.pages if _labelled_by_people(page, main_labels)]
    pages = [page for page in _pages_of(given, unreadable) if not _labelled_by_people(page, main_labels)]
    task = []
    with task_folder.folder:
        for page in _picked(_not_among(pages, done, unreadable), done, pipeline, count, unreadable):
            copy, final_path = task_folder.copied(page)
            (found,) = pipeline(copy, may_split=False)
            task.append(replace(found, image=str(final_path)))
        task_folder.describe(task, in_usual_order([*BUILT_IN, *pipeline.labels]))
    return task
