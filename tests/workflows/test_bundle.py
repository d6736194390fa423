"""A bundle from end to end. Tracing one takes a while, so the tests share two."""

import json
import re
import shutil
from dataclasses import asdict

import numpy as np
import onnx
import onnxruntime
import pytest
from msgspec.structs import replace
from PIL import ExifTags, Image

from benchmarks.browser import CONSUMERS, lay_out_site, opened_site, shown_for, status_of
from benchmarks.bundle import MODELS, agreement, crops_in, predicted
from consumers.comic_bundle import ComicBundle
from komatrain.datasets.corpus.corpus import Source
from komatrain.datasets.corpus.licences import Licence
from komatrain.errors import UserError
from komatrain.evaluation.operating_point import OperatingPoint
from komatrain.export.bundle import contents
from komatrain.geometry import as_boxes
from komatrain.inference.bundle import Bundle
from komatrain.models.family import Weights
from komatrain.models.locating import require_model_file
from komatrain.models.runtimes.onnx import metadata_in
from komatrain.models.weights import read_weights, write_weights
from komatrain.runs.lineage import Lineage, Stage
from komatrain.workflows.bundle import export_bundle
from komatrain.workflows.evaluate import evaluate
from komatrain.workflows.predict import predict
from tests.support import ROOT, drawn, page, put, python

NOIR = OperatingPoint(0.3, "uniform", 0.05)


@pytest.fixture(scope="module")
def lite(corpus, tmp_path_factory):
    path = tmp_path_factory.mktemp("lite") / "comic.onnx"
    assert export_bundle(MODELS["lite"], data=corpus.folder, out=path).passed
    return path


@pytest.fixture(scope="module")
def unreleased(tmp_path_factory):
    """A panel model with a style, and with a book in its lineage that nobody may hear of."""
    weights = read_weights(require_model_file("panel-lite"))
    source = Source("secret.xml", "cvat", ("Secret Sequel",), Licence("CC-BY-4.0", True), "Inkpot Press")
    lineage = Lineage((Stage("secret-run", (source,)),))
    info = replace(weights.info, lineage=lineage, style_points={"secret-noir": {"panel": NOIR}})
    write_weights(path := tmp_path_factory.mktemp("weights") / "secret.safetensors", Weights(weights.model, info))
    return path


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """A page, a large JPEG, a spread, a strip, a turned photo, and one whose paper is transparent."""
    folder, exif = tmp_path_factory.mktemp("images"), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    one, two = (Image.fromarray(drawn(seed, kind="tiers")[1]).convert("RGB").resize((707, 1000)) for seed in (1, 2))
    one.save(folder / "page.png")
    two.resize((2121, 3001), Image.Resampling.LANCZOS).save(folder / "large.jpg", quality=90)
    Image.fromarray(np.hstack([one, two])).save(folder / "spread.png")
    Image.fromarray(drawn(3, "webtoon", length=4)[1]).save(folder / "strip.png")
    one.transpose(Image.Transpose.ROTATE_90).save(folder / "turned.jpg", exif=exif)
    ink = Image.new("RGBA", two.size)
    ink.putalpha(two.convert("L").point(lambda level: 255 - level))
    ink.save(folder / "ink.png")
    paths = sorted(folder.iterdir())
    return [page(image=str(path), direction="rtl" if n % 2 == 0 else "ltr") for n, path in enumerate(paths)]


def assert_as_predict(found, images):
    expected = predicted(images, MODELS["lite"])
    shares = [agreement([ours], [theirs]) for ours, theirs in zip(found, expected, strict=True)]
    assert all(share >= 0.8 and total >= 4 for share, total in shares), shares
    assert agreement(found, expected)[0] >= 0.95


def test_agreement_counts_a_moved_an_extra_and_a_misplaced_crop():
    crops = as_boxes((0, top, 50, top + 50) for top in range(0, 400, 100))
    given = crops + 4, crops + [[0], [5], [0], [0]], crops[[0, 1, 2, 3, 3]], crops[[1, 0, 2, 3]], crops[:0]
    assert [agreement([{"text": own}], [{"text": crops}])[0] for own in given] == [1, 0.75, 0.8, 0.75, 0]


