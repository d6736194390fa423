"""Every command and every output option, as the command line has them, against the rules for outputs."""

import re
import shlex
import shutil
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from komatrain.cli.app import app
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.errors import UserError
from komatrain.models.locating import SHIPPED_FOLDER
from komatrain.workflows.prepare import prepare
from tests.support import ROOT, coco, picture, put

READ_ONLY = {"sources", "images", "inputs", "skip", "source", "data", "corpus", "root"}
"""Parameters that take a path and never write to it. Any other path, and `settings` for its `out=`, is an output."""
NEVER_OVER_AN_INPUT = {
    ("generate", "out"): "it reads nothing",
    ("demo", "out"): "it reads nothing",
    ("relink", "targets"): "it is there to change them",
}
REFUSED = re.compile("would write over the input|this run itself|Give the name of a (file|folder)")
SCAN = "scans/a/0.png"
CORPUS = ["corpus", "corpus/pages.jsonl", "corpus/corpus.json", "scans", "scans/a", SCAN]
PREDICT = "predict scans book.cbz --model model.pt --model run"
PREDICT_READS = ["scans", "scans/a", SCAN, "book.cbz", "model.pt", "run", "run/best.pt", "run/corpus", "."]
RECIPE_READS = ["corpus", "scans", "scans/a", "recipes", "run", "."]
CASES = {
    ("prepare", "out"): {
        "prepare labels/coco.json --images scans --out {}": ["labels", "labels/coco.json", "scans", "scans/a", "."],
        "prepare corpus --out {}": CORPUS,
    },
    ("predict", "out"): {
        PREDICT + " --out {}": PREDICT_READS,
        "predict corpus --model model.pt --out {}": CORPUS,
        "predict corpus/pages.jsonl --model model.pt --out {}": CORPUS,
    },
    ("predict", "crops"): {PREDICT + " --out new.jsonl --crops {}": PREDICT_READS},
    ("predict", "draw"): {PREDICT + " --out new.jsonl --draw {}": PREDICT_READS},
    ("suggest", "out"): {
        "suggest book.cbz --model run --skip corpus --out {}": [*CORPUS, "book.cbz", "run"],
        "suggest book.cbz --model run --skip corpus/pages.jsonl --out {}": ["corpus", "scans"],
    },
    ("convert", "out"): {
        "convert corpus --to coco --out {}": CORPUS,
        "convert corpus --to yolo --out {}": CORPUS,
        "convert corpus/pages.jsonl --to pages --out {}": CORPUS,
    },
    ("evaluate", "report"): {"evaluate run model.pt --data corpus --report {}": [*CORPUS, "model.pt", "run/best.pt"]},
    ("export", "out"): {
        "export run --to onnx --data corpus --out {}": [*CORPUS, "run", "run/best.pt", "run/run.json"],
        "export model.pt --to pt --out {}": ["model.pt"],
    },
    ("train", "settings"): {"train recipes/text.yaml data=corpus model.weights=run out={}": RECIPE_READS},
    ("sweep", "settings"): {"sweep recipes/sweep.yaml data=corpus model.weights=run out={}": RECIPE_READS},
    ("preview", "settings"): {"preview recipes/text.yaml data=corpus out={}": [SCAN]},
}


def run(line):
    app(shlex.split(line), standalone_mode=False)


