"""What `predict` writes: its guards, continuing after an interruption, own labels and overridden points."""

import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from komatrain.datasets.spreads import split_spread
from komatrain.errors import UserError
from komatrain.inference.journal import Journal
from komatrain.inference.pipeline import Pipeline
from komatrain.labels import LabelSpec
from komatrain.models.locating import require_model_file
from komatrain.outputs import OutputFolder
from komatrain.pages import Region, read_pages, write_pages
from komatrain.workflows.predict import predict, predict_to_file
from tests.black_boxes import boxes_picture, standing_in
from tests.support import KOMATRAIN, page, put, wait_for

FACE = LabelSpec(name="face", policy="uniform", cap=0, colour=(10, 200, 30))
SPREAD = (20, 20, 120, 300), (330, 20, 430, 300)
OPTIONS = {"crops": "crops", "draw": "drawn", "direction": "rtl"}


@pytest.fixture
def network(tmp_path, monkeypatch):
    """In a folder with two books. The first has a spread and an unreadable page."""
    monkeypatch.chdir(tmp_path)
    for number in (0, 3):
        boxes_picture(Path(f"scans/a/{number}.png"), (20, 20, 60, 80 + number), (140, 20, 200, 80))
    boxes_picture(Path("scans/a/1.png"), *SPREAD, size=(448, 320))
    put(Path("scans/a/2.png"), "")
    boxes_picture(Path("scans/b/0.png"), (20, 20, 100, 80))
    return standing_in(monkeypatch, FACE)


def everything():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def remove_outputs():
    for path in Path().iterdir():
        if path.name != "scans":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def interrupted(monkeypatch, owner, method, calls, **options):
    allowed, real = [None] * calls, getattr(owner, method)

    def stopping(*given):
        if not allowed:
            raise KeyboardInterrupt
        allowed.pop()
        return real(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, method, stopping)
        predict_to_file("scans", "text", "p.jsonl", **options)


