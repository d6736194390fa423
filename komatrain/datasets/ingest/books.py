"""Imported pages bound into books: named without clashes, merged across sources, numbered, and spreads split."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from komatrain.console import say
from komatrain.datasets.corpus.corpus import Note, Source
from komatrain.datasets.ingest.image_finder import original_names
from komatrain.datasets.ingest.importer import Draft, Imported
from komatrain.datasets.io.folders import folder_of, natural, telling_folders
from komatrain.datasets.io.images import Address
from komatrain.datasets.spreads import could_be_spread, split_spread
from komatrain.errors import UserError
from komatrain.pages import Page


def distinct_names(paths: set[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Namesakes get as many of their parent folders as tell them apart."""
    by_name = defaultdict(list)
    for path in paths:
        by_name[path[-1]].append(path)
    names: dict[tuple[str, ...], str] = {}
    for name, namesakes in by_name.items():
        depth = next(n for n in range(1, 99) if len({path[-n:] for path in namesakes}) == len(namesakes))
        names |= {path: "/".join(path[-depth:]) for path in namesakes}
        if depth > 1:
            say(
                f"{len(namesakes)} folders are called {name}, so they are: "
                f"{', '.join(sorted(names[p] for p in namesakes))}."
            )
    return names


def _image(draft: Draft) -> Address | None:
    return Address(draft.page.image, draft.page.member) if draft.page.image else None


def _require_one_book(book: str, parts: Sequence[list[Draft]]) -> None:
    """Parts of a book may come from several files or sources, if their images share a folder, or they one dataset."""
    if len(parts) == 1:
        return
    folders = [{folder_of(image) if (image := _image(draft)) else None for draft in part} for part in parts]
    for part, own in zip(parts[1:], folders[1:], strict=True):
        one_dataset = part[0].source_path == parts[0][0].source_path and part[0].entry.number is None
        if not (one_dataset or (own & folders[0]) - {None}):
            raise UserError(
                f"Two books are called {book!r}: in {parts[0][0].entry.file} and in {part[0].entry.file}. "
                "Rename one, or list the sources in a YAML file and give one a book_prefix."
            )


def _merged(drafts: Sequence[Draft]) -> list[Draft]:
    """One source may label a page's panels and another its text."""
    merged: dict[object, Draft] = {}
    for draft in drafts:
        key = (draft.page.image, draft.page.member, draft.page.window) if draft.page.image else id(draft)
        if (first := merged.setdefault(key, draft)) is draft:
            continue
        a, b = first.page, draft.page
        if a.machine_made != b.machine_made and a.annotated and b.annotated:
            first.page = b if a.machine_made else a
        elif both := set(a.annotated) & set(b.annotated):
            raise UserError(
                f"{first.entry.file} and {draft.entry.file} both label the {min(both)} of {_image(draft)}. Keep one."
            )
        else:
            known, by_model = tuple(sorted(a.annotated + b.annotated)), a.machine_made or b.machine_made
            first.page = replace(
                a,
                regions=a.regions + b.regions,
                annotated=known,
                direction=a.direction or b.direction,
                machine_made=by_model,
            )
    return list(merged.values())


def _reading_position(draft: Draft) -> object:
    folder, _, name = (image.virtual_path if (image := _image(draft)) else draft.entry.image).rpartition("/")
    return natural("/".join((*telling_folders(folder), original_names(name)[-1])))


def _book(name: str, drafts: list[Draft], notes: list[Note]) -> list[Page]:
    numbered = len({draft.entry.number for draft in drafts} - {None}) == len(drafts) and all(
        d.spread == d.entry.spread for d in drafts
    )
    drafts.sort(key=(lambda draft: draft.entry.number) if numbered else _reading_position)  # type: ignore[arg-type,return-value]
    pages: list[Page] = []
    for draft in drafts:
        page, first = draft.page, (draft.entry.number or 0) if numbered else len(pages)
        is_spread = draft.spread and page.window is None and could_be_spread(page.width, page.height)
        if page.direction is None and (is_spread or any(region.order for region in page.regions)):
            raise UserError(
                f"{draft.entry.file} has {'spreads' if is_spread else 'a reading order'}, but doesn't say which way "
                "its pages read. Add --direction rtl or --direction ltr."
            )
        halves = split_spread(page, page.direction) if is_spread and page.direction else [page]
        if is_spread:
            kind, gutter = (
                "over the gutter" if len(halves) > 1 else "over the gutter, spread kept whole",
                page.width // 2,
            )
            draft.notes += [
                Note(kind, "", f"{r.label} {list(r.box)}") for r in page.regions if r.box[0] < gutter < r.box[2]
            ]
        pages += [replace(half, book=name, page=first + offset) for offset, half in enumerate(halves)]
        notes += [replace(note, page=f"{name}:{first}") for note in draft.notes]
    return pages


def bind(imported: Sequence[Imported]) -> tuple[list[Page], list[Source], list[Note]]:
    by_source: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for draft in (draft for one in imported for draft in one.drafts):
        by_source[draft.source_path].add(draft.book)
    names = {source: distinct_names(paths) for source, paths in by_source.items()}
    books: dict[str, dict[int, list[Draft]]] = defaultdict(lambda: defaultdict(list))
    for number, one in enumerate(imported):
        for draft in one.drafts:
            books[names[draft.source_path][draft.book]][number].append(draft)
    pages: list[Page] = []
    notes = [note for one in imported for note in one.notes]
    for name in sorted(books, key=natural):
        parts = list(books[name].values())
        _require_one_book(name, parts)
        pages += _book(
            name, _merged([draft for part in parts for draft in part]) if len(parts) > 1 else parts[0], notes
        )
    sources: dict[Source, list[str]] = defaultdict(list)
    for number, one in enumerate(imported):
        own = [name for name, parts in books.items() if number in parts or name in one.source.books]
        sources[replace(one.source, books=())] += own
    return pages, [replace(source, books=tuple(dict.fromkeys(own))) for source, own in sources.items() if own], notes
