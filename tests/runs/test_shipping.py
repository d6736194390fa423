import pytest
from msgspec.structs import replace

from komatrain.datasets.corpus.corpus import Source
from komatrain.datasets.corpus.licences import Licence, stated
from komatrain.datasets.ingest.sources import SourceOptions, settled_licence
from komatrain.models.registry import FAMILIES
from komatrain.runs.lineage import GENERATED, Lineage, Stage
from komatrain.runs.shipping import provenance, shipping_answer
from komatrain.workflows.prepare import prepare
from komatrain.workflows.train import train
from tests.support import ARCHITECTURES, TINY, put


@pytest.mark.parametrize(
    ("licence", "verdict", "reason"),
    [
        ("CC0", "Yes", "allowing commercial use"),
        ("CC BY 4.0", "Yes", "Credit scans (through parent), under CC-BY-4.0"),
        ("CC BY-SA 4.0", "Not established", "share-alike"),
        ("CC BY-ND 4.0", "Not established", "isn't known to allow"),
        (None, "Not established", "scans (through parent) isn't known"),
        ("CC BY-NC-SA 4.0", "No", "non-commercial use only"),
    ],
)
def test_the_answer_covers_the_whole_lineage(licence, verdict, reason):
    lineage = Lineage((Stage("parent", (Source("scans", licence=stated(licence)),)), Stage("run", (GENERATED,))))
    answer = shipping_answer(lineage, FAMILIES["lite"].terms)
    assert answer.verdict == verdict and reason in " ".join(answer.reasons)
    yolo = shipping_answer(lineage, FAMILIES["yolo"].terms)
    assert yolo.verdict == "No" and "Enterprise" in yolo.reasons[0]


@pytest.mark.parametrize(
    ("in_files", "given", "words"),
    [
        (stated("MIT"), None, "read from"),
        (stated("MIT"), "MIT", "read from"),
        (stated("MIT"), "CC0-1.0", "declared by"),
        (stated(None), "MIT", "declared by"),
        (stated(None), None, "neither stated"),
        (Licence("MIT", True), None, "wasn't recorded"),
    ],
)
def test_a_declared_licence_is_told_from_one_that_was_read(in_files, given, words):
    licence = settled_licence(in_files, replace(SourceOptions(), licence=given))
    (line,) = provenance(Lineage((Stage("run", (Source("scans", licence=licence),)),)))
    assert words in line


def test_the_cards_licence_section_opens_with_the_answer(corpus, tmp_path, family):
    pages = put(tmp_path / "scans" / "labels.jsonl", (corpus.folder / "pages.jsonl").read_text())
    (pages.parent / "images").symlink_to(corpus.folder / "images")
    prepare(pages, tmp_path / "first", licence="LicenseRef-Ours:commercial")
    data = prepare(tmp_path / "first", tmp_path / "second").folder
    settings = [*TINY, f"model.weights={ARCHITECTURES[family]}", "train.epochs=1"]
    card = train("text", [f"data={data}", f"out={tmp_path / 'run'}", *settings]).card.read_text()
    answer = "No" if FAMILIES[family].terms.obstacle else "Yes"
    assert f"## Licence\n\n**May I ship this in a closed product? {answer}.**" in card
    assert "LicenseRef-Ours, declared by" in card
