import tracemalloc
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from komatrain.datasets.corpus.fingerprints import fingerprint_of
from komatrain.datasets.generated.order_pages import layout_pages
from komatrain.errors import UserError
from komatrain.inference.ordering import panel_attempts, with_order
from komatrain.models.loading import load_ranker
from komatrain.pages import DIRECTIONS, Region, moved, read_pages, write_pages
from tests.support import page, put

both_directions = pytest.mark.parametrize("direction", DIRECTIONS)


@pytest.fixture(scope="module")
def ranker():
    return load_ranker("order")


def comic(panels, texts, direction="ltr", size=(800, 1200), **fields):
    """The boxes are given in reading order, from left to right. A right-to-left page is the mirror image."""
    regions = [
        Region(label, tuple(box), order)
        for label, boxes in (("panel", panels), ("text", texts))
        for order, box in enumerate(boxes)
    ]
    if direction == "rtl":
        regions = [moved(region, lambda x, y: (size[0] - x, y)) for region in regions]
    return page(size=size, regions=tuple(regions), annotated=("panel", "text"), direction=direction, **fields)


def ordered(own, ranker):
    """The page ordered anew, from shuffled regions, once that is checked against the order that it had."""
    shuffled = Random(0).sample(own.regions, len(own.regions))
    result = with_order(replace(own, regions=tuple(replace(region, order=None) for region in shuffled)), ranker)
    assert [region.order for region in result.regions] == [region.order for region in shuffled]
    return result


def grid(columns, rows, top=80, gutter=12):
    """Down each column."""
    width, height = 720 / columns, (1160 - top) / rows
    corners = ((40 + width * column, top + height * row) for column in range(columns) for row in range(rows))
    return [(x, y, x + width - gutter, y + height - 12) for x, y in corners]


def speech(panel):
    return panel[0] + 25, panel[1] + 25, panel[0] + 70, panel[1] + 110


@both_directions
def test_balloons_in_a_strips_gaps_are_read_downwards_and_have_no_panel(ranker, direction):
    texts = [(112, 141, 283, 253), (403, 288, 520, 390), (355, 421, 496, 498), (82, 554, 215, 660)]
    texts += [(420, 1180, 520, 1280), (40, 1290, 140, 1390), (60, 1450, 200, 1520), (20, 2300, 200, 2380)]
    panels = [(15, 580, 635, 1140), (15, 1420, 300, 1900)]
    result = ordered(comic(panels, texts, direction, (650, 2600)), ranker)
    assert [region.panel for region in result.in_reading_order("text")] == [None, None, None, 0, None, None, 1, None]
    ordered(comic([], texts, direction, (650, 2600)), ranker)


@both_directions
@pytest.mark.parametrize("seed", range(8))
def test_a_chat_is_read_downwards(ranker, direction, seed):
    rng, texts, y = Random(seed), [], 400
    for _ in range(rng.randint(4, 12)):
        width, height = rng.uniform(90, 170), rng.choice([18, 40])
        x = rng.choice([270, 520 - width])
        texts.append((x, y, x + width, y + height))
        y += height + rng.uniform(8, 25)
    ordered(comic([(40, 340, 760, 1160)], texts, direction), ranker)


@both_directions
def test_a_stack_is_read_to_its_foot_and_columns_of_lettering_from_the_starting_side(ranker, direction):
    ordered(comic([(40, 40, 760, 500)], [(520, 60, 600, 100), (470, 105, 640, 190)], direction), ranker)
    ordered(comic([(40, 40, 760, 500)], [(60, 250, 120, 420), (600, 60, 660, 230)], direction), ranker)


@both_directions
@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("missed", range(8))
def test_the_text_of_a_missed_panel_keeps_its_place(ranker, direction, layout, missed):
    panels = grid(2, 4) if layout == "columns" else sorted(grid(2, 4), key=lambda box: box[1])
    ordered(comic(panels[:missed] + panels[missed + 1 :], map(speech, panels), direction, layout=layout), ranker)


