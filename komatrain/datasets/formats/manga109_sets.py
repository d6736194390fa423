"""Which folders of a Manga109 release to read. They all hold `<book>` files, so they are told by what is in those."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from komatrain.console import say
from komatrain.datasets.corpus.corpus import Note
from komatrain.datasets.io.folders import Listing, book_name, folder_of
from komatrain.datasets.io.images import Address
from komatrain.errors import UserError

BOXES = ("frame", "text", "face", "body")
SOUNDS = "onomatopoeia"
_STRUCTURE = {"book", "characters", "character", "pages", "page"}


@dataclass
class AnnotationSet:
    folder: str
    files: list[Address]

    @property
    def name(self) -> str:
        return book_name(self.folder)

    @property
    def is_dated(self) -> bool:
        return re.search(r"\.v\d", self.name) is not None

    @cached_property
    def holds(self) -> str:
        """`boxes`, `sounds`, `other` or `nothing`, by its first book that has anything on a page."""
        for file in self.files:
            # Far quicker than parsing, and a set that is passed over needn't be sound. The NULs are UTF-16's.
            text = file.read_bytes().replace(b"\0", b"").decode("latin-1")
            if tags := set(re.findall(r"<(\w+)", text)) - _STRUCTURE:
                if tags.intersection(BOXES):
                    return "boxes"
                return "sounds" if SOUNDS in tags else "other"
        return "nothing"

    def shares_books_with(self, other: "AnnotationSet") -> bool:
        """Whether they are of one release, and label some of the same books."""
        if self is other or self.folder.rpartition("/")[0] != other.folder.rpartition("/")[0]:
            return False
        return not {file.file_name for file in self.files}.isdisjoint(file.file_name for file in other.files)


def _rank(one: AnnotationSet) -> tuple[bool, bool]:
    return one.name.lower() in ("annotations", "annotations_coo"), not one.is_dated


def _why_passed_over(one: AnnotationSet, sets: Sequence[AnnotationSet]) -> str | None:
    if one.holds == "other":
        return "it holds no boxes"
    if one.holds == "nothing" and any(other.holds in ("boxes", "sounds") for other in sets):
        return "its pages are empty"
    rivals = [other for other in sets if one.shares_books_with(other) and other.holds == one.holds]
    if better := [other for other in rivals if _rank(other) > _rank(one)]:
        return f"{max(better, key=_rank).name} is read instead"
    if equal := [other for other in rivals if _rank(other) == _rank(one)]:
        raise UserError(
            f"{one.name} and {equal[0].name} are versions of the same labels, and there is no `annotations`. "
            f"Name one, such as {equal[-1].folder}."
        )
    return None


def _sounds_beside(named: AnnotationSet) -> list[AnnotationSet]:
    """The neighbouring folders that have sound effects for its books."""
    folder, sets = Path(named.folder), []
    for neighbour in sorted(folder.parent.iterdir()):
        paths = (str(neighbour / file.file_name) for file in named.files)
        if neighbour != folder and (files := [Address(path) for path in paths if os.path.isfile(path)]):
            sets.append(AnnotationSet(neighbour.as_posix(), files))
    return [one for one in sets if one.holds == "sounds"]


def chosen_sets(files: Sequence[Address], listing: Listing) -> tuple[list[AnnotationSet], list[Note]]:
    """The sets to read, and a note on each of the rest."""
    by_folder: dict[str, list[Address]] = {}
    for file in files:
        by_folder.setdefault(folder_of(file), []).append(file)
    sets = [AnnotationSet(folder, own) for folder, own in by_folder.items()]
    first, beside = sets[0], []
    names_one_set = listing.root in (Path(first.folder), Path(first.files[0].path)) and first.files[0].member is None
    if names_one_set and len(sets) == 1 and first.holds == "boxes":
        beside = _sounds_beside(first)
    chosen, notes = [], []
    for one in (*sets, *beside):
        if reason := _why_passed_over(one, [*sets, *beside]):
            say(f"Passed over {one.name}: {reason}.")
            notes.append(Note("annotation set passed over", one.name, reason))
            continue
        if one in beside:
            say(f"Reading the sound effects in {one.folder} too.")
        chosen.append(one)
    if not chosen:
        raise UserError(f"{listing.root} holds no frames, text or sound effects. Name the release's own folder.")
    return chosen, notes
