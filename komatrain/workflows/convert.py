"""`komatrain convert`: a corpus or a pages file, in another tool's format."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from komatrain.console import say
from komatrain.datasets.corpus.corpus import Corpus, corpus_folder
from komatrain.datasets.formats.registry import writer_of
from komatrain.datasets.formats.writing import Export, labels_of
from komatrain.datasets.slicing import in_pieces
from komatrain.errors import UserError, require_choice
from komatrain.files import PathLike, write_file
from komatrain.labels import BUILT_IN, in_usual_order
from komatrain.outputs import Outputs
from komatrain.pages import ORDER, Page, read_pages


def _with_only(page: Page, labels: Sequence[str]) -> Page:
    regions = tuple(region for region in page.regions if region.label in labels)
    kept = replace(page, regions=regions, annotated=tuple(label for label in page.annotated if label in labels))
    return kept.marked_machine_made(page.machine_labels & {*labels, ORDER})


def convert(source: PathLike, to: str, out: PathLike, *, labels: Sequence[str] = (), overwrite: bool = False) -> Path:
    """Write the pages of `source` as `to`. With `labels`, only those labels are kept."""
    source, out = Path(source), Path(out)
    write = writer_of(to)
    if (folder_of_corpus := corpus_folder(source)) or source.is_dir():
        corpus = Corpus.load(folder_of_corpus or source)
        pages, splits = corpus.pages, corpus.page_splits
        outputs = Outputs(corpus.files, overwrite)
    else:
        pages = read_pages(source)
        splits = ["train"] * len(pages)
        outputs = Outputs([source, *(page.image for page in pages)], overwrite)
    if not pages:
        raise UserError(f"{source} has no pages to convert.")
    source_labels = labels_of(pages)
    for label in labels:
        require_choice("--label", label, in_usual_order([*BUILT_IN, *source_labels]))
    if labels:
        pages = [_with_only(page, labels) for page in pages]

    if write is not writer_of("pages"):  # only a pages file can say that a box goes on in the next slice
        pages = in_pieces(pages)
    written = write(Export(pages, out, splits, source_labels))
    if isinstance(written.content, bytes):
        write_file(outputs.file(out), written.content)
    else:
        with outputs.folder(out).for_loose_files() as folder:
            for name, content in written.content:
                folder.write(name, content)
    for remark in written.remarks:
        say(remark)
    return out
