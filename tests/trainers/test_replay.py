import shutil

import pytest
from msgspec.structs import replace
from PIL import Image

from komatrain.datasets.corpus.corpus import Corpus, Source
from komatrain.datasets.corpus.duplicates import with_content
from komatrain.labels import LabelSpec
from komatrain.pages import Region
from komatrain.trainers.replay import with_replay
from tests.support import page, picture


def book(name, images, **fields):
    pages = [page((9, 9, 50, 50), book=name, number=n, size=(200, 300), **fields) for n in range(len(images))]
    return with_content([replace(own, image=str(image)) for own, image in zip(pages, images, strict=True)])


@pytest.fixture
def scans(tmp_path):
    return lambda folder, *numbers: [picture(tmp_path / folder / f"{number}.png") for number in numbers]


def corpus_of(folder, specs=(), **splits):
    pages = [own for listed in splits.values() for own in listed]
    entries = {split: list(dict.fromkeys(own.book for own in listed)) for split, listed in splits.items()}
    return Corpus(folder, pages, entries, [], label_specs=specs)


@pytest.mark.parametrize(("was", "now"), [("train", "test"), ("train", "val"), ("val", "train"), ("val", "test")])
@pytest.mark.parametrize("link", ["name", "folder", "a copied page", "a re-encoded page"])
def test_a_book_that_is_now_in_another_split_is_not_replayed_under_any_name(tmp_path, scans, was, now, link):
    old_images = scans("a", 0, 1, 2)
    others = book("other", scans("other", 0))
    old = corpus_of(tmp_path, **{was: [*book("A", old_images), *others]})
    images = scans("a" if link == "folder" else "elsewhere", 7)
    if link == "a copied page":
        shutil.copy(old_images[0], images[0])
    elif link == "a re-encoded page":
        with Image.open(old_images[0]) as first:
            first.save(images[0], "JPEG", quality=70)
    new = corpus_of(tmp_path, **{now: book("A" if link == "name" else "B", images)})
    assert [own.image for own in with_replay(new, old).pages] == [str(images[0]), others[0].image]


def test_a_book_in_the_same_split_keeps_its_name_for_the_runs_that_follow(tmp_path, scans):
    first = corpus_of(tmp_path, train=book("A", scans("first", 0, 1)))
    second = with_replay(corpus_of(tmp_path, train=book("A", scans("second", 0))), first)
    assert [own.name for own in second.split("train")] == ["A:0", "A:1", "A:2"]
    third = corpus_of(tmp_path, test=book("A", scans("third", 0)))
    assert with_replay(third, second) is third


def test_books_that_share_a_folder_are_not_one_book(tmp_path, scans):
    old = corpus_of(tmp_path, train=[*book("A", scans("all", 0)), *book("B", scans("all", 1))])
    new = corpus_of(tmp_path, test=book("C", scans("all", 2)))
    assert len(with_replay(new, old).split("train")) == 2


def test_the_saved_corpus_keeps_specs_sources_and_what_a_model_made(tmp_path, scans):
    face = LabelSpec(name="face", cover=0.5)
    balloon = LabelSpec(name="balloon", cover=0.6)
    both = {"regions": (Region("text", (9, 9, 50, 50)), Region("face", (1, 1, 9, 9))), "annotated": ("text", "face")}
    old = corpus_of(tmp_path, [face], val=book("A", scans("a", 0), machine_made=("text",), **both))
    old.sources.append(Source("old scans", books=("A",)))
    new = corpus_of(tmp_path, [balloon], train=book("B", scans("b", 0), label="balloon"))
    with_replay(new, old).save(tmp_path / "copy")
    saved = Corpus.load(tmp_path / "copy")
    assert (saved.spec("face"), saved.spec("balloon")) == (face, balloon)
    assert [own.annotated for own in saved.split("val")] == [("face",)]
    assert [source.name for source in saved.sources_of(saved.split("val"))] == ["old scans"]
