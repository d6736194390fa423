"""The commands. Each imports its workflow when it runs, so that `--help` is instant."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from komatrain import __version__
from komatrain.cli import printing
from komatrain.console import say
from komatrain.errors import Stopped, UserError, counted

app = typer.Typer(
    help="Train comic text, panel and reading-order models, selected by whether their crops are usable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Direction = Annotated[str | None, Option(metavar="rtl|ltr", help="Reading direction, where the input doesn't say.")]
ClassMap = Annotated[
    list[str] | None, Option("--map", metavar="NAME=LABEL", help="What a class means: text, sfx, panel or ignore.")
]
Recipe = Annotated[str, Argument(help="A YAML file, or text, panel, order, text-v0, panel-inkwell, order-inkwell.")]
Settings = Annotated[
    list[str] | None, Argument(metavar="KEY=VALUE...", help="data=CORPUS, out=FOLDER and any config key.")
]
Inputs = Annotated[list[Path], Argument(help="Images, folders, CBZ, PDF or a pages file.")]
Seed = Annotated[int, Option(help="Seed of the random choices.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Annotated[Path, Option(help="Where the books, runs and picture go.")] = Path("demo"),
    minutes: Annotated[float, Option(min=0.01, help="Training time for each detector.")] = 0.5,
    overwrite: Overwrite = False,
) -> None:
    """Generate some books, train all three models, and score them on an unseen book."""
    from komatrain.workflows.demo import demo

    printing.lines(demo(out, minutes=minutes, overwrite=overwrite))


@app.command()
def prepare(
    sources: Annotated[list[Path], Argument(help="Exports, dataset folders, ZIPs, or a YAML file that lists sources.")],
    out: Annotated[Path, Option(help="The corpus folder to write.")],
    format: Annotated[str | None, Option(help="The sources' format, if it can't be told from their content.")] = None,
    direction: Direction = None,
    val: Annotated[list[str] | None, Option(metavar="BOOK[:FIRST-LAST]", help="Validate on this.")] = None,
    test: Annotated[list[str] | None, Option(metavar="BOOK[:FIRST-LAST]", help="Keep this for the test.")] = None,
    class_map: ClassMap = None,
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
        str | None, Option(metavar="REGEX", help="Keep books with the same match on one side.")
    ] = None,
    spreads: Annotated[bool, Option("--spreads", help="Landscape images are two pages: split them.")] = False,
    mix_text_boxes: Annotated[
        bool, Option("--mix-text-boxes", help="Allow balloon boxes beside lettering boxes.")
    ] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Read labelled pages into a corpus, split by book."""
    from komatrain.datasets.class_names import parse_map
    from komatrain.workflows.prepare import prepare, summary

    corpus = prepare(
        sources,
        out,
        val=val or (),
        test=test or (),
        series_pattern=series_pattern,
        mix_text_boxes=mix_text_boxes,
        seed=seed,
        overwrite=overwrite,
        format=format,
        direction=direction,
        map=parse_map(class_map or ()),
        licence=licence,
        credit=credit,
        images=images,
        no_images=no_images,
        style=style,
        empty=empty,
        book_pattern=book_pattern,
        spreads=spreads,
    )
    printing.lines(summary(corpus))


@app.command()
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
    printing.lines(
        summary(
            generate(out, styles=styles, books=books, pages=pages, val_books=val_books, seed=seed, overwrite=overwrite)
        )
    )


@app.command()
def audit(
    corpus: Path,
    model: Annotated[str | None, Option(help="Also list the labels that this detector doubts.")] = None,
    as_json: AsJson = False,
) -> None:
    """List suspect boxes, leaks across the split, and each book's ready ceiling."""
    from komatrain.workflows.audit import audit

    (printing.as_json if as_json else printing.audit)(audit(corpus, model=model))


@app.command()
def train(recipe: Recipe, settings: Settings = None, overwrite: Overwrite = False) -> None:
    """Train a model. The same command again continues an interrupted run."""
    from komatrain.workflows.train import train

    printing.run(train(recipe, settings or (), overwrite=overwrite))


@app.command()
def preview(recipe: Recipe, settings: Settings = None, overwrite: Overwrite = False) -> None:
    """Draw training samples as the model sees them, to out=FILE.png (preview.png by default)."""
    from komatrain.workflows.preview import preview

    print(preview(recipe, settings or (), overwrite=overwrite))


@app.command()
def predict(
    inputs: Inputs,
    model: Annotated[list[str], Option(help="A run, a .pt, an export, or a shipped model: text, panel, order.")],
    out: Annotated[Path, Option(help="The pages file to write.")],
    direction: Direction = None,
    crops: Annotated[Path | None, Option(help="Write the crops here, numbered in reading order.")] = None,
    draw: Annotated[Path | None, Option(help="Write each page here with its crops and order drawn on.")] = None,
    strip: Annotated[bool, Option("--strip", help="Each book is one strip that was sliced: join it.")] = False,
    class_map: ClassMap = None,
    overwrite: Overwrite = False,
) -> None:
    """Find text and panels, and put them in reading order."""
    from komatrain.datasets.class_names import parse_map
    from komatrain.workflows.predict import predict_to_file

    outcome = predict_to_file(
        inputs,
        model,
        out,
        direction=direction,
        crops=crops,
        draw=draw,
        strip=strip,
        class_map=parse_map(class_map or ()),
        overwrite=overwrite,
    )
    print(f"{out}: {counted(outcome.pages, 'page')}, {counted(outcome.regions, 'region')}")
    if outcome.unreadable:
        raise UserError(
            f"{len(outcome.unreadable)} of the inputs, named above, couldn't be read. All the rest are done."
        )