def all_under(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refusal(line):
    """The message, once it is shown that no file in the project was made, changed or removed."""
    before = all_under(Path.cwd())
    with pytest.raises(UserError) as refused:
        run(line)
    assert all_under(Path.cwd()) == before, line
    return str(refused.value)


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "project"
    names = [f"{book}/{number}.png" for book in "abc" for number in range(2)]
    for name in names:
        picture(root / "scans" / name)
    labels = put(root / "labels" / "coco.json", coco(names, [(10, 10, 50, 80), (90, 90, 80, 80)], ("text", "panel")))
    prepare(labels, root / "corpus", images=root / "scans", val=["b"], test=["c"])
    Path(shutil.make_archive(root / "book", "zip", root / "scans" / "c")).rename(root / "book.cbz")
    shutil.copy(SHIPPED_FOLDER / "text.pt", root / "model.pt")
    for fixture, name in (("panel", "run"), ("corpus", "v1-corpus")):
        shutil.copytree(ROOT / "tests" / "fixtures" / "v1" / fixture, root / name)
    put(root / "recipes" / "text.yaml", "base: text\n")
    put(root / "recipes" / "sweep.yaml", "base: text\nspace:\n  seed: [1, 2]\n")
    monkeypatch.chdir(root)
    return root


def test_every_output_option_is_tried():
    commands = {command.callback.__name__: get_type_hints(command.callback) for command in app.registered_commands}
    outputs = {
        (command, name)
        for command, parameters in commands.items()
        for name, kind in parameters.items()
        if (Path in (kind, *get_args(kind)) or name == "settings") and name not in READ_ONLY
    }
    assert outputs == {*CASES, *NEVER_OVER_AN_INPUT, ("doctor", "settings")}  # which refuses out=
    assert {name for name in commands if "overwrite" in commands[name]} <= {name for name, _ in outputs}


@pytest.mark.parametrize("linked", [False, True], ids=["direct", "linked"])
@pytest.mark.parametrize("option", CASES, ids="-".join)
def test_an_output_over_an_input_is_refused(project, option, linked):
    for number, (line, target) in enumerate((line, one) for line, targets in CASES[option].items() for one in targets):
        out = Path(target)
        if linked:
            out = project.parent / f"link-{number}{out.suffix}"
            out.symlink_to(project / target)
        message = refusal(f"{line.format(shlex.quote(str(out)))} --overwrite")
        assert REFUSED.search(message), (line, target, message)


@pytest.mark.parametrize("linked", [False, True], ids=["direct", "linked"])
def test_an_export_over_an_input_is_refused(project, linked):
    """It names its own files, so here a scan lies under one of those names."""
    source = project / SCAN if linked else project / "run" / "test-page.png"
    if linked:
        (project / "run" / "test-page.png").symlink_to(source)
    else:
        picture(source)
    names = [str(source), str(project / "scans" / "b" / "0.png")]
    prepare(put(project / "more.json", coco(names, classes=["panel"])), "more", val=["b"])
    assert "test-page.png" in refusal("export run --to onnx --data more --overwrite")


@pytest.mark.parametrize("line", ["generate --books 1 --pages 1 --out mine", "demo --out ."])
def test_a_command_without_inputs_leaves_a_users_files(project, line):
    put(project / "mine" / "pages.jsonl", "my own")
    put(project / "page.png", "my own")
    assert "komatrain didn't write" in refusal(f"{line} --overwrite")


@pytest.mark.parametrize(
    "line",
    [
        "predict book.cbz --model model.pt --out new.jsonl --crops corpus",
        "suggest book.cbz --model model.pt --out corpus",
        "convert v1-corpus --to yolo --out corpus",
    ],
)
def test_other_files_never_replace_a_corpus(project, line):
    assert "holds a corpus" in refusal(f"{line} --overwrite")


@pytest.mark.parametrize(
    "line", ["predict {} --model model.pt --out new", "suggest {} --model model.pt", "convert {} --to coco --out new"]
)
@pytest.mark.parametrize("named", ["corpus", "corpus/pages.jsonl"])
def test_edited_pages_are_noticed(project, line, named):
    pages = project / "corpus" / "pages.jsonl"
    pages.write_text(pages.read_text().replace("[10.0,", "[11.0,"))
    assert "no longer matches" in refusal(line.format(named))


def test_a_corpus_named_by_its_pages_file_exports_its_test_book_as_that(project):
    run("convert corpus/pages.jsonl --to yolo --out yolo")
    assert len(list(Path("yolo/images/test").iterdir())) == len(Corpus.load("corpus").split("test")) == 2