def pages_run(monkeypatch):
    seen, real = [], Pipeline.together
    monkeypatch.setattr(Pipeline, "together", lambda *given: seen.extend(given[1]) or real(*given))
    return seen


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize(
    ("given", "options"),
    [
        ("scans/a/0.png", {"out": "scans/a/0.png"}),
        ("scans", {"out": "link.png"}),
        ("scans", {"out": "scans/a/2.png"}),
        ("scans", {"draw": "scans"}),
        (".", {"crops": "scans/b"}),
        ("scans", {"out": "linked.jsonl", "join": True}),
        ("listed.jsonl", {"out": "listed.jsonl"}),
        ("listed.jsonl", {"draw": "scans"}),
        ("corpus", {"out": "corpus/pages.jsonl"}),
        ("scans", {"out": "models/order.onnx"}),
        ("scans", {"crops": "models"}),
    ],
)
def test_an_output_over_an_input_is_refused(given, options):
    Path("link.png").symlink_to("scans/b/0.png")
    Path("linked-strips").symlink_to("scans/b")
    for listing in ("listed.jsonl", "corpus/pages.jsonl"):
        write_pages(listing, [page(image=str(Path("scans/b/0.png").resolve()), size=(224, 320))])
    put(Path("corpus/corpus.json"), {"format_version": 2, "splits": {}})
    Path("models").mkdir()
    ranker = shutil.copy(require_model_file("order"), "models")
    before = everything()
    with pytest.raises(UserError, match="would write over the input"):
        predict_to_file(given, ["text", ranker], **{"out": "p.jsonl"} | options, direction="rtl", overwrite=True)
    assert everything() == before


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize("strip", [False, True])
def test_its_own_pictures_are_no_pages_unless_their_folder_is_named(strip):
    predict_to_file(".", "text", "p.jsonl", crops="scans/crops", draw="drawn", join=strip)
    first = everything()
    predict_to_file(".", "text", "p.jsonl", crops="scans/crops", draw="drawn", join=strip, overwrite=True)
    assert everything() == first
    assert {page.image for page in predict("drawn", "text")} == {str(p.resolve()) for p in Path().glob("drawn/*/*")}


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    ("owner", "method", "calls", "strip", "pages_left"),
    [
        (Journal, "add", 1, False, 3),
        (Journal, "add", 3, False, 2),
        (Journal, "add", 1, True, 2),  # the first strip lacks a slice, so it is tried again
        (shutil, "move", 2, False, 0),
        (OutputFolder, "_move_in", 1, False, 0),
    ],
)
def test_an_interrupted_prediction_continues_to_the_same_files(
    monkeypatch, overwrite, owner, method, calls, strip, pages_left
):
    options = OPTIONS | {"join": strip}
    predict_to_file("scans", "text", "p.jsonl", **options)
    whole = everything()
    remove_outputs()
    predict_to_file("scans/b", "text", "p.jsonl", **options, pad="uniform:0.2")
    old = everything()
    interrupted(monkeypatch, owner, method, calls, **options, overwrite=True)
    assert read_pages("p.partial.jsonl") and everything()["p.jsonl"] == old["p.jsonl"]
    assert owner is not Journal or old.items() <= everything().items()
    seen = pages_run(monkeypatch)
    outcome = predict_to_file("scans", "text", "p.jsonl", **options, overwrite=overwrite)
    assert everything() == whole and len(seen) == pages_left
    assert (outcome.pages, len(outcome.unreadable)) == (len(read_pages("p.jsonl")), 1)


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize("change", ["mended page", "torn crop", "torn journal"])
def test_what_changed_since_the_interruption_is_done_again(monkeypatch, change):
    interrupted(monkeypatch, Journal, "add", 4, **OPTIONS)
    if change == "mended page":
        boxes_picture(Path("scans/a/2.png"), *SPREAD, size=(448, 320))
    else:
        torn = next(Path().rglob("0001-face-000.png" if change == "torn crop" else "*.journal"))
        torn.write_bytes(torn.read_bytes()[:-20])
    predict_to_file("scans", "text", "p.jsonl", **OPTIONS)
    continued = everything()
    remove_outputs()
    predict_to_file("scans", "text", "p.jsonl", **OPTIONS)
    assert continued == everything()


@pytest.mark.usefixtures("network")
def test_only_the_same_command_continues_and_only_over_what_it_found(monkeypatch):
    interrupted(monkeypatch, Journal, "add", 2)
    with pytest.raises(UserError, match="unfinished prediction"):
        predict_to_file("scans", "text", "p.jsonl", conf=0.95)
    put(Path("p.jsonl"), "the user's")
    with pytest.raises(UserError, match="exists already"):
        predict_to_file("scans", "text", "p.jsonl")
    assert predict_to_file("scans", "text", "p.jsonl", conf=0.95, overwrite=True).regions == 0


@pytest.mark.usefixtures("network")
def test_an_old_result_stays_when_no_page_can_be_read():
    predict_to_file("scans", "text", "p.jsonl", **OPTIONS)
    before = everything()
    with pytest.raises(UserError, match="nothing was written"):
        predict_to_file("scans/a/2.png", "text", "p.jsonl", **OPTIONS, overwrite=True)
    assert everything() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_keeps_the_finished_pages(tmp_path, monkeypatch, capsys, corpus, number):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    for index, own in enumerate(corpus.pages[:8]):
        shutil.copy(own.image, f"scans/{index}.jpg")
    arguments = ["predict", "scans", "--model", "panel", "--out", "p.jsonl", "--crops", "crops"]
    with subprocess.Popen([*KOMATRAIN, *arguments], stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: Path("p.partial.jsonl").exists() and Path("p.partial.jsonl").stat().st_size)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (128 + number, -signal.SIGKILL) and not Path("p.jsonl").exists()
    outcome = predict_to_file("scans", "panel", "p.jsonl", crops="crops")
    assert "Continuing after" in capsys.readouterr().err
    assert [own.page for own in read_pages("p.jsonl")] == list(range(8))
    assert len(list(Path("crops/scans").iterdir())) == outcome.regions
    assert {path.name for path in Path().iterdir()} == {"scans", "crops", "p.jsonl"}


