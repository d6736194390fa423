"""Can an OCR engine read the crops? An outside check on ready, by which nothing is selected."""

import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image
from rapidfuzz.distance import Levenshtein

from komatrain.console import track
from komatrain.datasets.io.images import as_rgb, load_page
from komatrain.evaluation.ready import Truth
from komatrain.evaluation.results import Legibility, ShareRead
from komatrain.geometry import Array, boxes_of, on_picture, overlap
from komatrain.pages import Page, Region
from komatrain.parallel import threaded_map

Ocr = Callable[[Image.Image], str]
"""From one crop, in RGB at the image's own scale, to the text in it."""
FEWEST_LETTERS = 4
LABEL_MARGIN = 4
"""Pixels by which a label's own box is grown."""


def letters(text: str) -> str:
    """In any script, without case, width, spaces, digits or punctuation. Vowel signs count as letters."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(character for character in folded if unicodedata.category(character)[0] in "LM")


def is_read(words: str, recognised: str) -> bool:
    """Whether at most a tenth of the letters are wrong."""
    wanted = letters(words)
    return 10 * Levenshtein.distance(wanted, letters(recognised)) <= len(wanted)


def transcribed(page: Page, label: str) -> list[Region]:
    return [region for region in page.labelled(label) if len(letters(region.words or "")) >= FEWEST_LETTERS]


def _read_page(page: Page, texts: Sequence[Region], crop_sets: Sequence[Array], ocr: Ocr) -> Array:
    """By text: whether it is read from its own box, and then from each set's crop that covers most of it."""
    picture = Image.fromarray(as_rgb(load_page(page)))
    recognised: dict[tuple[int, int, int, int], str] = {}

    def text_in(crop: Array) -> str:
        x0, y0, x1, y1 = on_picture(crop, page).round().clip(0, page.size * 2).astype(int).tolist()
        if (x0, y0, x1, y1) not in recognised:
            recognised[x0, y0, x1, y1] = ocr(picture.crop((x0, y0, x1, y1))) if x1 > x0 and y1 > y0 else ""
        return recognised[x0, y0, x1, y1]

    rows = []
    for region, box in zip(texts, boxes_of(texts), strict=True):
        readings = [text_in(box + LABEL_MARGIN * np.array([-1, -1, 1, 1]))]
        for crops in crop_sets:
            covered = overlap(crops, box)
            readings.append(text_in(crops[covered.argmax()]) if covered.any() else "")
        rows.append([is_read(region.words or "", reading) for reading in readings])
    return np.array(rows)


def legibility(
    truth: Truth, crop_sets: Sequence[Sequence[Array]], ocr: Ocr, threads: int | None = 1
) -> list[Legibility | None]:
    """For each set of crops, given page by page. None if no region has enough `words`."""
    texts = {n: own for n, page in enumerate(truth.pages) if (own := transcribed(page, truth.label))}
    if not texts:
        return [None for _ in crop_sets]

    def on_page(n: int) -> Array:
        return _read_page(truth.pages[n], texts[n], [crops[n] for crops in crop_sets], ocr)

    read = np.concatenate(list(track(threaded_map(on_page, texts, threads), f"reading {truth.label}", len(texts))))
    book = np.array([truth.pages[n].book for n, own in texts.items() for _ in own])

    def share(rows: Array, column: int) -> tuple[int, float, float]:
        return len(rows), float(rows[:, column].mean()), float(rows[:, 0].mean())

    return [
        Legibility(
            *share(read, column),
            books={name: ShareRead(*share(read[book == name], column)) for name in np.unique(book).tolist()},
        )
        for column in range(1, 1 + len(crop_sets))
    ]
