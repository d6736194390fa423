"""Each page here is one flat grey, so its pixels say which page it is."""

import base64
import io
import multiprocessing
import os
import struct
import sys
import tarfile
import unicodedata
import zipfile
import zlib
from random import Random

import libarchive
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, TiffImagePlugin

from komatrain.datasets.io import archives, pdf
from komatrain.datasets.io.folders import Listing, exists, is_image, relative
from komatrain.datasets.io.images import Address, address_of, load_image
from komatrain.datasets.io.inputs import gather
from komatrain.errors import UserError
from komatrain.pages import read_pages, write_pages


def grey(*values, kind="PNG", **options):
    first, *rest = (Image.new("L", (20, 30), value) for value in values)
    first.save(file := io.BytesIO(), kind, **options | ({"save_all": True, "append_images": rest} if rest else {}))
    return file.getvalue()


def zipped(entries, encoding=None):
    """With an encoding, the names are stored in it without the UTF-8 flag, as Windows stores them."""
    stand_ins = {name: str(n).ljust(len(name.encode(encoding)), "~") for n, name in enumerate(entries) if encoding}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in entries.items():
            archive.writestr(stand_ins.get(name, name), content)
    data = file.getvalue()
    for name, stand_in in stand_ins.items():
        data = data.replace(stand_in.encode(), name.encode(encoding))
    return data


def rarred(entries):
    """RAR 4 with stored entries: no free program writes RAR."""

    def block(kind, flags, body):
        header = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    data = b"Rar!\x1a\x07\0" + block(0x73, 0, bytes(6))
    for name, content in entries.items():
        fields = len(content), len(content), 3, zlib.crc32(content), 0x50210000, 20, 0x30, len(name), 0o100644
        data += block(0x74, 0x8000, struct.pack("<IIBIIBBHI", *fields) + name.encode()) + content
    return data + block(0x7B, 0x4000, b"")


def seven_zipped(entries):
    file = io.BytesIO()
    with libarchive.custom_writer(file.write, "7zip") as archive:
        for name, content in entries.items():
            archive.add_file_from_memory(name, len(content), content)
    return file.getvalue()


