from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from komatrain.labels import PANEL, TEXT
from komatrain.workflows.suggest import suggest
from tests.black_boxes import BlackBoxes, scattered_picture, standing_in


@pytest.fixture
def scoring_by_ink(monkeypatch, tmp_path):
    """The stand-in's confidence on a page is in how dark its boxes are. Gives a function that draws such a page."""
    monkeypatch.chdir(tmp_path)
    find = BlackBoxes.__call__

    def scored(network, tiles):
        output = find(network, tiles)
        output[:, 4] = (output[:, 4] > 0) * (tiles.min(axis=(1, 2, 3)) / 40)[:, None]
        return output

    def draw(path, confidence):
        pixels = np.array(Image.open(scattered_picture(Path(path))))
        Image.fromarray(pixels.clip(round(40 * confidence))).save(path)

    monkeypatch.setattr(BlackBoxes, "__call__", scored)
    return draw


@pytest.mark.parametrize("seed", range(3))
def test_a_text_models_least_sure_pages_are_picked(scoring_by_ink, monkeypatch, seed):
    standing_in(monkeypatch, TEXT)
    confidences = np.random.default_rng(seed).permutation([0.4, 0.5, 0.65, 0.025, 0.1, 0.9, 0.95, 0.975, 1])
    for number, confidence in enumerate(confidences):
        scoring_by_ink(f"book/{number}.png", confidence)
    assert sorted(confidences[page.page] for page in suggest("book", "text", "task", count=3)) == [0.4, 0.5, 0.65]


def test_a_panel_models_pages_come_from_each_book_in_turn_whatever_it_doubts(scoring_by_ink, monkeypatch):
    standing_in(monkeypatch, PANEL)
    picks = []
    for doubted in ("a", "c"):
        for book, length in (("a", 16), ("b", 4), ("c", 8)):
            for number in range(length):
                scoring_by_ink(f"scans/{book}/{number}.png", 0.5 if book == doubted else 1)
        task = suggest("scans", "text", f"task-{doubted}", count=9)
        picks.append([page.name for page in task])
    assert picks[0] == picks[1] and Counter(page.book for page in task) == {"a": 3, "b": 3, "c": 3}
    assert max(page.page for page in task if page.book == "a") > 7
