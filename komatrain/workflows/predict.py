"""`komatrain predict`: pages in, regions and their crops out, in reading order."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from komatrain.console import say, track
from komatrain.datasets.io.images import encode, load_page
from komatrain.datasets.io.inputs import Book, OnUnreadable, gather, joined_strip
from komatrain.errors import UserError, first_few, require_choice
from komatrain.files import OutputFolder, PathLike, as_list, refuse_existing
from komatrain.geometry import on_picture
from komatrain.inference.overlay import draw_regions
from komatrain.inference.pipeline import Pipeline
from komatrain.labels import BUILT_IN
from komatrain.pages import DIRECTIONS, Page, write_pages
from komatrain.parallel import threaded_map

Job = tuple[Callable[[], Page], str | None]
"""How to get a page, and its book if that is of loose images, which are numbered as they come."""


def _raise(error: UserError) -> None:
    raise error


def _jobs(listed: Sequence[Page], books: Sequence[Book]) -> list[Job]:
    own: list[Job] = [(partial(replace, page), None) for page in listed]
    return own + [(partial(book.page, 0, image), book.name) for book in books for image in book.images]


def predict(
    inputs: PathLike | Sequence[PathLike],
    models: PathLike | Sequence[PathLike],
    *,
    direction: str | None = None,
    strips: OutputFolder | None = None,
    class_map: Mapping[str, str] | None = None,
    unreadable: OnUnreadable = _raise,
) -> Iterator[Page]:
    """Yield each page as it is done, in order.

    `unreadable` is called with the error of each page that can't be read; by default it raises. With `strips`, each
    book's images are joined into one strip, which is written there.
    """
    if direction:
        require_choice("--direction", direction, DIRECTIONS)
    listed, books = gather([Path(path) for path in as_list(inputs)], unreadable)
    if not listed and not books:
        raise UserError(
            f"There are no pages in {first_few(as_list(inputs))}. Give images, folders, CBZ, PDF or a pages file."
        )
    pipeline = Pipeline(as_list(models), class_map)
    if books and not pipeline.detectors:
        raise UserError("A reading-order model needs boxes. Add --model panel, or give it a pages file.")
    unknown = sorted(
        {*(page.book for page in listed if not page.direction), *(book.name for book in books if not book.direction)}
    )
    if pipeline.ranker and unknown and not direction and not strips:
        raise UserError(
            f"Nothing says which way {first_few(unknown, 3)} reads. Add --direction rtl or --direction ltr."
        )
    if strips:
        books = [joined_strip(book, strips, unreadable) for book in books]

    def run(job: Job) -> list[Page] | UserError:
        try:
            page = job[0]()
            return pipeline(
                replace(page, direction=direction or page.direction or ("ltr" if strips else None)),
                may_split=bool(job[1]),
            )
        except UserError as error:
            return error

    jobs, numbers, warned = _jobs(listed, books), Counter[str](), False
    for (_, book), result in zip(jobs, track(threaded_map(run, jobs), "predicting", len(jobs)), strict=True):
        if isinstance(result, UserError):
            unreadable(result)
            numbers[book or ""] += 1
            continue
        if len(result) > 1 and not result[0].direction and not warned:
            warned = True
            say(
                f"Spreads are numbered {'right' if result[0].bounds[0] else 'left'} page "
                "first. --direction decides that."
            )
        for page in result:
            yield replace(page, page=numbers[book]) if book else page
            numbers[book or ""] += 1


@dataclass
class Outcome:
    pages: int = 0
    regions: int = 0
    unreadable: list[UserError] = field(default_factory=list)


def _pictures(page: Page, crops: bool, draw: bool) -> tuple[Page, dict[str, bytes], bytes | None]:
    if not (crops or draw):
        return page, {}, None
    pixels, cut = load_page(page), {}
    for label in BUILT_IN if crops else ():
        for number, region in enumerate(page.in_reading_order(label) or page.labelled(label)):
            box = on_picture(np.array(region.crop or region.box), page)
            (x0, y0), (x1, y1) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
            cut[f"{page.page:04d}-{label}-{number:03d}.png"] = encode(pixels[y0:y1, x0:x1], ".png")
    return page, cut, encode(draw_regions(page, pixels), ".png") if draw else None


def predict_to_file(
    inputs: PathLike | Sequence[PathLike],
    models: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    direction: str | None = None,
    crops: PathLike | None = None,
    draw: PathLike | None = None,
    strip: bool = False,
    class_map: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> Outcome:
    """Write a pages file, and any crops and overlays. Unreadable pages are named, and the rest are done."""
    out, outcome = Path(out), Outcome()
    refuse_existing(out, overwrite)
    crop_folder = OutputFolder(Path(crops), overwrite) if crops else None
    same_folder = crops and draw and Path(crops).resolve() == Path(draw).resolve()
    draw_folder = crop_folder if same_folder else OutputFolder(Path(draw), overwrite) if draw else None
    strips = OutputFolder(out.with_name(f"{out.stem}-strips"), overwrite) if strip else None

    def unreadable(error: UserError) -> None:
        say(f"Skipped: {error}")
        outcome.unreadable.append(error)

    def written() -> Iterator[Page]:
        pages = predict(inputs, models, direction=direction, strips=strips, class_map=class_map, unreadable=unreadable)
        for page, cut, overlay in threaded_map(lambda page: _pictures(page, bool(crops), bool(draw)), pages):
            for name, picture in cut.items() if crop_folder else ():
                crop_folder.file(f"{crop_folder.name_for(page.book)}/{name}").write_bytes(picture)  # type: ignore[union-attr]
            if draw_folder and overlay:
                draw_folder.file(f"{draw_folder.name_for(page.book)}/{page.page:04d}.png").write_bytes(overlay)
            outcome.pages += 1
            outcome.regions += len(page.regions)
            yield page

    write_pages(out, written())
    return outcome
