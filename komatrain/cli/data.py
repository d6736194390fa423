"""Commands that make and check a corpus."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from komatrain.cli import printing
from komatrain.cli.options import AsJson, ClassMap, Direction, Layout, NameEncoding, Overwrite, Seed, Strip
from komatrain.datasets.io.unreadable import Skipped, require_all_read
from komatrain.errors import UserError, counted


def prepare(
    sources: Annotated[list[Path], Argument(help="Exports, dataset folders, ZIPs, or a YAML file that lists sources.")],
    out: Annotated[Path, Option(help="The corpus folder to write.")],
    format: Annotated[str | None, Option(help="The sources' format, if it can't be told from their content.")] = None,
    direction: Direction = None,
    layout: Layout = None,
    val: Annotated[list[str] | None, Option(metavar="BOOK[:FIRST-LAST]", help="Validate on this.")] = None,
    test: Annotated[list[str] | None, Option(metavar="BOOK[:FIRST-LAST]", help="Keep this for the test.")] = None,
    train: Annotated[
        list[str] | None, Option(metavar="BOOK[:FIRST-LAST]", help="Train on this, even if it was held out before.")
    ] = None,
    class_map: ClassMap = None,
    label: Annotated[
        list[str] | None, Option(metavar="OWN", help="Keep this class as a label of your own, such as face.")
    ] = None,
    licence: Annotated[
        str | None, Option("--licence", "--license", help="An SPDX id, or LicenseRef-NAME:commercial.")
    ] = None,
    credit: Annotated[str | None, Option(help="The credit that model cards must carry.")] = None,
    images: Annotated[Path | None, Option(help="The folder or archive that holds the images.")] = None,
    no_images: Annotated[
        bool, Option("--no-images", help="Take the boxes alone, which is enough for the ranker.")
    ] = False,
    style: Annotated[str | None, Option(help="A tag. Training and selection weigh styles equally.")] = None,
    empty: Annotated[
        str, Option(metavar="unknown|negative", help="What a page without boxes is, if the format can't say.")
    ] = "unknown",
    book_pattern: Annotated[str | None, Option(metavar="REGEX", help="Take the book from each file name.")] = None,
    series_pattern: Annotated[
        str | None, Option(metavar="REGEX", help="Keep books with the same match in one split.")
    ] = None,
    spreads: Annotated[bool, Option("--spreads", help="Landscape images are two pages: split them.")] = False,
    strip: Strip = False,
    mix_text_boxes: Annotated[
        bool, Option("--mix-text-boxes", help="Allow balloon boxes beside lettering boxes.")
    ] = False,
    name_encoding: NameEncoding = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Read labelled pages into a corpus, split by book."""
    from komatrain.datasets.ingest.class_names import parse_map
    from komatrain.workflows.prepare import prepare, summary

    skipped = Skipped()
    corpus = prepare(
        sources,
        out,
        train=train or (),
        val=val or (),
        test=test or (),
        series_pattern=series_pattern,
        mix_text_boxes=mix_text_boxes,
        seed=seed,
        overwrite=overwrite,
        unreadable=skipped,
        format=format,
        labels=label,
        name_encoding=name_encoding,
        direction=direction,
        layout=layout,
        map=parse_map(class_map or ()),
        licence=licence,
        credit=credit,
        images=images,
        no_images=no_images,
        style=style,
        empty=empty,
        book_pattern=book_pattern,
        spreads=spreads,
        strip=strip,
    )
    printing.lines(summary(corpus))
    require_all_read(skipped.errors)


def relink(
    targets: Annotated[list[Path], Argument(help="Corpora, runs, or folders that hold them, such as a sweep's.")],
    images: Annotated[Path, Option(help="The folder, archive or PDF where the images are now.")],
    name_encoding: NameEncoding = None,
) -> None:
    """Find moved or renamed images again, by their content."""
    from komatrain.workflows.relink import relink

    outcomes = relink(targets, images, name_encoding=name_encoding)
    printing.lines([str(outcome) for outcome in outcomes])
    if missing := {image for outcome in outcomes for image in outcome.missing}:
        raise UserError(
            f"{images} has no unchanged copy of {counted(len(missing), 'image')}. All the rest are linked. "
            "Run it again with the folder that holds them, or prepare again if they were edited."
        )


def generate(
    out: Annotated[Path, Option(help="The corpus folder to write.")],
    style: Annotated[list[str] | None, Option(help="manga, western or webtoon. By default the first two.")] = None,
    books: Annotated[int, Option(min=1)] = 10,
    pages: Annotated[int, Option(min=1, help="Pages a book.")] = 10,
    val_books: Annotated[int, Option(min=0, help="How many books validate, in place of the usual split.")] = 0,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Draw comic pages with exact labels, as a corpus."""
    from komatrain.workflows.generate import generate
    from komatrain.workflows.prepare import summary

    styles = style or ("manga", "western")
    corpus = generate(out, styles=styles, books=books, pages=pages, val_books=val_books, seed=seed, overwrite=overwrite)
    printing.lines(summary(corpus))


def audit(
    corpus: Path,
    model: Annotated[str | None, Option(help="Also list the labels that this detector doubts.")] = None,
    as_json: AsJson = False,
) -> None:
    """List suspect boxes, leaks across the split, and each book's ready ceiling."""
    from komatrain.workflows.audit import audit

    (printing.as_json if as_json else printing.audit)(audit(corpus, model=model))