def test_the_graph_keeps_its_contract_for_any_size(lite):
    onnx.checker.check_model(lite)
    session, rng = onnxruntime.InferenceSession(lite), np.random.default_rng(0)
    assert [(one.name, one.type, one.shape) for one in session.get_inputs()] == [
        ("page", "tensor(uint8)", ["height", "width", 3]),
        ("rtl", "tensor(float)", [1]),
    ]
    assert [one.name for one in session.get_outputs()] == ["boxes", "crops", "scores", "labels", "order"]
    assert lite.stat().st_size < 15e6

    def run(pixels):
        return session.run(None, {"page": np.asarray(pixels), "rtl": np.ones(1, dtype=np.float32)})

    assert [one.shape for one in run(np.full((900, 600, 3), 255, dtype=np.uint8))] == [(0, 4), (0, 4), (0,), (0,), (0,)]
    picture, rows = Image.fromarray(drawn(0)[1]).convert("RGB"), 0
    for size in [(1, 1), (1, 70), (70, 1), (3, 2), (1500, 400), *rng.integers(4, 700, (10, 2)).tolist()]:
        boxes, crops, scores, labels, order = run(picture.resize(size))
        assert (crops[:, :2] <= boxes[:, :2]).all() and (crops[:, 2:] >= boxes[:, 2:]).all(), size
        assert ((crops >= 0) & (crops <= tuple(size) * 2)).all() and ((scores > 0) & (scores <= 1)).all(), size
        assert order.tolist() == [place for count in np.bincount(labels) for place in range(count)], size
        rows += len(boxes)
    assert rows > 20


def test_the_python_consumer_gives_predicts_crops(lite, images):
    bundle = ComicBundle(lite)
    found = [bundle.regions(Image.open(one.image), one.direction == "rtl") for one in images]
    assert_as_predict([crops_in(list(map(asdict, regions))) for regions in found], images)


def test_the_python_consumer_is_a_command_that_needs_no_komatrain(lite, images):
    code = "import runpy, sys; sys.modules.update(komatrain=None, torch=None, cv2=None); sys.argv.pop(0)\n"
    code += "runpy.run_path(sys.argv[0], run_name='__main__')"
    printed = python(code, CONSUMERS / "comic_bundle.py", lite, images[0].image, "--rtl")
    assert_as_predict([crops_in(list(map(json.loads, printed.splitlines())))], images[:1])


