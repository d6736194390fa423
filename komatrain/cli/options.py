"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an earlier output. In a folder, only what komatrain wrote is touched.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Direction = Annotated[str | None, Option(metavar="rtl|ltr", help="Reading direction, where the input doesn't say.")]
Layout = Annotated[
    str | None,
    Option(metavar="rows|columns", help="Whether a grid of panels reads across or down, where the input doesn't say."),
]
Strip = Annotated[bool, Option("--strip", help="Each book is one strip, such as a webtoon, that was cut into slices.")]
ClassMap = Annotated[
    list[str] | None,
    Option("--map", metavar="NAME=LABEL", help="What a class means: text, sfx, panel, a label of your own, or ignore."),
]
Recipe = Annotated[str, Argument(help="A YAML file, or a name such as text, panel, text-lite, panel-lite or order.")]
Settings = Annotated[
    list[str] | None, Argument(metavar="KEY=VALUE...", help="data=CORPUS, out=FOLDER and any config key.")
]
Inputs = Annotated[
    list[Path], Argument(help="Images, folders, books (CBZ, CBR, CB7, EPUB, PDF), a pages file or a corpus.")
]
NameEncoding = Annotated[
    str | None,
    Option(metavar="ENCODING", help="The encoding of the names in ZIPs that don't state one, such as cp932 or utf-8."),
]
Seed = Annotated[int, Option(help="Seed of the random choices.")]
