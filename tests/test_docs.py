import json
import re
import shlex
import shutil
from random import Random

import pytest
from PIL import Image, ImageDraw

from komatrain.configs.loading import load_config
from komatrain.configs.reference import reference
from komatrain.configs.sweep import load_sweep
from komatrain.pages import read_pages
from komatrain.trainers.extras import NO_EXTRAS
from komatrain.workflows.convert import convert
from komatrain.workflows.generate import generate
from tests.support import ROOT, cli, coco, put

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    return re.findall(r"^komatrain (?!demo)(.*)$", "".join(blocks), re.MULTILINE)


def typed(command, folder):
    """As the docs give it, except that training is cut short."""
    result = cli(*shlex.split(re.sub(r"train\.minutes=\d+", "train.minutes=0.02", command)), cwd=folder)
    assert result.returncode == 0 and "Warning" not in result.stderr, (command, result.stderr)
    return result.stdout


def test_the_config_reference_is_the_schemas():
    assert (ROOT / "docs" / "config.md").read_text(encoding="utf-8") == reference()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert text.startswith("# ")
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_sweep_in_the_docs_is_valid(tmp_path):
    recipe = re.search(r"```yaml\n(.*?)```", (ROOT / "docs" / "cluster.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    sweep = load_sweep(put(tmp_path / "search.yaml", recipe), [])
    assert len({sweep.config(corner).model.weights for corner in sweep.corners()}) == 3


def test_the_readmes_commands(corpus, tmp_path):
    """On a CVAT export and its scans."""
    shutil.copytree(corpus.folder / "images", tmp_path / "scans")
    convert(corpus.folder, "cvat", tmp_path / "annotations.xml")
    shutil.move(
        shutil.make_archive(tmp_path / "book", "zip", tmp_path / "scans" / corpus.pages[0].book), tmp_path / "book.cbz"
    )
    commands = commands_in(PAGES[0])
    assert {command.split()[0] for command in commands} >= {"predict", "prepare", "train", "evaluate", "export"}
    for command in commands:
        typed(command, tmp_path)
    assert all(page.in_reading_order("text") for page in read_pages(tmp_path / "pages.jsonl")[:1])


def test_the_steps_for_adding_a_style(text_run, tmp_path):
    shutil.copytree(text_run.path, tmp_path / "runs" / "manga")
    scans = generate(tmp_path / "drawn", styles=["western"], books=1, pages=12, seed=5).folder / "images"
    shutil.move(scans, tmp_path / "scans")
    suggest, prepare, train, *_ = commands_in(ROOT / "docs" / "new-style.md")
    typed(suggest, tmp_path)
    tasks = json.loads((tmp_path / "to-label" / "tasks.json").read_text())
    for task in tasks:
        task["annotations"] = [{"result": task["predictions"][0]["result"]}]
        task["annotations"][0]["result"][0]["value"]["width"] *= 0.98
    put(tmp_path / "export.json", tasks)
    assert "val: 1 book, 2 pages" in typed(prepare, tmp_path)
    assert re.search(r"Before training.*: ready [\d.]+% \(old [\d.]+%, western [\d.]+%\)", typed(train, tmp_path))


def test_the_steps_for_a_label_of_ones_own(tmp_path):
    """Each page has three dark discs, labelled as faces."""
    rng, export = Random(0), coco([f"{n}.png" for n in range(20)], boxes=(), classes=("face",), size=(640, 896))
    for number in range(20):
        draw = ImageDraw.Draw(scan := Image.new("L", (640, 896), 255))
        for row in range(3):
            x, y, side = rng.randint(20, 500), 290 * row + rng.randint(20, 150), rng.randint(50, 100)
            draw.ellipse((x, y, x + side, y + side), fill=rng.randint(0, 120))
            export["annotations"].append({"image_id": number, "category_id": 0, "bbox": [x, y, side, side]})
        (tmp_path / "scans").mkdir(exist_ok=True)
        scan.save(tmp_path / "scans" / f"{number}.png")
    put(tmp_path / "export.json", export)
    prepare, train, evaluate, predict = commands_in(ROOT / "docs" / "extending.md")
    typed(prepare, tmp_path)
    typed(train.replace("train.minutes=5", "train.epochs=1 train.repeats=60"), tmp_path)
    assert json.loads(typed(f"{evaluate} --json", tmp_path))[0]["face"]["ready"] > 0.7
    typed(predict, tmp_path)
    assert len(list((tmp_path / "faces").rglob("*-face-*.png"))) >= 50


def test_the_recipes_in_the_training_page_are_valid(tmp_path):
    recipes = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "training.md").read_text(encoding="utf-8"), re.DOTALL)
    _, labels, extras = (load_config(put(tmp_path / f"{n}.yaml", recipe)) for n, recipe in enumerate(recipes))
    assert (labels.labels, labels.ready.cover) == (["face", "text"], 0.9)
    made = NO_EXTRAS.joined_by(extras.trainer)
    assert [type(one).__name__ for one in (*made.callbacks, *made.loggers)] == ["EarlyStopping", "TensorBoardLogger"]