def test_the_ten_lines_in_the_docs(lite, images, tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "bundle.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    shutil.copy(lite, tmp_path)
    shutil.copy(next(one.image for one in images if one.image.endswith("large.jpg")), tmp_path / "page.jpg")
    python(code, cwd=tmp_path)
    assert {"text-0.png", "text-1.png", "panel-0.png", "panel-1.png"} <= {path.name for path in tmp_path.iterdir()}


def test_the_test_page_needs_resizing_and_gives_the_regions_listed_for_it(lite):
    listed = json.loads(lite.with_name("comic.onnx.json").read_text(encoding="utf-8"))["test_page"]
    assert listed["height"] > 2 * max(info.size for info in Bundle(lite).info.detectors)
    regions = ComicBundle(lite).regions(Image.open(lite.with_name(listed["image"])), listed["rtl"])
    assert [(one.label, one.order) for one in regions] == [(one["label"], one["order"]) for one in listed["regions"]]
    assert np.allclose([one.crop for one in regions], [one["crop"] for one in listed["regions"]], atol=0.5)
    assert {one.label for one in regions} >= {"text", "panel"}


def test_predict_takes_it_and_parts_a_spread(lite, images):
    assert_as_predict(predicted(images, [lite]), images)
    (spread,) = (one.image for one in images if one.image.endswith("spread.png"))
    ours, theirs = (list(predict(spread, models, direction="rtl")) for models in (lite, MODELS["lite"]))
    assert [one.window for one in ours] == [one.window for one in theirs] == [(707, 0, 1414, 1000), (0, 0, 707, 1000)]
    holders = [[region.panel for one in own for region in one.in_reading_order("text")] for own in (ours, theirs)]
    assert holders[0] == holders[1] and len(set(holders[0])) > 1


def test_evaluate_scores_it_as_the_models_that_it_holds(lite, corpus):
    bundle, text = evaluate([lite, "text-lite"], corpus.folder)
    assert abs(bundle.text.verdicts["ready"] - text.text.verdicts["ready"]) <= 1
    assert min(bundle.text.ready, bundle.panel.ready) > 0.5 and bundle.order.pages > 0


def test_evaluate_takes_a_styles_operating_point(unreleased, corpus):
    styled, given = (
        evaluate(unreleased, corpus.folder, **options)[0].panel.median_area_ratio
        for options in ({"style": "secret-noir"}, {"conf": 0.3, "pad": "uniform:0.05"})
    )
    assert styled == given != evaluate(unreleased, corpus.folder)[0].panel.median_area_ratio


def test_a_yolo_run_and_lite_weights_go_in_together_with_credits_and_no_titles(text_run, unreleased, corpus, tmp_path):
    run = shutil.copytree(text_run.path, tmp_path / "secret-text")
    record = export_bundle([run, unreleased], out=tmp_path / "mixed.onnx", style="secret-noir")
    assert record.passed and record.ready > 0.5
    held = b"".join(path.read_bytes() for path in tmp_path.glob("mixed.onnx*")).lower()
    private = ["secret", str(tmp_path.parent), "site-packages", *(one.book for one in corpus.pages)]
    assert [word for word in private if word.lower().encode() in held] == []
    text, panel = metadata_in(tmp_path / "mixed.onnx")["license"].splitlines()
    assert "AGPL" in text and "product? No." in text and "CC-BY-4.0: Inkpot Press" in panel and "Apache" not in panel

    image = corpus.split("val")[0].image
    (expected,) = predict(image, [run, unreleased], style="secret-noir")
    regions = ComicBundle(tmp_path / "mixed.onnx").regions(Image.open(image))
    assert {region.order for region in regions} == {-1} and {region.label for region in regions} >= {"text", "panel"}
    distances = abs(as_boxes(one.crop for one in regions)[:, None] - as_boxes(one.crop for one in expected.regions))
    assert len(regions) == len(expected.regions) and distances.max(axis=2).min(axis=0).max() < 2


def test_a_bundle_that_loses_ready_crops_fails(lite, corpus, tmp_path, monkeypatch):
    broken = onnx.load(lite)
    (crops,) = (node for node in broken.graph.node if node.output[0] == "crops")
    crops.op_type = "Sqrt"
    monkeypatch.setattr(contents.Contents, "serialised", lambda _: broken.SerializeToString())
    record = export_bundle(MODELS["lite"], data=corpus.folder, out=tmp_path / "broken.onnx")
    assert not record.passed and record.ready == 0 and record.reference_ready > 0.5


def test_mistakes_are_named_and_nothing_is_written(lite, tmp_path):
    out, kept = tmp_path / "comic.onnx", put(tmp_path / "kept.onnx.json", "mine")
    for models, options, words in [
        (["order"], {}, "needs a detector"),
        (["panel-lite", "panel-lite"], {}, "same job"),
        (["panel-lite", lite], {}, "exported from"),
        (["panel-light"], {}, "isn't a model"),
        (["panel-lite"], {"style": "noir"}, "--style noir"),
        (["panel-lite"], {"out": tmp_path / "comic.pt"}, r"ends in \.onnx"),
        (["panel-lite"], {"out": tmp_path / "kept.onnx"}, "--overwrite"),
    ]:
        with pytest.raises(UserError, match=words):
            export_bundle(models, **({"out": out} | options))
    assert list(tmp_path.iterdir()) == [kept] and kept.read_text() == "mine"


@pytest.mark.system
def test_the_page_in_chromium_gives_predicts_crops_and_sends_nothing(lite, images, tmp_path):
    lay_out_site(tmp_path / "site", lite)
    with opened_site(tmp_path / "site") as tab:
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        shown = [shown_for(tab, one.image, one.direction == "rtl")[0] for one in images]
        assert_as_predict(list(map(crops_in, shown)), images)
        numbers = [str(region["order"] + 1) for region in shown[-1]]
        assert tab.locator("figcaption").all_inner_texts() == tab.locator("#page span").all_inner_texts() == numbers

        drop = """([name, bytes]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }"""
        with open(images[-1].image, "rb") as file:
            tab.evaluate(drop, ["<b>本</b>.jpg", list(file.read())])
        status_of(tab, f"<b>本</b>.jpg: {len(numbers)} crops")
        for name, words in (("notes.txt", "isn't an image"), ("other.onnx", "is no komatrain bundle")):
            tab.evaluate(drop, [name, list(b"\x08\x01" * 9)])
            tab.locator("#status.failed", has_text=words).wait_for(timeout=20_000)
        assert [url for url in requests if not url.startswith("blob:")] == []
