import os
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from komatrain.configs.schema import CacheConfig
from komatrain.datasets.io.images import Address, as_rgb, encode, load_image, load_page, load_page_at, read_header
from komatrain.datasets.training.cache import PageCache
from komatrain.errors import UserError
from tests.support import page, picture

pillow_heif.register_heif_opener()
GREY = np.kron(np.array([[20, 90], [160, 230], [60, 120]], dtype=np.uint8), np.ones((32, 32), dtype=np.uint8))
STORED_AS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # for each EXIF orientation, the transpose that it undoes


def assert_loads_as_grey(path):
    assert read_header(Address(str(path)))[:2] == (64, 96)
    assert abs(as_rgb(load_image(Address(str(path)))).astype(int) - GREY[..., None]).mean() < 3


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        ("jpg", "L"),
        ("jpg", "RGB"),
        ("jpg", "CMYK"),
        ("png", "P"),
        ("png", "LA"),
        ("png", "I;16"),
        ("webp", "RGBA"),
        ("avif", "RGB"),
        ("tif", "I;16"),
        ("tif", "CMYK"),
    ],
)
def test_every_kind_of_image_gives_the_same_pixels(tmp_path, suffix, mode):
    image = Image.fromarray(GREY.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(GREY).convert(mode)
    image.save(path := tmp_path / f"漫画 [1].{suffix}")
    assert_loads_as_grey(path)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(GREY).transpose(STORED_AS[orientation]).save(path := tmp_path / f"p.{suffix}", exif=exif)
    assert_loads_as_grey(path)


def test_transparency_is_white(tmp_path):
    Image.new("RGBA", (8, 8)).save(path := tmp_path / "p.png")
    assert load_image(Address(str(path))).min() == 255


def test_a_huge_image_is_refused_from_its_header_and_a_long_strip_is_not(tmp_path):
    Image.new("1", (1000, 60_000)).save(strip := tmp_path / "strip.png")
    Image.new("1", (14_000, 14_000)).save(huge := tmp_path / "huge.png")
    assert read_header(Address(str(strip))).height == 60_000
    with pytest.raises(UserError, match="limit"):
        read_header(Address(str(huge)))


def test_an_image_that_changed_shape_is_refused(tmp_path):
    with pytest.raises(UserError, match="Prepare it again"):
        load_page(page(image=str(picture(tmp_path / "p.png", (300, 200))), size=(200, 300)))


def test_the_cache_keeps_one_channel_and_notices_a_changed_image(tmp_path):
    cache, path = PageCache(CacheConfig(str(tmp_path / "cache"))), tmp_path / "p.png"
    Image.fromarray(GREY).convert("RGB").save(path)
    own = page(image=str(path), size=(64, 96))
    assert np.array_equal(cache.pixels(own, 96), GREY)
    assert np.array_equal(cache.fetch(cache.key(own, 96), lambda: 1 / 0), GREY)
    Image.fromarray(255 - GREY).save(path)
    os.utime(path, (1, 1))
    assert np.array_equal(PageCache(CacheConfig(str(tmp_path / "cache"))).pixels(own, 96), 255 - GREY)
    path.unlink()
    assert np.array_equal(cache.pixels(own, 96), GREY)  # a run looks at an image once


@pytest.mark.parametrize("written", ["$SCRATCH", "${SCRATCH}/mine"])
def test_an_unset_variable_names_no_cache_folder(tmp_path, monkeypatch, written):
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    assert PageCache(CacheConfig(written)).folder.is_relative_to(tmp_path)
    monkeypatch.delenv("SCRATCH")
    assert PageCache(CacheConfig(written)).folder == PageCache(CacheConfig()).folder


@pytest.mark.parametrize(("file_system", "mapped"), [("ext4", True), ("nfs4", False), ("lustre", False)])
def test_a_file_that_another_node_may_evict_is_not_mapped(tmp_path, monkeypatch, file_system, mapped):
    mounts = [SimpleNamespace(mountpoint="/", fstype="xfs"), SimpleNamespace(mountpoint=tmp_path, fstype=file_system)]
    monkeypatch.setattr("psutil.disk_partitions", lambda **_: mounts)
    cache = PageCache(CacheConfig(str(tmp_path)))
    cache.fetch("page", lambda: GREY)
    read = cache.fetch("page", lambda: 1 / 0)
    assert np.array_equal(read, GREY) and isinstance(read.base, np.memmap) is mapped


def test_past_its_cap_the_cache_stops_growing_and_later_makes_room(tmp_path):
    cache = PageCache(CacheConfig(str(tmp_path), gigabytes=20_000e-9))
    assert all(np.array_equal(cache.fetch(str(n), lambda: GREY), GREY) for n in range(9))
    assert len(list(cache.folder.iterdir())) == 3
    cache.make_room(["0"])
    assert len(list(cache.folder.iterdir())) == 1
    assert np.array_equal(cache.fetch("0", lambda: 1 / 0), GREY)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_page_at_several_scales_is_the_same_as_at_each_alone(tmp_path, suffix):
    own = page(image=str(picture(tmp_path / f"p{suffix}", (800, 1200))), window=(0, 0, 400, 1200))
    scales = [0.7, 0.2, 1.5, 0.4]
    for pixels, scale in zip(load_page_at(own, scales), scales, strict=True):
        assert np.array_equal(pixels, load_page(own, scale)) and len(pixels) == round(1200 * scale)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("colour", [90, (200, 90, 20)])
def test_a_written_picture_keeps_its_colours(tmp_path, suffix, colour):
    pixels = np.full((16, 24, *np.shape(colour)), colour, dtype=np.uint8)
    (path := tmp_path / f"p{suffix}").write_bytes(encode(pixels[:, 4:], suffix))
    assert abs(load_image(Address(str(path))).astype(int) - pixels[:, 4:]).max() <= 2 * (suffix == ".jpg")


def save_as(path, kind):
    if kind == "JXL":
        path.write_bytes(imagecodecs.jpegxl_encode(GREY.astype(np.uint16) * 257))
    else:
        Image.fromarray(GREY).convert("RGB").save(path, kind)


@pytest.mark.parametrize("name", ["page.own", "page.jpg", "page"])
@pytest.mark.parametrize("kind", ["HEIF", "JXL", "JPEG2000", "BMP", "GIF", "AVIF"])
def test_an_image_is_decoded_by_its_content(tmp_path, kind, name):
    save_as(tmp_path / name, kind)
    assert_loads_as_grey(tmp_path / name)


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_turned_phone_photo_is_turned_once(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    stored = Image.fromarray(GREY).convert("RGB").transpose(STORED_AS[orientation])
    stored.save(tmp_path / "p.heic", exif=exif.tobytes())
    stored.save(tmp_path / "p.jpg", exif=exif)
    (tmp_path / "p.jxl").write_bytes(imagecodecs.jpegxl_encode_jpeg((tmp_path / "p.jpg").read_bytes()))
    assert_loads_as_grey(tmp_path / "p.heic")
    assert_loads_as_grey(tmp_path / "p.jxl")


@pytest.mark.parametrize(("kind", "module", "extra"), [("HEIF", "pillow_heif", "heic"), ("JXL", "imagecodecs", "jxl")])
def test_a_missing_decoder_is_named_with_its_install_line(tmp_path, monkeypatch, kind, module, extra):
    save_as(tmp_path / "p", kind)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=rf'pip install "\.\[{extra}\]"'):
        read_header(Address(str(tmp_path / "p")))


@pytest.mark.parametrize(
    ("size", "allowed"), [((4, 400_000), False), ((400_000, 4), False), ((800, 100_000), True), ((800, 1), True)]
)
def test_a_sliver_is_refused_from_its_header_but_a_webtoon_and_its_last_slice_are_not(tmp_path, size, allowed):
    Image.new("1", size).save(path := tmp_path / "p.png")
    with nullcontext() if allowed else pytest.raises(UserError, match="500 times"):
        assert read_header(Address(str(path)))[:2] == size