def tarred(entries, mode="w"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, content in entries.items():
            info = tarfile.TarInfo(f"./{name}")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


PACKERS = [zipped, rarred, seven_zipped, tarred, lambda entries: tarred(entries, "w:gz")]


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def read(path, encoding=None):
    """Each book's greys, with None for an unreadable page, and all that was named as unreadable."""
    problems, books = [], {}
    try:
        found = gather([path], problems.append, encoding).books
    except UserError as error:
        return {}, "\n".join(map(str, [*problems, error]))
    for book in found:
        books[book.name] = []
        for image in book.images:
            try:
                books[book.name].append(round(load_image(address_of(book.page(0, image))).mean(), -1))
            except UserError as error:
                books[book.name].append(None)
                problems.append(error)
    return books, "\n".join(map(str, problems))


CLUTTER = {
    "__MACOSX/._1.png": b"\0\5",
    "._2.png": b"\0\5",
    "Thumbs.db": b"\0",
    ".git/logo.png": grey(0),
    "notes.txt": b"",
    "ComicInfo.xml": b"",
    "b.acbf": b'<ACBF><image href="1.png"/></ACBF>',
    "README": b"BMP files aren't included",
    "best.pt": zipped({"data/0": b"\0"}),
    "labels.cache": b"\0",
    ".nomedia": b"",
}


@pytest.mark.parametrize("pack", PACKERS)
@pytest.mark.parametrize("name", ["book.cbr", "book.cbz", "book"])
def test_every_container_gives_its_pages_whatever_anything_is_called(tmp_path, pack, name):
    pages = {"10.txt": grey(40), "1.png": grey(10), "2": grey(20, kind="JPEG"), "3.jp2": grey(30, kind="JPEG2000")}
    assert read(lay_out(tmp_path, {name: pack(pages | CLUTTER)} | CLUTTER)) == ({"book": [10, 20, 30, 40]}, "")


@pytest.mark.parametrize("pack", [None, *PACKERS])
def test_what_may_be_a_page_is_named_and_keeps_its_place(tmp_path, pack):
    bad = {"2.png": b"", "3.jpg": b"<html>Not found", "4.psd": b"8BPS\0", "5": b"\0\1", "6.png": grey(0)[:50]}
    files = {"1.png": grey(10), "2.cbz": b"torn", "3.mobi": b"\0", "7.png": grey(70)} | bad
    books, named = read(lay_out(tmp_path, {"book.cbz": pack(files)}) if pack else lay_out(tmp_path / "book", files))
    assert books == {"book": [10, None, None, None, None, None, 70]}
    assert len(named.splitlines()) == 7 and all(name in named for name in (*bad, "2.cbz", "3.mobi"))


def test_dot_names_are_books_and_broken_links_pipes_and_closed_folders_are_named(tmp_path, monkeypatch):
    lay_out(tmp_path, {".hack/1.png": grey(10), ".hack/4.png": grey(40), ".b.cbz": zipped({".5.png": grey(50)})})
    (tmp_path / ".hack/2.png").symlink_to("gone")
    os.mkfifo(tmp_path / ".hack/3.png")
    (tmp_path / ".hack/loop").symlink_to(tmp_path)
    (tmp_path / "closed").mkdir()
    scandir = os.scandir

    def as_another_user(path):  # permissions don't bind root
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", as_another_user)
    books, named = read(tmp_path)
    assert books == {".hack": [10, None, None, 40], ".b": [50]}
    assert "2.png is a link" in named and "3.png isn't a regular file" in named and "closed can't be opened" in named


@pytest.mark.parametrize("pack", [zipped, seven_zipped])
def test_books_inside_archives_are_read_again_from_a_pages_file(tmp_path, pack):
    inner = {
        "a.cbr": rarred({"1.png": grey(10), "deep.zip": zipped({"1.png": grey(20)})}),
        "b.pdf": grey(30, 40, kind="PDF"),
        "c/1.tif": grey(50, 60, kind="TIFF"),
    }
    lay_out(tmp_path, {"all": pack(inner)})
    assert read(tmp_path) == ({"a": [10], "deep": [20], "b": [30, 40], "c": [50, 60]}, "")
    books = gather([tmp_path], print).books
    write_pages(tmp_path / "p.jsonl", [book.page(n, image) for book in books for n, image in enumerate(book.images)])
    greys = [round(load_image(address_of(page)).mean(), -1) for page in read_pages(tmp_path / "p.jsonl")]
    assert sorted(greys) == [10, 20, 30, 40, 50, 60]


def test_archives_nested_without_end_are_refused(tmp_path):
    data = grey(10)
    for _ in range(7):
        data = zipped({"a": data})
    assert "the limit" in read(lay_out(tmp_path, {"a": data}))[1]


def test_a_tiffs_pages_take_its_place_and_its_thumbnail_is_no_page(tmp_path):
    lay_out(tmp_path / "b", {"1.png": grey(10), "3.tif": grey(40, kind="TIFF")})
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "b/2.tif", new=True) as file:
        for value, size, subfile_type in ((20, (20, 30), 2), (250, (2, 3), 1), (30, (40, 50), 2)):
            Image.new("L", size, value).save(file, "TIFF", tiffinfo={254: subfile_type})
            file.newFrame()
    assert read(tmp_path) == ({"b": [10, 20, 30, 40]}, "")
    assert [image.member for image in gather([tmp_path], print).books[0].images] == [None, 0, 2, None]


def test_an_encrypted_an_empty_and_a_cut_off_archive_are_named_once(tmp_path):
    locked = bytearray(zipped({"1.png": grey(10), "2.png": grey(20)}))
    for start in (n for n in range(len(locked)) if locked.startswith(b"PK\1\2", n)):
        locked[start + 8] |= 1
    cut = tarred({"1.png": grey(10), "2.png": grey(20)})[:1100]
    books, named = read(lay_out(tmp_path, {"locked.cbz": locked, "bare.cbz": zipped({}), "cut.cbt": cut, "0.cbr": b""}))
    assert books == {"cut": [10]} and len(named.splitlines()) == 4
    assert all(cause in named for cause in ("password", "empty archive", "to its end", "0.cbr is empty"))


