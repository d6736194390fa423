"""A strip that exists only as its slices. The loader draws any part of it from them, so it is never held whole."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace

from komatrain.pages import Page, page_fields


class Strip(Page, frozen=True, kw_only=True, gc=False):
    """Slices laid end to end at one width, as one page. It lives in memory only, and `image` is its first slice's."""

    slices: tuple[Page, ...]
    """Those that its window shows."""
    cuts: tuple[int, ...]
    """The row at which each of them starts, and the one at which the last ends."""

    def indices_between(self, top: float, bottom: float) -> range:
        """Of the slices that these rows lie on."""
        first = min(max(bisect_right(self.cuts, top) - 1, 0), len(self.slices) - 1)
        return range(first, min(max(bisect_left(self.cuts, bottom), first + 1), len(self.slices)))

    def part(self, top: int, bottom: int) -> "Strip":
        """A window on these rows, without regions. It is named after its first slice."""
        shown = self.indices_between(top, bottom)
        first = self.slices[shown.start]
        return replace(
            self,
            page=first.page,
            image=first.image,
            member=first.member,
            member_encoding=first.member_encoding,
            window=(0, top, self.width, bottom),
            regions=(),
            slices=self.slices[shown.start : shown.stop],
            cuts=self.cuts[shown.start : shown.stop + 1],
        )


def slices_of(page: Page) -> Sequence[Page]:
    """The pages whose images hold this one's picture: its slices, or itself."""
    return page.slices if isinstance(page, Strip) else (page,)


def bare_strip(slices: Sequence[Page]) -> Strip:
    """It has the width of most of its rows, since a title card or an advert often has another."""
    rows = Counter[int]()
    for one in slices:
        rows[one.width] += one.height
    ((width, _),) = rows.most_common(1)
    cuts = (0, *accumulate(max(1, round(one.height * width / one.width)) for one in slices))
    whole = replace(slices[0], width=width, height=cuts[-1], regions=(), content=None, is_slice=False)
    return Strip(**page_fields(whole), slices=tuple(slices), cuts=cuts)


def _follows(page: Page, before: Page) -> bool:
    return page.is_slice and before.is_slice and (page.book, page.page) == (before.book, before.page + 1)


def runs(pages: Iterable[Page]) -> Iterator[list[Page]]:
    """The slices of each strip together, and any other page alone. A missing slice ends a strip."""
    run: list[Page] = []
    for page in pages:
        if run and not _follows(page, run[-1]):
            yield run
            run = []
        run.append(page)
    if run:
        yield run


def as_slice(page: Page) -> Page:
    """Half of a spread can't be one."""
    return replace(page, is_slice=page.window is None)
