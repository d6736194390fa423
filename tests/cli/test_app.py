import pytest
from PIL import Image

from komatrain.labels import PANEL, TEXT
from komatrain.pages import read_pages
from komatrain.workflows.demo import demo
from tests.support import ROOT, cli, put, python

WITHOUT_TORCH = """
import sys
from komatrain.cli.app import main
try:
    main()
except SystemExit as end:
    print(end.code or 0, "torch" in sys.modules)
"""


def test_commands_on_pages_files_never_import_torch(corpus, tmp_path):
    pages = corpus.folder / "pages.jsonl"
    commands = [
        ["--help"],
        ["train", "--help"],
        ["prepare", pages, "--out", tmp_path / "c"],
        ["audit", tmp_path / "c"],
        ["evaluate", pages, "order", "--data", tmp_path / "c"],
        ["convert", pages, "--to", "coco", "--out", tmp_path / "a.json"],
        ["predict", pages, "--model", "order", "--out", tmp_path / "p.jsonl"],
    ]
    for command in commands:
        assert python(WITHOUT_TORCH, *command).splitlines()[-1] == "0 False", command


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("prepare nowhere --out c", "nowhere: no such file"),
        ("prepare [red].json --out c", "[red].json can't be read"),
        ("prepare [red].json --out c --direction up", "rtl or ltr"),
        ("prepare [red].json --out c --licence CC-BY", "SPDX"),
        ("relink . --images .", "isn't a corpus or a run"),
        ("audit .", "isn't a corpus"),
        ("train text out=r", "data=CORPUS"),
        ("train text data=. out=r train.epoch=1", "Did you mean train.epochs"),
        ("predict [red].json --model nothing --out p.jsonl", "isn't a model"),
        ("evaluate text --data CORPUS --pad contact", "needs a cap"),
        ("convert [red].json --to voc --out x", "only read"),
        ("export . --to onnx", "isn't a model"),
        ("export . --to tflite --precision fp16", "--precision for tflite"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(command, words, tmp_path):
    put(tmp_path / "[red].json", "{oops")
    stored = ROOT / "tests" / "fixtures" / "v1" / "corpus"
    result = cli(*(stored if word == "CORPUS" else word for word in command.split()), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr and len(result.stderr.splitlines()) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["[red].json"]


def test_the_demo_trains_all_three_and_draws_a_page(tmp_path):
    lines = demo(tmp_path / "demo", minutes=0.02)
    assert [line.split()[0] for line in lines[1:4]] == ["text", "panel", "order"]
    with Image.open(tmp_path / "demo" / "page.png") as picture:
        assert {PANEL.colour, TEXT.colour} <= {colour for _, colour in picture.getcolors(1 << 24)}
    assert all(page.in_reading_order("panel") for page in read_pages(tmp_path / "demo" / "predictions.jsonl"))
