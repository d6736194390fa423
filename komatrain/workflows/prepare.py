"""`komatrain prepare`: from annotation files to a corpus."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from komatrain.datasets.corpus.builder import save_corpus
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.corpus.splits import SPLITS
from komatrain.datasets.ingest.books import bind
from komatrain.datasets.ingest.importer import Imported, import_sources
from komatrain.datasets.ingest.sources import all_sources, checked_options
from komatrain.errors import UserError, counted
from komatrain.files import PathLike, as_list, refuse_existing
from komatrain.labels import BUILT_IN


def prepare(
    sources: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    val: Sequence[str] = (),
    test: Sequence[str] = (),
    series_pattern: str | None = None,
    mix_text_boxes: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    **options: object,
) -> Corpus:
    """Read the sources into a corpus at `out`. The images stay where they are, untouched.

    `options` are those of `datasets.sources.SourceOptions`, such as `direction="rtl"` or `map={"frame": "panel"}`.
    """
    out = Path(out)
    refuse_existing(out, overwrite)
    given = {
        key: str(value) if isinstance(value, Path) else value for key, value in options.items() if value is not None
    }
    common = checked_options(given, "prepare")
    paths = [Path(source) for source in as_list(sources)]
    if (out / "pages.jsonl").resolve() in [path.resolve() for path in paths]:
        raise UserError(f"--out {out} would write over the source. Give the corpus a folder of its own.")
    imported = import_sources(all_sources(paths, common))
    if not mix_text_boxes:
        _require_one_convention(imported)
    pages, origins, notes = bind(imported)
    return save_corpus(out, pages, origins, notes, val=val, test=test, series_pattern=series_pattern, seed=seed)


def _require_one_convention(imported: Sequence[Imported]) -> None:
    balloons = [one for one in imported if one.source.text_boxes == "balloons" and not one.mapped_by_user]
    lettering = [one for one in imported if one.source.text_boxes == "lettering"]
    if balloons and lettering:
        raise UserError(
            f"{balloons[0].source.name} boxes whole balloons, and {lettering[0].source.name} the lettering. A model "
            "can't be right for both. Drop the balloons with --map NAME=ignore, or accept it with --mix-text-boxes."
        )


def summary(corpus: Corpus) -> list[str]:
    lines = []
    for side in SPLITS:
        pages = corpus.split(side)
        counts: Mapping[str, int] = Counter(region.label for page in pages for region in page.regions)
        regions = "".join(f", {counts[label]:,} {label}" for label in BUILT_IN if counts[label])
        inside = " (split inside a book)" * (side != "train" and corpus.splits_inside_a_book(side))
        books = counted(len({page.book for page in pages}), "book")
        lines.append(f"{side}: {books}, {counted(len(pages), 'page')}{regions}{inside}")
    lines += [
        f"{source.name}: {source.format}, {counted(len(source.books), 'book')}, licence {source.licence}"
        for source in corpus.sources
    ]
    noted = Counter(note.kind for note in corpus.notes)
    lines += [f"{kind}: {count:,}" for kind, count in noted.items()]
    return lines + ["Pass --empty negative if the empty pages truly have nothing to label."] * (
        "empty, so unknown" in noted
    )
