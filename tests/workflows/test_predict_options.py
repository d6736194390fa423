"""Batches, devices, styles and bundles in `predict`."""

import numpy as np
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from komatrain.cli.app import app
from komatrain.errors import UserError
from komatrain.evaluation.operating_point import OperatingPoint
from komatrain.labels import PANEL
from komatrain.pages import read_pages
from komatrain.workflows.predict import predict, predict_to_file
from tests.black_boxes import BlackBoxes, boxes_picture, scattered_picture, standing_in


def test_pages_go_through_in_batches_that_change_nothing_and_a_bad_page_costs_only_itself(monkeypatch, tmp_path):
    for number in range(8):
        scattered_picture(tmp_path / f"{number}.png")
    boxes_picture(tmp_path / "1.png", (20, 20, 150, 200), (300, 20, 420, 200), size=(448, 320))
    network, batches, real = standing_in(monkeypatch, PANEL), [], BlackBoxes.__call__
    monkeypatch.setattr(BlackBoxes, "__call__", lambda own, tiles: batches.append(len(tiles)) or real(own, tiles))

    def run(batch):
        network.batch, problems = batch, []
        batches.clear()
        return list(predict(tmp_path, "text", unreadable=problems.append)), list(map(str, problems))

    alone = run(1)
    assert len(alone[0]) == 9 and batches == [1] * 10
    assert run(4) == alone and batches == [4, 2, 4]
    (tmp_path / "6.png").write_bytes((tmp_path / "6.png").read_bytes()[:150])
    pages, problems = run(4)
    assert (pages, problems) == run(1) and len(pages) == 8 and len(problems) == 1


def test_a_style_chooses_its_own_operating_point_and_pad_still_has_the_last_word(monkeypatch, tmp_path):
    network = standing_in(monkeypatch, PANEL)
    shared, own = OperatingPoint(0.5, "uniform", 0), OperatingPoint(0.5, "uniform", 0.1)
    network.info = replace(network.info, points={"panel": shared}, style_points={"colour": {"panel": own}})
    image = boxes_picture(tmp_path / "a" / "0.png", (50, 50, 150, 150))

    def left(**options):
        return next(predict(image, "text", **options)).regions[0].crop[0]

    assert [left(), left(style="colour"), left(style="colour", pad="uniform:0.2")] == [50, 40, 30]
    predict_to_file(image, "text", tmp_path / "p.jsonl", style="colour")
    assert read_pages(tmp_path / "p.jsonl")[0].regions[0].crop[0] == 40
    with pytest.raises(UserError, match=r"--style color\. They know colour"):
        left(style="color")


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:99", "cpu:0", ""])
def test_a_device_that_isnt_there_is_refused(device, tmp_path):
    with pytest.raises(UserError, match="--device"):
        next(predict(boxes_picture(tmp_path / "0.png"), "panel-lite", device=device))


def test_the_command_writes_a_bundle_and_predict_takes_it(corpus, tmp_path):
    bundle, models = tmp_path / "comic.onnx", ["panel-lite", "order"]
    command = ["export", *models, "--to", "bundle", "--out", str(bundle), "--data", str(corpus.folder)]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0 and result.stdout.startswith(f"{bundle}: ready")
    images = [page.image for page in corpus.split("val")[:2]]
    for ours, theirs in zip(*(predict(images, one, direction="rtl") for one in (bundle, models)), strict=True):
        crops = [[region.crop for region in page.in_reading_order("panel")] for page in (ours, theirs)]
        assert crops[0] and np.allclose(*crops, atol=4) and (ours.annotated, ours.machine_made) == (("panel",), True)
    for options in ({"conf": 0.2}, {"pad": "uniform:0"}, {"style": "a"}, {"strip": True}, {"device": "cuda"}):
        with pytest.raises(UserError, match=r"bundle|is an export"):
            next(predict(images, bundle, direction="rtl", **options))
    with pytest.raises(UserError, match="which way"):
        next(predict(images, bundle))
    with pytest.raises(UserError, match="not beside other models"):
        next(predict(images, [bundle, "text-lite"]))
