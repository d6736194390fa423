import tracemalloc

from msgspec.structs import replace

from komatrain.cli import printing
from komatrain.datasets.corpus.corpus import Corpus
from komatrain.workflows.audit import MOST_LISTED, audit
from tests.support import page, picture


def audited(folder, pages):
    Corpus(folder, pages, {"train": sorted({own.book for own in pages})}, []).save(folder / "c")
    return audit(folder / "c")


def test_a_finding_on_a_users_own_label_names_the_image(tmp_path, capsys):
    image = str(picture(tmp_path / "scan 7.png"))
    result = audited(tmp_path, [page((0, 0, 8, 50), (60, 60, 90, 90), label="face", image=image, size=(200, 300))])
    assert (result.regions, result.ceilings) == ({"face": 2}, {"b": {"face": 1}})
    assert [(note.kind, note.image) for note in result.findings] == [("tiny", image)]
    printing.audit(result)
    assert f"b:0  {image}  face [0.0, 0.0, 8.0, 50.0]" in capsys.readouterr().out


def test_machine_made_labels_have_no_ceiling(tmp_path):
    own = page((0, 0, 50, 50))
    assert audited(tmp_path, [own, replace(own, book="model", machine_made=True)]).ceilings == {"b": {"text": 1}}


def test_millions_of_pairs_are_counted_in_little_memory(tmp_path):
    tracemalloc.start()
    result = audited(tmp_path, [page(*[(10, 10, 60, 60)] * 300, number=n) for n in range(30)])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.counts == {"duplicated": 30 * 300 * 299 // 2} and len(result.findings) == MOST_LISTED
    assert peak < 50e6
