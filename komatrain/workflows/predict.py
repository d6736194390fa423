"""`komatrain predict`: pages in, regions and their crops out, in reading order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import islice, tee
from pathlib import Path

from komatrain import __version__
from komatrain.console import say, track
from komatrain.datasets.corpus.corpus import files_of_corpora
from komatrain.datasets.io.inputs import gather
from komatrain.datasets.io.slice_signs import say_if_mistaken
from komatrain.datasets.io.unreadable import OnUnreadable, Skipped, stop
from komatrain.errors import UserError, counted
from komatrain.files import PathLike, as_list
from komatrain.inference.jobs import Job, Jobs, Numbering, Result, results_of
from komatrain.inference.journal import Journal, Step
from komatrain.inference.overrides import Overrides, PerLabel
from komatrain.inference.pictured_page import PicturedPage
from komatrain.inference.pictures import PictureFolders
from komatrain.inference.pipeline import Pipeline
from komatrain.inference.predictor import Predictor, reading_defaults
from komatrain.models.locating import files_of, require_model_file
from komatrain.outputs import Outputs, digest_of
from komatrain.pages import encoded_pages
from komatrain.parallel import threaded_map
from komatrain.runs.lock import held


def predict(
    inputs: PathLike | Sequence[PathLike],
    models: PathLike | Sequence[PathLike],
    *,
    direction: str | None = None,
    layout: str | None = None,
    conf: PerLabel = None,
    pad: PerLabel = None,
    scale: float | None = None,
    style: str | None = None,
    device: str = "auto",
    strip: bool = False,
    class_map: Mapping[str, str] | None = None,
    name_encoding: str | None = None,
    unreadable: OnUnreadable = stop,
) -> Iterator[PicturedPage]:
    """Yield each page as it is done, book by book in natural order. The options are those of a `Predictor`.

    It loads the models on each call.
    """
    defaults = reading_defaults(direction, layout, strip)
    given = gather([Path(path) for path in as_list(inputs)], unreadable, name_encoding).with_defaults(*defaults)
    predictor = Predictor(models, conf=conf, pad=pad, scale=scale, style=style, device=device, class_map=class_map)
    jobs = predictor.jobs_for(given, strip)
    say_if_mistaken(given.books, strip)
    for pages in track(predictor.pages_by_job(jobs, unreadable), "predicting", len(jobs)):
        yield from pages


@dataclass(frozen=True)
class Outcome:
    pages: int
    regions: int
    unreadable: list[UserError]


@dataclass
class _Work:
    pipeline: Pipeline
    folders: PictureFolders
    journal: Journal
    skipped: Skipped
    numbering: Numbering = field(default_factory=Numbering)

    def _still_done(self, jobs: Iterable[Job]) -> Iterator[Step]:
        """The earlier attempt's steps, up to the first whose input or pictures have changed."""
        for step, job in zip(self.journal.earlier, jobs, strict=False):
            if job.key != step.key or not self.folders.take_up(step.files):
                return
            if step.problems:  # what it lacked, such as a decoder, may be there now
                again = job.run(self.pipeline, self.folders.strips)
                if [str(problem) for problem in again.problems] != step.problems:
                    return
                for problem in again.problems:
                    self.skipped(problem)
            self.numbering.count(job, step.pages)
            yield step

    def _numbered(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Result]]:
        with closing(results_of(jobs, self.pipeline, self.folders.strips)) as results:
            for job, result in results:
                yield job, Result(self.numbering.numbered(job, result.pages), result.problems)

    def _with_pictures(self, done: tuple[Job, Result]) -> tuple[Step, list[UserError]]:
        job, result = done
        files = self.folders.write(job, result.pages, self.pipeline.specs, result.problems.append)
        pages = [self.folders.as_finished(job, page) for page in result.pages]
        lines = encoded_pages(pages, self.journal.out).decode()
        regions = sum(len(page.regions) for page in pages)
        return Step(job.key, lines, len(pages), regions, list(map(str, result.problems)), files), result.problems

    def _left(self, jobs: Iterator[Job]) -> Iterator[Job]:
        """Begin the journal with what is still done, and give the other jobs."""
        checked, every = tee(jobs)
        self.journal.begin(list(self._still_done(checked)) if self.journal.continues else [])
        if self.journal.pages:
            say(f"Continuing after {counted(self.journal.pages, 'finished page')}.")
        return islice(every, len(self.journal.steps), None)

    def do(self, jobs: Jobs) -> None:
        # Closing waits for the threads, so none writes to a folder after it is put away.
        with (
            closing(jobs.drawn(self.pipeline, self.journal.log)) as drawn,
            closing(self._numbered(self._left(drawn))) as results,  # type: ignore[type-var]
            closing(threaded_map(self._with_pictures, results)) as steps,  # type: ignore[type-var]
        ):
            for step, problems in track(steps, "predicting", len(jobs) - len(self.journal.steps)):
                for problem in problems:
                    self.skipped(problem)
                self.journal.add(step)
        if not self.journal.pages:
            raise UserError("None of the pages could be read, so nothing was written.")


