import unicodedata

import pytest

from komatrain.errors import UserError
from komatrain.pages import Region, write_pages
from komatrain.workflows.prepare import prepare
from tests.support import page


@pytest.fixture
def splits(tmp_path):
    """Prepares into one folder, again and again."""

    def again(books, by_model=(), **options):
        pages = [
            page((1, 1, 50, 50), book=book, number=n, machine_made=book in by_model) for book in books for n in range(5)
        ]
        write_pages(tmp_path / "p.jsonl", pages)
        return prepare(tmp_path / "p.jsonl", tmp_path / "c", overwrite=True, **options).splits

    return again


def test_test_books_move_only_by_name(splits):
    splits("abcd", val=["a"], test=["b"])
    assert splits("abcd", val=["c"]) == {"train": ["a", "d"], "val": ["c"], "test": ["b"]}
    assert splits("acd", test=["d"]) == {"train": ["a"], "val": ["c"], "test": ["d"]}
    assert splits("abcd", val=["c"])["test"] == ["b", "d"]
    assert splits("abcd", train=["b"]) == {"train": ["a", "b"], "val": ["c"], "test": ["d"]}
    assert splits("abcd", val=["d"]) == {"train": ["a", "b", "c"], "val": ["d"], "test": []}


def test_test_pages_inside_a_book_stay_too(splits):
    splits("ab", test=["a:3-4"])
    assert splits("ab", val=["b"]) == {"train": ["a:0-2"], "val": ["b"], "test": ["a:3-4"]}


def test_a_named_book_takes_its_series_along(splits):
    books = ["a1", "a2", "b1", "b2", "c1"]
    assert splits(books, val=["a1"], test=["b2"], series_pattern=r"\D") == {
        "train": ["c1"],
        "val": ["a1", "a2"],
        "test": ["b1", "b2"],
    }
    assert splits([*books, "b3"], val=["c1"], series_pattern=r"\D")["test"] == ["b1", "b2", "b3"]
    with pytest.raises(UserError, match="one series"):
        splits(books, val=["a1"], test=["a2"], series_pattern=r"\D")
    with pytest.raises(UserError, match="add --val b2"):
        splits(books, val=["b1"], series_pattern=r"\D")


@pytest.mark.parametrize("seed", range(4))
def test_a_book_that_a_model_labelled_is_never_picked_to_validate(splits, seed):
    assert splits("abcd", by_model="abd", seed=seed) == {"train": ["a", "b", "d"], "val": ["c"], "test": []}


def test_only_peoples_labels_reach_validation(tmp_path):
    panel = Region("panel", (0, 0, 500, 500), order=0)
    text = Region("text", (9, 9, 50, 50), score=0.9)
    both = {"annotated": ("panel", "text")}
    pages = [page(book=book, regions=(panel, text), **both) for book in "ab"]
    pages += [page(book="b", number=1, regions=(panel,), **both), page(book="b", number=2, regions=(text,))]
    write_pages(tmp_path / "p.jsonl", pages)
    corpus = prepare(tmp_path / "p.jsonl", tmp_path / "c", val=["b"])
    assert [(own.page, own.annotated, own.regions) for own in corpus.split("val")] == [
        (0, ("panel",), (panel,)),
        (1, ("panel",), (panel,)),
    ]
    (trained,) = corpus.split("train")
    assert trained.machine_made == ("text",) and trained.labelled("text")[0].score is None
    assert prepare(tmp_path / "c", tmp_path / "d").pages == corpus.pages


@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_book_is_named_in_either_unicode_form(splits, stored, typed):
    name = "ドラゴン"
    entry = unicodedata.normalize(typed, name) + ":1-2"
    assert splits(["a", unicodedata.normalize(stored, name)], val=[entry])["val"] == [f"{name}:1-2"]