def test_a_rar_without_its_extra_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "libarchive", None)
    assert 'pip install ".[archives]"' in read(lay_out(tmp_path, {"b.cbr": rarred({"1.png": grey(10)})}))[1]


@pytest.mark.parametrize("name", ["b.cb7", "b.pdf"])
def test_a_solid_archive_or_a_pdf_is_opened_once_for_all_its_pages(tmp_path, monkeypatch, name):
    opened = []
    for kind in (archives.Unpacked, pdf.Pdf):
        monkeypatch.setattr(kind, "__init__", lambda *given, real=kind.__init__: opened.append(real(*given)))
    greys = range(0, 200, 10)
    data = grey(*greys, kind="PDF") if name == "b.pdf" else seven_zipped({f"{n}.png": grey(n) for n in greys[::-1]})
    assert read(lay_out(tmp_path, {name: data})) == ({"b": list(greys)}, "") and len(opened) == 1


def all_bytes(addresses):
    return [address.read_bytes() for address in addresses]


@pytest.mark.parametrize("pack", [zipped, seven_zipped])
def test_loader_workers_do_not_share_a_file_position(tmp_path, pack):
    entries = {f"{n}.png": grey(n) + Random(n).randbytes(20_000) for n in range(40)}
    images = Listing(lay_out(tmp_path, {"b": pack(entries)})).images * 5
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(all_bytes, [images] * 4) == [[entries[image.member] for image in images]] * 4


def epub(documents, direction="rtl"):
    items = "".join(f'<item id="d{n}" href="text/{name}" media-type="x"/>' for n, name in enumerate(documents))
    spine = "".join(f'<itemref idref="d{n}"/>' for n in range(len(documents)))
    return {
        "mimetype": b"application/epub+zip",
        "META-INF/container.xml": b'<container><rootfiles><rootfile full-path="item/a.opf"/></rootfiles></container>',
        "item/a.opf": f'<package xmlns="http://www.idpf.org/2007/opf"><manifest>{items}</manifest>'
        f'<spine page-progression-direction="{direction}">{spine}</spine></package>'.encode(),
        **{
            f"item/text/{name}": f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{body}</body></html>'.encode()
            for name, body in documents.items()
        },
    }


@pytest.mark.parametrize("packed", [True, False])
def test_an_epub_follows_its_spine(tmp_path, capsys, packed):
    svg = '<svg xmlns:l="http://www.w3.org/1999/xlink"><image l:href="../z.png"/></svg>'
    documents = {
        "z": svg,
        "y": '&nbsp;<img src="../art/%E8%A1%A8%20a.png"/>',
        "x": '<img src="../gone.png"/>',
        "colophon": "<p>Printed in 2001</p>",
        "w": '<img src="../art/a.png"/>',
    }
    pictures = {"z.png": 10, "art/表 a.png": 20, "art/a.png": 40, "thumb.png": 0}
    files = epub(documents) | {f"item/{name}": grey(value) for name, value in pictures.items()}
    lay_out(tmp_path, {"b.epub": zipped(files)}) if packed else lay_out(tmp_path / "b.epub", files)
    books, named = read(tmp_path)
    assert books == {"b": [10, 20, None, 40]} and "gone.png" in named
    notes = capsys.readouterr().err
    assert "thumb.png" in notes and "colophon" in notes
    assert gather([tmp_path], print).books[0].direction == "rtl"


def test_an_epub_of_text_is_refused(tmp_path):
    assert "shows no pictures" in read(lay_out(tmp_path, {"b.epub": zipped(epub({"1": "<p>Once</p>"}))}))[1]


@pytest.mark.parametrize("packed", [False, True])
def test_an_acbf_file_gives_the_pages_inside_it_in_its_own_order(tmp_path, packed):
    images = b"".join(b'<image href="#%s"/>' % name for name in (b"z", b"z", b"lost", b"a"))
    data = b"".join(
        b'<binary id="%s">%s</binary>' % (name, base64.b64encode(grey(value)))
        for name, value in ((b"a", 20), (b"z", 10))
    )
    files = {"b.acbf": b"<ACBF>%s<data>%s</data></ACBF>" % (images, data)}
    lay_out(tmp_path, {"all.zip": zipped(files)} if packed else files)
    (named,) = tmp_path.iterdir()
    for path in (tmp_path, named):
        books, problems = read(path)
        assert books == {"b": [10, None, 20]} and "lost" in problems


