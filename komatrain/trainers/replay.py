"""Adapting a model: the corpus of the run that it starts from, joined to the new one."""

import dataclasses
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from komatrain.console import say
from komatrain.datasets.corpus.corpus import MANIFEST, Corpus, identity
from komatrain.datasets.corpus.duplicates import near_pairs
from komatrain.datasets.corpus.splits import as_entries
from komatrain.errors import UserError, first_few
from komatrain.pages import Page
from komatrain.runs.folder import RunFolder
from komatrain.trainers.inputs import require_images, starting_run


def old_corpus(weights: str) -> Corpus | None:
    run = starting_run(weights)
    return Corpus.load(run.corpus) if run and (run.corpus / MANIFEST).is_file() else None


def _page_marks(page: Page) -> set[Hashable]:
    return {identity(page), (page.image, page.member, page.bounds)} if page.image else {identity(page)}


def _container(page: Page, image: str) -> Hashable:
    """The folder or the document that holds the page."""
    if page.member is None:
        return os.path.dirname(image)
    return image, posixpath.dirname(page.member) if isinstance(page.member, str) else None


def _book_marks(pages: Sequence[Page]) -> dict[str, set[Hashable]]:
    """What tells each book in another corpus: its name, its labelled pages, and a folder that it has to itself."""
    marks: dict[str, set[Hashable]] = defaultdict(set)
    books_in: dict[Hashable, set[str]] = defaultdict(set)
    for page in pages:
        marks[page.book].add(("name", unicodedata.normalize("NFC", page.book)))
        if page.regions:  # blank pages are alike in every book
            marks[page.book].add(("page", identity(page)))
        if page.image:
            marks[page.book].add(("image", page.image, page.member))
            books_in[_container(page, page.image)].add(page.book)
    for container, (book, *others) in books_in.items():
        if not others:
            marks[book].add(("container", container))
    return marks


def _splits_today(new: Corpus, old: Corpus) -> dict[str, set[str]]:
    """For each old book, the splits in which the new corpus has it, under whatever name."""
    splits: dict[str, set[str]] = defaultdict(set)
    for page, split in zip(new.pages, new.page_splits, strict=True):
        if split:
            splits[page.book].add(split)
    by_mark: dict[Hashable, set[str]] = defaultdict(set)
    for book, marks in _book_marks(new.pages).items():
        for mark in marks:
            by_mark[mark] |= splits[book]
    today = {
        book: {split for mark in marks for split in by_mark[mark]} for book, marks in _book_marks(old.pages).items()
    }
    for before, now, _ in near_pairs([page for page in old.pages if page.regions], new.pages):
        today[before.book] |= splits[now.book]
    return today


def _replayable(new: Corpus, old: Corpus) -> list[tuple[Page, str]]:
    """The old pages that today's corpus lacks, with their splits. A book that it has in another split stays out."""
    current = {mark for page in new.pages for mark in _page_marks(page)}
    today = _splits_today(new, old)
    absent = [
        (page, split)
        for page, split in zip(old.pages, old.page_splits, strict=True)
        if split in ("train", "val") and page.image and not _page_marks(page) & current
    ]
    if moved := list(dict.fromkeys(page.book for page, split in absent if today[page.book] - {split})):
        say(f"Not replayed, since {new.folder} has that book in another split: {first_few(moved)}.")
    return [(page, split) for page, split in absent if not today[page.book] - {split}]


def _unused_name(name: str, taken: set[str]) -> str:
    options = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
    return next(option for option in options if option not in taken)


def with_replay(new: Corpus, old: Corpus) -> Corpus:
    """One corpus: the new pages, then the old. A book keeps its name, so that later runs know it too."""
    kept = _replayable(new, old)
    if not kept:
        return new
    replayed = [page for page, _ in kept]
    require_images(replayed, old.folder.parent, " To train without its pages, add train.replay=false.")
    first_free: dict[str, int] = {}
    for page in new.pages:
        first_free[page.book] = max(first_free.get(page.book, 0), page.page + 1)
    new_style = _unused_name("new", {page.style or "" for page in replayed})
    pages = [replace(page, style=page.style or new_style) for page in new.pages]
    pages += [replace(p, page=p.page + first_free.get(p.book, 0), style=p.style or "old") for p in replayed]
    return dataclasses.replace(
        new,
        pages=pages,
        splits=as_entries(pages, [*new.page_splits, *(split for _, split in kept)]),
        sources=[*new.sources_of(new.pages), *old.sources_of(replayed)],
        label_specs=[*map(new.spec, new.labels), *old.label_specs],
    )


def as_first_seen(run: RunFolder, given: Corpus, weights: str) -> Corpus:
    """The corpus that a run began with, whatever has become of the run that it started from."""
    (fingerprint,) = run.record.lineage.stages[-1].corpus_fingerprints
    if fingerprint == given.fingerprint:
        return given
    copy = Corpus.load(run.corpus) if (run.corpus / MANIFEST).is_file() else None
    if copy is None or copy.fingerprint != fingerprint:
        raise UserError(
            f"{run.corpus} no longer holds the pages that the run began with, so it can't resume. "
            "Restore that folder, or start again with another `out`."
        )
    count = len(given.pages)
    pages = [_at_place_of(page, now) for page, now in zip(copy.pages[:count], given.pages, strict=True)]
    replayed = copy.pages[count:]
    # The starting run may have been relinked, and this one not.
    if not all(os.path.exists(page.image or "") for page in replayed) and (old := old_corpus(weights)):
        places = {identity(page): page for page in old.pages if os.path.exists(page.image or "")}
        replayed = [_at_place_of(page, places.get(identity(page), page)) for page in replayed]
    require_images(replayed, run.path)
    return dataclasses.replace(copy, folder=given.folder, pages=[*pages, *replayed])


def _at_place_of(page: Page, other: Page) -> Page:
    return replace(page, image=other.image, member=other.member, member_encoding=other.member_encoding)
