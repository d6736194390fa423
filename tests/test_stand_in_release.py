import shutil
from pathlib import Path

from benchmarks.release import write_release
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.pages import Region, write_pages
from komatrain.workflows.prepare import prepare
from tests.support import page, picture


def test_the_stand_in_release_is_prepared_by_its_folder_and_moves_with_its_corpus(tmp_path):
    regions = (Region("panel", (5, 5, 800, 600)), Region("text", (50, 50, 90, 200)), Region("sfx", (300, 90, 400, 200)))
    books = {"sounds": ("panel", "text", "sfx"), "quiet": ("panel", "text")}
    for book, known in books.items():
        own = {"regions": regions[: len(known)], "annotated": known, "size": (827, 1170)}
        images = [picture(tmp_path / book / f"{n}.png", (827, 1170)) for n in range(2)]
        pages = [page(book=book, number=n, image=str(image), **own) for n, image in enumerate(images)]
        write_pages(tmp_path / f"{book}.jsonl", pages)
    release = tmp_path / "project" / "release"
    write_release(release, [tmp_path / f"{book}.jsonl" for book in books], 1)
    assert {path.parent.name for path in release.glob("*/sounds.xml")} == {
        "annotations",
        "annotations_COO",
        "annotations_Manga109Dialog",
    }
    prepare(release, tmp_path / "project" / "corpus")
    corpus = Corpus.load(shutil.move(tmp_path / "project", tmp_path / "moved") / "corpus")
    assert [(own.name, set(own.annotated)) for own in corpus.pages] == [
        (f"{book}:{n}", set(books[book])) for book in sorted(books) for n in range(2)
    ]
    assert [(r.label, r.box) for r in corpus.pages[3].regions] == [(r.label, r.box) for r in regions]
    assert all(Path(own.image).is_file() for own in corpus.pages)