@pytest.mark.usefixtures("network")
def test_an_own_label_is_ordered_cropped_and_drawn():
    predict_to_file("scans/a/0.png", ["text", "order"], "p.jsonl", **OPTIONS)
    (result,) = read_pages("p.jsonl")
    assert [region.box[0] for region in result.in_reading_order("face")] == [140, 20] and result.machine_made is True
    assert [Image.open(f"crops/a/0000-face-00{n}.png").size for n in (0, 1)] == [(60, 60), (40, 60)]
    assert tuple(np.asarray(Image.open("drawn/a/0000.png"))[60, 140]) == FACE.colour


@pytest.mark.parametrize(("share", "pages"), [(0.01, 1), (0.4, 2)])
def test_an_own_labels_share_of_the_gutter_decides_a_spread(tmp_path, monkeypatch, share, pages):
    standing_in(monkeypatch, replace(FACE, gutter_share=share))
    bleeding = [(20, top, 223, top + 20) for top in range(130, 290, 30)]
    spread = boxes_picture(tmp_path / "1.png", (150, 20, 240, 80), *bleeding, size=(448, 320))
    assert len(list(predict(spread, "text"))) == pages


def test_a_split_spread_keeps_polygons_and_words():
    over = Region("text", (60, 0, 104, 20), polygon=((60, 0), (104, 0), (80, 20)), words="Hi")
    left, _ = split_spread(page(size=(200, 140), regions=(over,)), "ltr")
    assert left.regions == (replace(over, box=(60, 0, 100, 20), polygon=((60, 0), (100, 0), (80, 20))),)


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize(
    ("models", "marks"), [(["text"], ("face",)), (["order"], ("order",)), (["text", "order"], ("face", "order"))]
)
def test_peoples_labels_stay_theirs(models, marks):
    theirs = Region("text", (5, 5, 50, 50), polygon=((5, 5), (50, 5), (9, 50)), words="Hi")
    image = str(Path("scans/b/0.png").resolve())
    write_pages("in.jsonl", [page(image=image, size=(224, 320), regions=(theirs,), direction="ltr")])
    predict_to_file("in.jsonl", models, "p.jsonl", direction="rtl")
    (result,) = read_pages("p.jsonl")
    assert (result.machine_made, result.direction) == (marks, "ltr")
    assert result.as_people_labelled_it().regions == (theirs,)


@pytest.mark.usefixtures("network")
def test_a_books_own_direction_wins():
    put(Path("scans/b/ComicInfo.xml"), "<ComicInfo><Manga>No</Manga></ComicInfo>")
    pages = predict("scans", "text", direction="rtl", unreadable=print)
    assert {(own.book, own.direction) for own in pages} == {("a", "rtl"), ("b", "ltr")}


@pytest.mark.parametrize(
    ("score", "options", "crops"),
    [
        (0.9, {"conf": 0.95}, []),
        (0.9, {"conf": ["face=0.5", "0.95"]}, [(20, 20, 100, 80)]),
        (0.0005, {"conf": {"face": 0.0001}}, [(20, 20, 100, 80)]),
        (0.9, {"pad": "uniform:0.1"}, [(14, 14, 106, 86)]),
        (0.9, {"pad": ["uniform:0.1", "face=contact:0.2"]}, [(8, 8, 112, 92)]),
    ],
)
def test_conf_and_pad_override_the_stored_point(network, score, options, crops):
    network.score = score
    assert [region.crop for region in next(predict("scans/b", "text", **options)).regions] == crops


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"conf": wrong}, "from 0 to 1") for wrong in (30, "nan", "face=", "face:0.3")),
        ({"conf": "fase=0.3"}, "Did you mean face"),
        ({"pad": "face=0.3"}, "POLICY:CAP"),
    ],
)
def test_a_wrong_override_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        next(predict("scans/b", "text", **options))
