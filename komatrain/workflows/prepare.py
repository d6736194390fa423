"""`komatrain prepare`: from annotation files to a corpus."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from komatrain.datasets.corpus.builder import build_corpus
from komatrain.datasets.corpus.corpus import UNREADABLE, Corpus, Note, corpus_folder
from komatrain.datasets.corpus.duplicates import with_content
from komatrain.datasets.corpus.placement import SplitOptions, named_splits
from komatrain.datasets.corpus.splits import SPLITS
from komatrain.datasets.corpus.writing import CorpusOutput, read_unchecked
from komatrain.datasets.ingest.books import bind
from komatrain.datasets.ingest.importer import Imported, import_sources
from komatrain.datasets.ingest.page_builder import CLASS_IGNORED, EMPTY, NOT_A_BOX, SUGGESTIONS_REMOVED
from komatrain.datasets.ingest.parted_boxes import with_parted_boxes_joined
from komatrain.datasets.ingest.sources import all_sources, checked_options
from komatrain.datasets.io.images import Address, address_of
from komatrain.datasets.io.inputs import Book
from komatrain.datasets.io.slice_signs import say_if_mistaken
from komatrain.datasets.io.slices import slices_of
from komatrain.datasets.io.unreadable import OnUnreadable, stop
from komatrain.errors import UserError, counted, first_few
from komatrain.evaluation.evidence import too_few
from komatrain.evaluation.ready import Truth
from komatrain.files import PathLike, as_list
from komatrain.labels import SFX, in_usual_order
from komatrain.outputs import Outputs
from komatrain.pages import Page
from komatrain.trainers.folds import scorable_pages, suits_cross_validation


def prepare(
    sources: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    train: Sequence[str] = (),
    val: Sequence[str] = (),
    test: Sequence[str] = (),
    series_pattern: str | None = None,
    mix_text_boxes: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    unreadable: OnUnreadable = stop,
    **options: object,
) -> Corpus:
    """Read the sources into a corpus at `out`. The images stay where they are, untouched.

    `unreadable` is called with the error of each image or archive that can't be read, and the rest is prepared.
    By default the first one is raised. `options` are those of `datasets.ingest.sources.SourceOptions`, such as
    `direction="rtl"`, `labels=["face"]` or `map={"frame": "panel"}`.
    """
    given = {
        key: str(value) if isinstance(value, Path) else value for key, value in options.items() if value is not None
    }
    paths = [Path(source) for source in as_list(sources)]
    listed = all_sources(paths, checked_options(given, "prepare"))
    outputs = Outputs([*paths, *(path for one in listed for path in (one.path, one.images))], overwrite)
    output = CorpusOutput(outputs, Path(out))
    report = _once_each(unreadable)

    imported = import_sources(listed, report)
    outputs.protect(
        path for one in imported for draft in one.drafts for path in (draft.entry.file.path, draft.page.image)
    )
    if not mix_text_boxes:
        _require_one_convention(imported)
    pages, origins, notes = bind(imported)
    split_options = SplitOptions(train, val, test, series_pattern, seed)
    named_splits(pages, split_options)  # a mistyped book is refused before every image is decoded
    readable = with_content(pages, report)
    if not readable:
        raise UserError("No page could be read, so nothing was prepared.")

    earlier = [output.before] if output.before else []
    earlier += [read_unchecked(folder)[0] for one in listed if (folder := corpus_folder(one.path))]
    specs = [spec for before in earlier for spec in before.label_specs]
    notes += _left_out(pages, readable)
    _say_if_slices_are_mistaken(readable)
    readable, joins = with_parted_boxes_joined(readable)
    notes += joins
    corpus = build_corpus(Path(out), readable, origins, split_options, notes, earlier, specs)
    with output.folder:
        output.stage(corpus)
    return corpus


def _once_each(unreadable: OnUnreadable) -> OnUnreadable:
    """A damaged archive fails for each of its pages, and an image for each source that labels it."""
    heard: set[str] = set()

    def report(error: UserError) -> None:
        if str(error) not in heard:
            heard.add(str(error))
            unreadable(error)

    return report


def _say_if_slices_are_mistaken(pages: Sequence[Page]) -> None:
    books: dict[tuple[bool, str], list[Address]] = defaultdict(list)
    for page in pages:
        if page.image and not page.window:
            books[page.is_slice, page.book].append(address_of(page))
    for strip in (False, True):
        say_if_mistaken([Book(name, own, None) for (kind, name), own in books.items() if kind == strip], strip)


def _left_out(pages: Sequence[Page], readable: Sequence[Page]) -> list[Note]:
    kept = {page.name for page in readable}
    return [Note(UNREADABLE, page.name, image=address_of(page).file_name) for page in pages if page.name not in kept]


def _require_one_convention(imported: Sequence[Imported]) -> None:
    balloons = [one for one in imported if one.source.text_boxes == "balloons" and not one.mapped_by_user]
    lettering = [one for one in imported if one.source.text_boxes == "lettering"]
    if balloons and lettering:
        raise UserError(
            f"{balloons[0].source.name} boxes whole balloons, and {lettering[0].source.name} the lettering. A model "
            "can't be right for both. Keep the balloons apart with --label balloon, drop them with "
            "--map NAME=ignore, or accept it with --mix-text-boxes."
        )


def _by_name(names: Iterable[str]) -> str:
    """Such as `12 (face 10, body 2)`."""
    counts = Counter(names)
    return f"{counts.total():,} ({first_few([f'{name} {count:,}' for name, count in counts.most_common()], 20)})"


def _split_line(corpus: Corpus, split: str) -> str:
    pages = corpus.split(split)
    counts = Counter(region.label for page in pages for region in page.regions)
    parts = [
        counted(len({page.book for page in pages}), "book"),
        counted(sum(len(slices_of(page)) for page in pages), "page"),
    ]
    parts += [f"{counts[label]:,} {label}" for label in in_usual_order(counts)]
    inside = " (split inside a book)" if split != "train" and corpus.splits_inside_a_book(split) else ""
    return f"{split}: {', '.join(parts)}{inside}"


def _if_too_few_validate(corpus: Corpus) -> Iterator[str]:
    for spec in (corpus.spec(label) for label in corpus.labels if label != SFX.name):
        if suits_cross_validation(corpus, spec):
            every = Truth(scorable_pages(corpus, spec.name), spec)
            yield (
                f"The validation set is too small for {spec.name}, so a run from trained weights will cross-validate "
                f"on {counted(len(every.pages), 'page')}, and then learn from them all. {too_few(every) or ''}"
            ).strip()
        elif warning := too_few(Truth.where_annotated(corpus.split("val"), spec)):
            yield f"The validation set is too small. {warning}"


def summary(corpus: Corpus) -> list[str]:
    lines = [*(_split_line(corpus, split) for split in SPLITS), *_if_too_few_validate(corpus)]
    lines += [
        f"{source.name}: {source.format}, {counted(len(source.books), 'book')}, licence {source.licence}"
        for source in corpus.sources
    ]
    if polygons := [region.label for page in corpus.pages for region in page.regions if region.polygon]:
        lines.append(f"polygons, kept beside their upright boxes: {_by_name(polygons)}")
    details: dict[str, list[str]] = defaultdict(list)
    for note in corpus.notes:
        details[note.kind].append(note.detail)
    for kind, own in details.items():
        lines.append(f"{kind}: {_by_name(own)}" if kind in (CLASS_IGNORED, NOT_A_BOX) else f"{kind}: {len(own):,}")
    if EMPTY in details or "so unknown" in details.get(SUGGESTIONS_REMOVED, ()):
        lines.append("Pass --empty negative if the empty pages truly have nothing to label.")
    return lines
