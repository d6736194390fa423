"""`komatrain convert`: a corpus or a pages file, in another tool's format."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from komatrain.console import say
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.formats import yolo
from komatrain.datasets.formats.registry import FORMATS, format_named
from komatrain.datasets.formats.writing import image_root
from komatrain.errors import UserError, require_choice
from komatrain.files import PathLike, refuse_existing
from komatrain.labels import BUILT_IN
from komatrain.pages import read_pages


def convert(source: PathLike, to: str, out: PathLike, *, labels: Sequence[str] = (), overwrite: bool = False) -> Path:
    """Write the pages of `source` as `to`. With `labels`, only those labels are kept."""
    source, out, name = Path(source), Path(out), format_named(to)
    if (write := FORMATS[name].write) is None:
        raise UserError(
            f"{name} is only read. --to takes: {', '.join(n for n, known in FORMATS.items() if known.write)}."
        )
    for label in labels:
        require_choice("--label", label, BUILT_IN)
    refuse_existing(out, overwrite)
    corpus = Corpus.load(source) if source.is_dir() else None
    pages, kept = corpus.pages if corpus else read_pages(source), labels or BUILT_IN
    pages = [
        replace(
            p,
            regions=tuple(r for r in p.regions if r.label in kept),
            annotated=tuple(a for a in p.annotated if a in kept),
        )
        for p in pages
    ]
    if name == "yolo":
        yolo.write(pages, out, overwrite, corpus.page_splits if corpus else None)
        return out
    write(pages, out, overwrite)
    if name in ("coco", "cvat", "label-studio", "kumiko") and (root := image_root(pages)):
        say(f"Image names are relative to {Path(root).parent if name == 'label-studio' else root}.")
    known = {label for page in pages for label in page.annotated}
    if name in ("cvat", "label-studio") and (partly := sum(0 < len(page.annotated) < len(known) for page in pages)):
        say(f"{partly} pages aren't labelled for every class, which {name} can't record. Finish them, or use --label.")
    return out
