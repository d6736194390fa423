"""The commands. Each imports its workflow when it runs, so that `--help` is instant."""

import gc
import sys
from typing import Annotated

import typer
from typer import Option

from komatrain import __version__
from komatrain.cli import convert, data, doctor, evaluate, export, predict, suggest, train
from komatrain.console import say
from komatrain.errors import Stopped, UserError
from komatrain.files import NO_ROOM

app = typer.Typer(
    help="Train comic text, panel and reading-order models, selected by whether their crops are usable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


for command in (
    train.demo,
    data.prepare,
    data.generate,
    data.audit,
    data.relink,
    train.train,
    train.preview,
    predict.predict,
    evaluate.evaluate,
    convert.convert,
    export.export,
    train.sweep,
    doctor.doctor,
    suggest.suggest,
):
    app.command()(command)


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
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        mend = " Make room there, or write to another disk." if error.errno in NO_ROOM else ""
        say(f"Error: {cause}.{mend}")
        sys.exit(2)
    except UnicodeEncodeError as error:
        # Python holds the stray bytes of a file's name as surrogates, which no text file can store.
        name = error.object[max(0, error.start - 100) : error.end + 100]
        say(f"Error: {name!r} holds a name that isn't valid Unicode. Rename that file or folder.")
        sys.exit(2)
    except Stopped as stop:
        sys.exit(128 + stop.signal_number)
    finally:
        gc.freeze()  # or Python searches all of torch's objects for garbage as it exits
