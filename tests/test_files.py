import errno
from pathlib import Path

import pytest

from komatrain.errors import UserError
from komatrain.files import relocated, replacing, write_csv
from komatrain.parallel import cores
from tests.support import put


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "t.csv", [{"book": "=1+1", "gain": -0.5}])
    assert (tmp_path / "t.csv").read_text() == "book,gain\n'=1+1,-0.5\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"out\.json") as raised, replacing(tmp_path / "out.json"):
        Path("/dev/full").write_bytes(b"x")
    assert raised.value.errno == errno.ENOSPC and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("path", "was_at"), [("/old/p/scans/1.png", "/old/p/runs/a"), (r"C:\p\scans\1.png", r"C:\p\runs\a")]
)
def test_a_path_follows_its_folder_only_if_it_is_there(tmp_path, path, was_at):
    assert relocated(path, was_at, tmp_path / "runs" / "a") == Path(path)
    image = put(tmp_path / "scans" / "1.png", "")
    assert relocated(path, was_at, tmp_path / "runs" / "a") == image


def test_the_number_of_cores(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "7")
    for value, expected in ((" 3", 3), ("auto", 7), ("", 7)):
        monkeypatch.setenv("KOMATRAIN_CORES", value)
        assert cores() == expected
    for value in ("many", "2.5", "-1"):
        monkeypatch.setenv("KOMATRAIN_CORES", value)
        with pytest.raises(UserError, match="KOMATRAIN_CORES can't be"):
            cores()
