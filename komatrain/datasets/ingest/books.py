"""Imported pages bound into books: named without clashes, merged across sources, numbered, and spreads split."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Note, Source
from komatrain.datasets.ingest.drafts import Draft, merged
from komatrain.datasets.ingest.image_finder import original_names, without_upload_folders
from komatrain.datasets.ingest.importer import Imported
from komatrain.datasets.ingest.task_names import tag_of
from komatrain.datasets.io.folders import distinct_names, folder_of, natural, telling_folders
from komatrain.datasets.spreads import could_be_spread, split_spread
from komatrain.errors import UserError
from komatrain.pages import Page


def _require_printable(book: str, draft: Draft) -> None:
    """A book's name is typed after --val, and goes into file names and XML."""
    if found := re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", book):
        what = "a control character" if unicodedata.category(found[0]) == "Cc" else "bytes that aren't valid Unicode"
        raise UserError(f"The name of the book {book!r} in {draft.entry.file} holds {what}. Rename it.")


def _require_one_book(book: str, parts: Sequence[list[Draft]]) -> None:
    """Parts of a book may come from several files or sources, if their images share a folder, or they one dataset.

    Each round of `suggest` copies a book's pages to a folder of its own.
    """
    parts = [part for part in parts if not all(draft.image and tag_of(draft.image.file_name) for draft in part)]
    if len(parts) <= 1:
        return
    folders = [{folder_of(image) for draft in part if (image := draft.image)} for part in parts]
    for part, own in zip(parts[1:], folders[1:], strict=True):
        one_dataset = part[0].source_path == parts[0][0].source_path and part[0].entry.number is None
        if not (one_dataset or own & folders[0]):
            raise UserError(
                f"Two books are called {book!r}: in {parts[0][0].entry.file} and in {part[0].entry.file}. "
                "Rename one, or list the sources in a YAML file and give one a book_prefix."
            )


def _reading_position(draft: Draft) -> Any:
    path = draft.image.virtual_path if draft.image else without_upload_folders(draft.entry.image)
    folder, _, name = unicodedata.normalize("NFC", path).rpartition("/")
    return natural("/".join((*telling_folders(folder), original_names(name)[-1])))


def _halves(draft: Draft) -> list[Draft]:
    """The two pages of a spread in reading order, or else the draft itself."""
    page = draft.page
    is_spread = draft.spread and page.window is None and could_be_spread(page.width, page.height)
    if page.direction is None and (is_spread or any(region.order for region in page.regions)):
        raise UserError(
            f"{draft.entry.file} has {'spreads' if is_spread else 'a reading order'}, but doesn't say which way "
            "its pages read. Add --direction rtl or --direction ltr."
        )
    if not (is_spread and page.direction):
        return [draft]
    first, *second = split_spread(page, page.direction)
    kind = "over the gutter" if second else "over the gutter, spread kept whole"
    gutter = page.width // 2
    notes = [Note(kind, "", f"{r.label} {list(r.box)}") for r in page.regions if r.box[0] < gutter < r.box[2]]
    following = None if draft.number is None else draft.number + 1
    return [
        replace(draft, page=first, notes=draft.notes + notes),
        *(replace(draft, page=half, notes=[], number=following) for half in second),
    ]


def _in_order(parts: Sequence[list[Draft]]) -> list[tuple[int, Draft]]:
    """A book's pages, each with its number: the source's own if they all have one, and else counted from 0."""
    drafts = merged([draft for part in parts for draft in part]) if len(parts) > 1 else parts[0]
    drafts = [half for draft in drafts for half in _halves(draft)]
    if len(parts) > 1:
        drafts = merged(drafts)  # one source may have whole spreads, and another their halves
    numbers = [draft.number for draft in drafts if draft.number is not None]
    if len(set(numbers)) == len(drafts):
        return sorted(zip(numbers, drafts, strict=True), key=lambda pair: pair[0])
    return list(enumerate(sorted(drafts, key=_reading_position)))


def bind(imported: Sequence[Imported]) -> tuple[list[Page], list[Source], list[Note]]:
    by_source: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for draft in (draft for one in imported for draft in one.drafts):
        by_source[draft.source_path].add(draft.book)
    names = {source: distinct_names(paths) for source, paths in by_source.items()}
    books: dict[str, dict[int, list[Draft]]] = defaultdict(lambda: defaultdict(list))
    for index, one in enumerate(imported):
        for draft in one.drafts:
            books[names[draft.source_path][draft.book]][index].append(draft)
    pages: list[Page] = []
    notes = [note for one in imported for note in one.notes]
    for name in sorted(books, key=natural):
        parts = list(books[name].values())
        _require_printable(name, parts[0][0])
        _require_one_book(name, parts)
        for number, draft in _in_order(parts):
            if not draft.left_out:
                pages.append(replace(draft.page, book=name, page=number))
            image = draft.image.file_name.encode(errors="replace").decode() if draft.notes and draft.image else ""
            notes += [replace(note, page=f"{name}:{number}", image=image) for note in draft.notes]
    sources: dict[Source, list[str]] = defaultdict(list)
    for one in imported:
        own = [names[draft.source_path][draft.book] for draft in one.drafts]
        sources[replace(one.source, books=())] += own + [book for book in one.source.books if book in books]
    return pages, [replace(source, books=tuple(dict.fromkeys(own))) for source, own in sources.items() if own], notes
