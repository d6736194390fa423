"""Pages between their source and their book, and how two sources' labels of one page are joined."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Note
from komatrain.datasets.formats.reading import LabelledImage
from komatrain.datasets.io.images import Address, address_of
from komatrain.errors import UserError
from komatrain.labels import Label
from komatrain.pages import ORDER, Page, Region


class Draft(Struct, gc=False):
    """A page whose number isn't settled yet."""

    page: Page
    entry: LabelledImage
    notes: list[Note]
    book: tuple[str, ...]
    """The book's name, after the folders above it that can tell it from a namesake."""
    spread: bool
    source_path: str
    number: int | None
    """Its number in the book, if the source states one."""
    left_out: bool = False
    """Its image can't be read. It only holds its place, so that later pages keep their numbers."""

    @property
    def image(self) -> Address | None:
        return address_of(self.page) if self.page.image else None


def _standing(page: Page, label: Label) -> tuple[bool, bool]:
    """A label that is complete beats one that isn't, and then people's beats a model's."""
    return label in page.annotated, label in page.labels and label not in page.machine_labels


def _owners(first: Draft, second: Draft, label: Label) -> list[Page]:
    """The pages that this label is taken from."""
    pages = [draft.page for draft in (first, second) if label in draft.page.labels]
    best = max(_standing(page, label) for page in pages)
    owners = [page for page in pages if _standing(page, label) == best]
    if len(owners) > 1 and label in first.page.annotated:
        raise UserError(
            f"{first.entry.file} and {second.entry.file} both label the {label} of {first.image}. "
            f"Keep one, or drop the other's with `map: {{{label}: ignore}}` in a YAML file of sources."
        )
    if len(owners) < len(pages):
        first.notes.append(Note("labelled twice, so the people's or the complete one is kept", "", label))
    return owners


def _joined(first: Draft, second: Draft) -> Page:
    a, b = first.page, second.page
    owners = {label: _owners(first, second, label) for label in sorted(a.labels | b.labels)}

    def regions_from(page: Page) -> list[Region]:
        kept = [region for region in page.regions if page in owners[region.label]]
        if page in owners.get("panel", [page]):
            return kept
        return [replace(region, panel=None) for region in kept]  # they numbered other panels

    regions = (*regions_from(a), *regions_from(b))
    by_model = {label for label, pages in owners.items() if label in pages[0].machine_labels}
    ordered = {region.label for region in regions if region.order is not None}
    # A model's own text in a model's order says nothing against the order that people gave their panels.
    if any(ORDER in owners[label][0].machine_labels for label in (ordered - by_model) or ordered):
        by_model.add(ORDER)
    page = replace(
        a,
        regions=regions,
        annotated=tuple(sorted({*a.annotated, *b.annotated})),
        direction=a.direction or b.direction,
        layout=a.layout or b.layout,
        is_slice=a.is_slice or b.is_slice,
        style=a.style or b.style,
    )
    return page.marked_machine_made(by_model)


def merged(drafts: Sequence[Draft]) -> list[Draft]:
    """One source may label a page's panels and another its text."""
    by_page: dict[object, Draft] = {}
    for draft in drafts:
        key = (draft.page.image, draft.page.member, draft.page.bounds) if draft.page.image else id(draft)
        first = by_page.setdefault(key, draft)
        if first is not draft:
            first.page = _joined(first, draft)
            first.notes += draft.notes
            first.spread = first.spread or draft.spread
    return list(by_page.values())
