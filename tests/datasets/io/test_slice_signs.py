import cv2
import numpy as np
import pytest
from PIL import Image

from komatrain.datasets.io.images import address_of, as_rgb
from komatrain.datasets.io.inputs import Book, gather
from komatrain.datasets.io.slice_signs import looks_sliced, say_if_mistaken
from komatrain.datasets.io.unreadable import stop
from komatrain.pages import read_pages
from tests.support import PUBLIC, drawn, needs_public_data


def books_of(folder, *books):
    for name, pictures in enumerate(books):
        (folder / str(name)).mkdir()
        for number, pixels in enumerate(pictures):
            Image.fromarray(pixels).save(folder / str(name) / f"{number}.jpg")
    return gather([folder], stop).books


def painting(seed, rows=2000):
    blots = np.random.default_rng(seed).integers(0, 256, (rows // 60, 8, 3), dtype=np.uint8)
    return cv2.resize(blots, (400, rows), interpolation=cv2.INTER_CUBIC)


def test_slices_are_named_once_and_only_without_strip(tmp_path, capsys):
    books = books_of(tmp_path, np.split(painting(0), 5), np.split(painting(1), 4))
    say_if_mistaken(books, strip=False)
    assert capsys.readouterr().err.count("Add --strip") == 1
    say_if_mistaken(books, strip=True)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("kind", ["drawn", "full bleed", "scanner's shadow"])
def test_pages_are_named_only_with_strip(tmp_path, capsys, kind):
    pages = [painting(seed, 560) for seed in range(5)]
    if kind == "drawn":
        pages = [cv2.resize(as_rgb(drawn(seed, height=400)[1]), (280, 400)) for seed in range(5)]
    for pixels in pages if kind == "scanner's shadow" else ():
        pixels[:30] = pixels[-30:] = np.linspace(90, 255, 400)[:, None]
    books = books_of(tmp_path, pages)
    say_if_mistaken(books, strip=False)
    assert not capsys.readouterr().err
    say_if_mistaken(books, strip=True)
    assert "leave out --strip" in capsys.readouterr().err


@needs_public_data
def test_no_real_book_looks_sliced():
    for path in (PUBLIC / "books").glob("*.jsonl"):
        if images := [address_of(page) for page in read_pages(path) if page.image]:
            assert looks_sliced(Book(path.stem, images, None)) is False, path