def test_an_acbf_file_gives_its_direction_to_the_images_beside_it(tmp_path):
    stated = b'<ACBF><reading-direction>RTL</reading-direction><image href="1.png"/></ACBF>'
    lay_out(tmp_path, {"a.cbz": zipped({"a.acbf": stated, "1.png": grey(10)}), "b/1.png": grey(20)})
    assert [book.direction for book in gather([tmp_path], print).books] == ["rtl", None]


JAPANESE = {f"第一巻/表ページ{number}.png": grey(value) for number, value in (("１０", 30), ("１", 10), ("２", 20))}


@pytest.mark.parametrize("encoding", ["cp932", "utf-8"])
def test_unflagged_names_ask_for_their_encoding(tmp_path, encoding):
    lay_out(tmp_path, {"b.cbz": zipped(JAPANESE, encoding)})
    assert "Add --name-encoding" in read(tmp_path)[1]
    assert read(tmp_path, encoding) == ({"第一巻": [10, 20, 30]}, "")
    (book,) = gather([tmp_path], print, encoding).books
    assert book.page(0, book.images[0]).member_encoding == encoding
    beside = relative(book.images[0], unicodedata.normalize("NFD", "表ページ２.png"))
    assert exists(beside) and is_image(beside)


@pytest.mark.parametrize("encoding", ["ascii", "nonsense", "utf-16", "hex"])
def test_a_wrong_encoding_is_a_message(tmp_path, encoding):
    assert "--name-encoding" in read(lay_out(tmp_path, {"b.cbz": zipped(JAPANESE, "cp932")}), encoding)[1]


def test_a_member_that_version_1_garbled_is_still_read(tmp_path):
    lay_out(tmp_path, {"b.cbz": zipped(JAPANESE, "cp932")})
    garbled = "第一巻/表ページ２.png".encode("cp932").decode("cp437")
    assert load_image(Address(str(tmp_path / "b.cbz"), garbled)).mean() == 20


def test_names_are_composed_and_those_that_no_file_can_hold_are_named(tmp_path):
    files = {"1.png": grey(10), "2\n.png": grey(20), os.fsdecode(b"3\xff.png"): grey(30), "4.png": grey(40)}
    books, named = read(lay_out(tmp_path / unicodedata.normalize("NFD", "ドラゴン"), files))
    assert books == {"ドラゴン": [10, None, None, 40]} and named.encode().count(b"Rename it") == 2


def test_a_listing_tells_of_what_it_cannot_read_or_else_raises(tmp_path):
    lay_out(tmp_path, {"page": grey(10), "empty.png": b"", "a.json": b"{}", "torn.cbz": b"PK\3\4"})
    heard = []
    listing = Listing(tmp_path, unreadable=heard.append)
    assert [image.file_name for image in listing.images] == ["empty.png", "page"] and len(listing.files) == 3
    assert len(heard) == 1 and "torn.cbz" in str(heard[0])
    with pytest.raises(UserError, match=r"torn\.cbz"):
        _ = Listing(tmp_path).files


WHOLE = [
    *(pack({"1.png": grey(10), "2.png": grey(20)}) for pack in PACKERS),
    *(grey(10, 20, kind=kind) for kind in ("TIFF", "PDF")),
    *(grey(10, kind=kind) for kind in ("JPEG2000", "WEBP", "BMP")),
    zipped(epub({"1": '<img src="1.png"/>'}) | {"item/text/1.png": grey(10)}),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("whole", WHOLE, ids=range(len(WHOLE)))
@given(seed=st.integers(0, 1 << 30))
def test_a_damaged_file_gives_pages_or_a_message(tmp_path_factory, whole, seed):
    rng, data = Random(seed), bytearray(whole)
    for _ in range(3):
        data[rng.randrange(len(data))] = rng.randrange(256)
    books, named = read(lay_out(tmp_path_factory.mktemp("damaged"), {"b.cbz": data[: rng.choice([None, -9, 300])]}))
    assert named or any(books.values())
