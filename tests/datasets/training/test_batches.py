from collections import Counter
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from komatrain.configs.loading import load_config
from komatrain.datasets.training.batches import BatchMaker, Draw
from komatrain.datasets.training.phone_photos import STRESSES
from komatrain.datasets.training.placement import ScaledPage, placed
from komatrain.datasets.training.sampler import DrawOrder
from komatrain.geometry import area, as_boxes, boxes_of
from tests.support import RULES, drawn, page

BOX = (200, 300, 330, 520)


def marked():
    pixels = np.full((900, 640, 3), 255, dtype=np.uint8)
    pixels[BOX[1] : BOX[3], BOX[0] : BOX[2]] = 0
    return pixels


def dark_box(pixels, under=20):
    rows, columns = np.nonzero(pixels.max(axis=2) < under)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.fixture
def marked_page(tmp_path):
    Image.fromarray(marked()).save(path := tmp_path / "p.png")
    return lambda label="text", **fields: page(BOX, label=label, image=str(path), size=(640, 900), **fields)


@pytest.mark.parametrize("recipe", ["text", "panel"])
def test_boxes_stay_on_their_pixels(marked_page, recipe):
    plain = ["augment.tone=0", "augment.invert=0", "augment.blur=0", "augment.collage=0", "augment.focus=1"]
    plain += ["train.box_margin=0"]
    batch = BatchMaker([marked_page(recipe)], load_config(recipe, plain), RULES)(Draw(0, 0, 0, (0,) * 16, True))
    assert len(batch.boxes) == 16
    for sample, *box, _ in batch.boxes:
        assert abs(dark_box(batch.pixels[int(sample)]) - box).max() <= 2


def test_the_box_margin_grows_real_and_generated_boxes_alike(marked_page):
    tight, loose = (BatchMaker([marked_page()], load_config("text", [f"train.box_margin={m}"]), RULES) for m in (0, 3))
    for index in (0, 1):
        before, after = (maker(Draw(0, 0, 0, (index,) * 8, True)).boxes[:, 1:5] for maker in (tight, loose))
        assert len(before) and np.allclose(after, (before + (-3, -3, 3, 3)).clip(0, 256), atol=1e-3)


@pytest.mark.parametrize("gap", [(0, 0), (0.1, 0.1), (0.25, 0.1)])
def test_generated_text_is_boxed_as_loosely_as_the_corpus_boxes_its_own(tmp_path, gap):
    pages = []
    for number in range(4):
        own, pixels = drawn(number, "manga", 896)
        Image.fromarray(pixels).save(path := tmp_path / f"{number}.png")
        ink = boxes_of(own.labelled("text"))
        labels = ink + np.outer(np.sqrt(area(ink)), (-gap[0], -gap[1], *gap))
        pages.append(page(*labels.tolist(), label="text", image=str(path), size=own.size, number=number))
    config = load_config("text", ["labels=[text]"])
    ink, mixed = (
        BatchMaker(pages, config, RULES, share).scaled_page(len(pages) + 1).boxes[:, :4] for share in (0, 0.15)
    )
    taught = np.median((mixed - ink)[:, 2:] / np.sqrt(area(ink))[:, None], axis=0)
    assert taught == pytest.approx(gap, abs=0.04)


def test_lettering_too_large_or_small_for_one_look_is_not_taught_at_that_zoom():
    both = ScaledPage(
        marked(), np.array([(10, 10, 40, 40, 0), (50, 50, 90, 90, 1.0)]), (), np.array([(0, 1.5), (0.5, 3)])
    )
    kept = [
        placed(both, np.eye(2) * zoom, np.zeros(2), (0, 0, 400, 400), 0).boxes[:, 4].tolist() for zoom in (0.3, 2, 4)
    ]
    assert kept == [[0], [1], []]


@pytest.mark.parametrize("zoom", [0.2, 0.4])
def test_a_page_shown_far_smaller_keeps_its_boxes_on_their_pixels(zoom):
    sample = placed(
        ScaledPage(marked(), np.array([(*BOX, 0.0)])), np.eye(2) * zoom, np.full(2, 5), (0, 0, 256, 256), 255
    )
    assert abs(dark_box(sample.pixels, under=128) - sample.boxes[0, :4]).max() <= 1


def test_a_mosaic_marks_only_the_pages_that_do_not_know_a_label(marked_page):
    pages = [marked_page(annotated=("text", "sfx"), number=0), marked_page(number=1)]
    batch = BatchMaker(pages, load_config("text-v0", ["model.size=256", "augment.scale=0"]), RULES)(
        Draw(0, 0, 0, (0,) * 12, True)
    )
    assert set(batch.unknown[:, 5]) == {1}
    unknown_area = np.bincount(batch.unknown[:, 0].astype(int), area(batch.unknown[:, 1:5]))
    assert 0 < unknown_area.sum() < 12 * 256**2 and unknown_area.max() <= 256**2


def test_generated_pages_and_collages_teach_nothing_of_a_users_own_label(corpus):
    pages = [replace(one, annotated=(*one.annotated, "face")) for one in corpus.pages]
    config = load_config("panel", ["labels=[panel, face]", "augment.collage=0", "model.size=128"])
    batch = BatchMaker(pages, config, RULES)(Draw(0, 0, 0, (0, len(pages)), True))
    height, width = batch.pixels.shape[1:3]
    assert set(batch.unknown[:, 0]) == {1} and [1, 0, 0, width, height, 1] in batch.unknown.tolist()
    config.augment.collage = 1
    assert set(BatchMaker(pages, config, RULES)(Draw(0, 0, 0, (0,), True)).unknown[:, 5]) == {1}


def test_samples_depend_on_seed_epoch_and_position_alone(corpus):
    def pixels(epoch, first, pages):
        return BatchMaker(corpus.pages, load_config("panel"), RULES)(Draw(epoch, 0, first, pages, True)).pixels

    whole = pixels(0, 0, (1, 1, 2, 25))
    assert np.array_equal(whole[2:], pixels(0, 2, (2, 25)))
    assert not np.array_equal(whole[0], whole[1])
    assert not np.array_equal(whole, pixels(1, 0, (1, 1, 2, 25)))


def test_styles_get_equal_parts_and_every_page_its_turn():
    pages = [page(number=n, style="new" if n < 2 else "old") for n in range(40)]
    order = DrawOrder(pages, load_config("text", ["train.repeats=1"]).train, 0, seed=0)
    assert sum(n < 2 for n in order.epoch(0)) == 20
    assert set(Counter(np.concatenate([order.epoch(0), order.epoch(1)]).tolist())) == set(range(40))


@pytest.mark.parametrize("name", STRESSES)
def test_a_phone_effect_changes_the_picture_and_moves_the_boxes_with_it(name):
    pixels, moved = STRESSES[name](marked(), as_boxes([BOX]), Random(4))
    assert pixels.shape == marked().shape and not np.array_equal(pixels, marked())
    x0, y0, x1, y1 = moved[0].round().astype(int)
    inside, around = pixels[y0 + 12 : y1 - 12, x0 + 12 : x1 - 12], pixels[y0 - 9 : y0 - 5, x0:x1]
    assert inside.mean() + 40 < around.mean()
