import base64
import shutil
from pathlib import Path

import pytest
from PIL import Image

from komatrain.datasets.corpus.corpus import Corpus
from komatrain.datasets.io.images import Address, address_of, load_page, read_header
from komatrain.errors import UserError
from komatrain.pages import write_pages
from komatrain.workflows.prepare import prepare
from komatrain.workflows.relink import relink
from tests.support import ROOT, cli, coco, page, picture, put

NAMES = [f"{book}/{n}.bmp" for book in "ab" for n in range(2)]  # all of one size


@pytest.fixture
def prepared(tmp_path):
    for name in NAMES:
        picture(tmp_path / "scans" / name)
    return prepare(put(tmp_path / "scans" / "a.json", coco(NAMES)), tmp_path / "corpus")


def contents(corpus):
    return [address_of(own).read_bytes() for own in Corpus.load(corpus.folder).pages]


def test_renamed_swapped_and_zipped_images_are_found_by_content(prepared, tmp_path):
    before = contents(prepared)
    manifest = (prepared.folder / "corpus.json").read_bytes()
    scans = tmp_path / "scans"
    for old, new in (("0", "x"), ("1", "0"), ("x", "1")):
        (scans / "a" / f"{old}.bmp").rename(scans / "a" / f"{new}.bmp")
    shutil.make_archive(scans / "other", "zip", scans / "b")
    shutil.rmtree(scans / "b")
    (outcome,) = relink(prepared.folder, scans)
    assert (outcome.relinked, outcome.missing) == (4, []) and contents(prepared) == before
    assert (prepared.folder / "corpus.json").read_bytes() == manifest
    assert Corpus.load(prepared.folder).fingerprint == prepared.fingerprint
    assert relink(prepared.folder, scans)[0].in_place == 4


def test_what_is_not_found_is_named_and_the_rest_is_linked(prepared, tmp_path):
    (tmp_path / "scans").rename(tmp_path / "moved")
    picture(tmp_path / "moved" / "b" / "1.bmp", seed=1)
    result = cli("relink", prepared.folder, "--images", tmp_path / "moved")
    assert result.returncode == 2 and "3 pages relinked" in result.stdout and "1.bmp" in result.stdout
    assert [Path(own.image).exists() for own in Corpus.load(prepared.folder).pages] == [True, True, True, False]


def test_identical_images_each_keep_their_own_name(tmp_path):
    for name in NAMES:
        picture(tmp_path / "scans" / name, seed=0)
    corpus = prepare(put(tmp_path / "scans" / "a.json", coco(NAMES)), tmp_path / "corpus")
    relink(corpus.folder, (tmp_path / "scans").rename(tmp_path / "moved"))
    assert [Path(own.image) for own in Corpus.load(corpus.folder).pages] == [tmp_path / "moved" / n for n in NAMES]


def test_a_pdf_is_found_again(tmp_path):
    first, second = (Image.open(picture(tmp_path / f"{n}.png")) for n in range(2))
    first.save(book := tmp_path / "book.pdf", save_all=True, append_images=[second])
    size = read_header(Address(str(book), 0))[:2]
    write_pages(tmp_path / "p.jsonl", [page(number=n, image=str(book), member=n, size=size) for n in range(2)])
    corpus = prepare(tmp_path / "p.jsonl", tmp_path / "corpus")
    pixels = load_page(corpus.pages[1])
    book.rename(tmp_path / "renamed.pdf")
    relink(corpus.folder, tmp_path)
    assert (load_page(Corpus.load(corpus.folder).pages[1]) == pixels).all()


def test_version_1_runs_in_a_folder_are_all_relinked(tmp_path):
    v1 = shutil.copytree(ROOT / "tests" / "fixtures" / "v1", tmp_path / "v1")
    fingerprint = Corpus.load(v1 / "corpus").fingerprint
    images = (v1 / "corpus" / "images").rename(tmp_path / "elsewhere")
    assert [outcome.relinked for outcome in relink([v1 / "panel", v1], images)] == [4] * 4
    for folder in ("corpus", "panel/corpus", "order/corpus", "unfinished/corpus"):
        corpus = Corpus.load(v1 / folder)
        assert corpus.fingerprint == fingerprint and all(Path(own.image).is_file() for own in corpus.pages)
    with pytest.raises(UserError, match="isn't a corpus or a run"):
        relink(images, images)


def test_the_images_inside_a_moved_acbf_file_are_found(tmp_path):
    data = picture(tmp_path / "1.png").read_bytes()
    body = '<body><page><image href="#p"/><frame points="1,1 90,1 90,90 1,90"/></page></body>'
    binary = f'<binary id="p">{base64.b64encode(data).decode()}</binary>'
    corpus = prepare(put(tmp_path / "old" / "b.acbf", f"<ACBF>{body}<data>{binary}</data></ACBF>"), tmp_path / "c")
    (outcome,) = relink(corpus.folder, (tmp_path / "old").rename(tmp_path / "new"))
    assert (outcome.relinked, contents(corpus)) == (1, [data])