def _command_digest(models: Sequence[PathLike], paths: Sequence[Path | None], options: object) -> str:
    weights = [digest_of(require_model_file(model).read_bytes()) for model in models]
    places = [path and str(path.resolve()) for path in paths]
    return digest_of(ascii((__version__, weights, places, options)).encode())


def predict_to_file(
    inputs: PathLike | Sequence[PathLike],
    models: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    direction: str | None = None,
    layout: str | None = None,
    conf: PerLabel = None,
    pad: PerLabel = None,
    scale: float | None = None,
    style: str | None = None,
    device: str = "auto",
    crops: PathLike | None = None,
    draw: PathLike | None = None,
    strip: bool = False,
    join: bool = False,
    class_map: Mapping[str, str] | None = None,
    name_encoding: str | None = None,
    overwrite: bool = False,
) -> Outcome:
    """Write a pages file, and any crops and overlays. Unreadable pages are named, and the rest are done.

    `join` is `strip` with one line for each book, on a joined image that is written beside `out`.
    After an interruption, the same call continues from the finished pages.
    """
    paths, models = [Path(path) for path in as_list(inputs)], as_list(models)
    strip = strip or join
    defaults = reading_defaults(direction, layout, strip)
    overrides = Overrides.parse(conf, pad)
    outputs = Outputs([*paths, *(file for model in models for file in files_of(model))], overwrite)
    out = outputs.file(out, continuing=True)  # only the journal can say whether it may be replaced
    crops = Path(crops) if crops else None
    draw = Path(draw) if draw else None
    strips = out.with_name(f"{out.stem}-strips") if join else None
    options = defaults, scale, style, strip, overrides, sorted((class_map or {}).items()), name_encoding
    journal = Journal(out, _command_digest(models, [*paths, crops, draw, strips], options))
    journal.check_with(outputs)
    folders = PictureFolders(outputs, crops, draw, strips, journal.continues)

    outputs.protect(files_of_corpora(paths))
    skipped = Skipped()
    given = gather(paths, skipped, name_encoding).with_defaults(*defaults)
    outputs.protect(given.files)
    predictor = Predictor(models, conf=conf, pad=pad, scale=scale, style=style, device=device, class_map=class_map)
    folders.name_books([*(page.book for page in given.listed), *(book.name for book in given.books)])
    jobs = predictor.jobs_for(given, strip, folders.strips)
    say_if_mistaken(given.books, strip)

    with held(journal.lock), journal, ExitStack() as staging:
        for folder in folders.all:
            folder.keep_staged(earlier=journal.continues)
            staging.enter_context(folder)
        _Work(predictor.pipeline, folders, journal, skipped).do(jobs)
    return Outcome(journal.pages, sum(step.regions for step in journal.steps), skipped.errors)