@app.command()
def evaluate(
    candidates: Annotated[list[str], Argument(help="Models, prediction files, or `classical`.")],
    data: Annotated[Path, Option(help="The corpus.")],
    split: Annotated[str, Option(metavar="train|val|test")] = "val",
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(help="Write an HTML report. It holds pictures of the pages.")] = None,
    order: Annotated[
        str | None, Option(metavar="MODEL", help="Order each candidate's panels with this ranker.")
    ] = None,
    tune: Annotated[
        bool, Option("--tune", help="Search every candidate's operating point on the validation pages.")
    ] = False,
    conf: Annotated[float | None, Option(min=0, max=1, help="Use this confidence.")] = None,
    pad: Annotated[str | None, Option(metavar="POLICY:CAP", help="Use this padding, such as contact:0.3.")] = None,
    merge_fragments: Annotated[
        bool, Option("--merge-fragments", help="Group the words or lines in prediction files.")
    ] = False,
    stress: Annotated[
        bool, Option("--stress", help="Also score models on simulated phone photos and rotations.")
    ] = False,
    class_map: ClassMap = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Compare candidates by ready, with intervals."""
    from komatrain.datasets.class_names import parse_map
    from komatrain.workflows.evaluate import evaluate

    results = evaluate(
        candidates,
        data,
        split=split,
        report=report,
        order=order,
        tune=tune,
        conf=conf,
        pad=pad,
        merge_fragments=merge_fragments,
        stress=stress,
        class_map=parse_map(class_map or ()),
        seed=seed,
        overwrite=overwrite,
    )
    (printing.as_json if as_json else printing.evaluation)(results)


@app.command()
def convert(
    source: Annotated[Path, Argument(help="A corpus or a pages file.")],
    to: Annotated[str, Option(help="yolo, coco, cvat, label-studio, acbf, kumiko or pages.")],
    out: Annotated[Path, Option(help="A file; for yolo, and for acbf with several books, a folder.")],
    label: Annotated[list[str] | None, Option(help="Keep only this label.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write labels or predictions in another tool's format."""
    from komatrain.workflows.convert import convert

    print(convert(source, to, out, labels=label or (), overwrite=overwrite))


@app.command()
def export(
    run: Path,
    to: Annotated[str, Option(metavar="onnx|tflite")],
    precision: Annotated[str, Option(metavar="fp32|fp16|int8")] = "fp32",
    data: Annotated[Path | None, Option(help="The corpus to calibrate and check on. By default the run's own.")] = None,
    square: Annotated[bool, Option("--square", help="A square input, in place of a page-shaped one.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Export a detector, and check that its ready survived."""
    from komatrain.workflows.export import export

    result = export(run, to, precision=precision, data=data, square=square, overwrite=overwrite)
    printing.export(run, result)
    if not result.passed:
        raise typer.Exit(1)


@app.command()
def sweep(recipe: Recipe, settings: Settings = None, overwrite: Overwrite = False) -> None:
    """Search a space of settings, here or on SLURM. The same command again continues it."""
    from komatrain.workflows.sweep import sweep

    printing.leaderboard(sweep(recipe, settings or (), overwrite=overwrite))


@app.command()
def suggest(
    inputs: Inputs,
    model: Annotated[list[str], Option(help="The detector that picks the pages and pre-annotates them.")],
    count: Annotated[int, Option("-n", min=1, help="How many pages.")] = 20,
    out: Annotated[Path, Option(help="The folder for the new task.")] = Path("to-label"),
    to: Annotated[str, Option(metavar="label-studio|cvat")] = "label-studio",
    skip: Annotated[
        Path | None, Option(metavar="CORPUS", help="Pass over the pages that this corpus has labelled.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Pick the pages most worth labelling next, and write them as a new, pre-annotated task."""
    from komatrain.workflows.suggest import suggest

    pages = suggest(inputs, model, out, count=count, to=to, skip=skip, overwrite=overwrite)
    printing.lines([*(page.name for page in pages), f"{out / 'README.txt'} says how to import the task."])


def main() -> None:
    # The default spends a fifth of importing torch, or of reading a corpus, on finding no garbage.
    gc.set_threshold(50_000)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a Windows pipe can't print every title
    try:
        app(prog_name="komatrain")
    except UserError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        say(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.")
        sys.exit(2)
    except Stopped as stop:
        sys.exit(128 + stop.signal_number)
    finally:
        gc.freeze()  # or Python searches all of torch's objects for garbage as it exits
