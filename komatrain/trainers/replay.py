"""Adapting a model: the corpus of the run that it starts from, joined to the new one."""

from pathlib import Path

from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Corpus, identity
from komatrain.datasets.corpus.splits import as_entries
from komatrain.pages import Page
from komatrain.runs.folder import RunFolder


def old_corpus(weights: str) -> Corpus | None:
    run = RunFolder(Path(weights).parent if Path(weights).name == "best.pt" else weights)
    if not run.exists or not (run.corpus / "corpus.json").is_file():
        return None
    corpus = Corpus.load(run.corpus)
    return corpus if all(Path(image).exists() for image in {page.image for page in corpus.pages} if image) else None


def with_replay(new: Corpus, old: Corpus) -> Corpus:
    """One corpus of both. A page that today's corpus has, on any side, is taken from there alone."""

    def marks(page: Page) -> set[object]:
        return {identity(page), (page.image, page.member, page.bounds)}

    current = {mark for page in new.pages for mark in marks(page)}
    held_out = {(page.image, page.member) for page in new.split("val", "test")}
    kept = [
        (page, side)
        for page, side in zip(old.pages, old.page_splits, strict=True)
        if side in ("train", "val") and not marks(page) & current and (page.image, page.member) not in held_out
    ]
    if not kept:
        return new
    taken, styles = {page.book for page in new.pages}, {page.style for page, _ in kept}
    renamed = {page.book: _unused_name(page.book, taken) for page, _ in kept}
    new_style = _unused_name("new", {style or "" for style in styles})
    pages = [replace(page, style=page.style or new_style) for page in new.pages]
    pages += [replace(page, book=renamed[page.book], style=page.style or "old") for page, _ in kept]
    sources = [replace(s, books=tuple(renamed[b] for b in s.books)) for s in old.sources_of([page for page, _ in kept])]
    return Corpus(
        new.folder, pages, as_entries(pages, [*new.page_splits, *(side for _, side in kept)]), [*new.sources, *sources]
    )


def _unused_name(name: str, taken: set[str]) -> str:
    return next(option for n in range(1, len(taken) + 2) if (option := name if n == 1 else f"{name}-{n}") not in taken)
