from os.path import samefile

import numpy as np

from benchmarks.books import build
from komatrain.geometry import boxes_of
from komatrain.pages import read_pages
from tests.support import PUBLIC, needs_public_data


@needs_public_data
def test_the_built_books_are_those_that_were_measured_on(tmp_path):
    files = build(tmp_path, PUBLIC / "openmantra", PUBLIC / "comicscene", PUBLIC / "craphound")
    assert len(files) == 7
    for file in files:
        for built, measured in zip(read_pages(file), read_pages(PUBLIC / "books" / file.name), strict=True):
            assert (built.name, built.direction) == (measured.name, measured.direction)
            assert samefile(built.image, measured.image)
            for label in measured.annotated:
                ours, theirs = (sorted(boxes_of(page.labelled(label)).tolist()) for page in (built, measured))
                assert label in built.annotated and np.allclose(ours, theirs, atol=0.01)
