import re
import shlex
import shutil

import pytest

from komatrain.configs.reference import reference
from komatrain.configs.sweep import load_sweep
from komatrain.pages import read_pages
from komatrain.workflows.convert import convert
from tests.support import ROOT, cli, put

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
    """As typed, on a CVAT export and its scans, except that training is cut short."""
    shutil.copytree(corpus.folder / "images", tmp_path / "scans")
    convert(corpus.folder, "cvat", tmp_path / "annotations.xml")
    shutil.move(
        shutil.make_archive(tmp_path / "book", "zip", tmp_path / "scans" / corpus.pages[0].book), tmp_path / "book.cbz"
    )
    blocks = re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)
    commands = re.findall(r"^komatrain (?!demo)(.*)$", "".join(blocks), re.MULTILINE)
    assert {command.split()[0] for command in commands} >= {"predict", "prepare", "train", "evaluate", "export"}
    for command in commands:
        result = cli(*shlex.split(re.sub(r"train\.minutes=\d+", "train.minutes=0.02", command)), cwd=tmp_path)
        assert result.returncode == 0 and "Warning" not in result.stderr, (command, result.stderr)
    assert all(page.in_reading_order("text") for page in read_pages(tmp_path / "pages.jsonl")[:1])