@both_directions
@pytest.mark.parametrize(("columns", "rows", "gutter"), [(2, 4, 4), (2, 4, 50), (2, 3, 12), (3, 4, 12), (2, 2, 12)])
def test_a_grid_reads_down_under_its_titles_or_across_as_the_layout_says(ranker, direction, columns, rows, gutter):
    rng = np.random.default_rng(gutter)
    cells = grid(columns, rows, gutter=gutter)
    texts = []
    for number, cell in enumerate(cells):
        title = [(cell[0] + 70, 40, cell[0] + 170, 62)] if number % rows == 0 else []
        texts += [*title, speech(cell)]
    found = (cells + rng.normal(0, 3, (len(cells), 4))).tolist()
    ordered(comic(found, texts, direction, layout="columns"), ranker)
    across = sorted(cells, key=lambda box: box[1])
    ordered(comic(across, map(speech, across), direction, layout="rows"), ranker)


@both_directions
def test_columns_with_a_heading_panel_a_title_panel_or_a_picture_beside_them(ranker, direction):
    ordered(comic([(40, 40, 748, 280), *grid(2, 3, top=300)], [], direction, layout="columns"), ranker)
    cells = grid(2, 4)
    titled = [(100, 30, 320, 70), *cells[:4], (460, 30, 680, 70), *cells[4:]]
    ordered(comic(titled, [], direction, layout="columns"), ranker)
    ordered(comic([*cells[:4], (400, 80, 750, 1150)], [], direction, layout="columns"), ranker)


def test_uneven_pages_in_a_book_of_columns_are_read_as_ever(ranker):
    pages = list(layout_pages(60, 3, ["tiers", "sidebar"]))
    usual, told = (panel_attempts([replace(one, layout=how) for one in pages], ranker) for how in (None, "columns"))
    assert np.mean([(a.places == b.places).all() for a, b in zip(usual, told, strict=True)]) > 0.95


@both_directions
def test_without_panels_text_follows_tiers_facing_pages_and_the_books_columns(ranker, direction):
    tiers = [(60, 60, 130, 200), (70, 215, 140, 330), (300, 120, 370, 260), (640, 50, 710, 190), (70, 420, 140, 560)]
    ordered(comic([], tiers, direction), ranker)
    facing = [(x0 + left, y0, x1 + left, y1) for left in (0, 800) for x0, y0, x1, y1 in tiers]
    ordered(comic([], facing, direction, (1600, 1200)), ranker)
    ordered(comic([], map(speech, grid(2, 4)), direction, layout="columns"), ranker)


def strip(scenes):
    panels = [(20, 900 * n + 300, 780, 900 * n + 850) for n in range(scenes)]
    places = ((450, 40), (100, 170), (60, 330), (500, 600))
    texts = [(x, 900 * n + y, x + 150, 900 * n + y + 80) for n in range(scenes) for x, y in places]
    return comic(panels, texts, size=(800, 900 * scenes))


def test_a_long_strip_is_ordered_in_parts_and_in_little_memory(ranker):
    own = strip(600)
    tracemalloc.start()
    result = ordered(own, ranker)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # one table of all pairs of its texts would take 23 MB
    held = [region.panel for region in result.in_reading_order("text")]
    assert held == [panel for n in range(600) for panel in (None, None, n, n)]


def test_text_keeps_a_panel_that_no_cut_can_miss(ranker):
    texts = [(100, 100 * n + 10, 300, 100 * n + 60) for n in range(1100)]
    result = ordered(comic([(0, 0, 800, 110_000)], texts, size=(800, 110_000)), ranker)
    assert {region.panel for region in result.labelled("text")} == {0}


@both_directions
def test_a_long_sideways_strip_is_cut_from_its_starting_side(ranker, direction):
    panels = [(300 * n + 10, 10 + n % 7, 300 * n + 290, 390) for n in range(260)]
    texts = [(x0 + x, 40, x0 + x + 40, 150) for x0, *_ in panels for x in (20, 100, 200)]
    ordered(comic(panels, texts, direction, (78_000, 400)), ranker)


def test_a_layout_is_stored_checked_and_fingerprinted(tmp_path):
    plain = comic(grid(2, 2), [])
    write_pages(tmp_path / "p.jsonl", [replace(plain, layout="columns")])
    (read,) = read_pages(tmp_path / "p.jsonl")
    assert read.layout == "columns"
    assert fingerprint_of([read], ["train"]) != fingerprint_of([replace(read, layout=None)], ["train"])
    put(tmp_path / "bad.jsonl", '{"book": "b", "page": 0, "width": 9, "height": 9, "layout": "down"}')
    with pytest.raises(UserError, match="Use rows or columns"):
        read_pages(tmp_path / "bad.jsonl")
