import pytest
from PIL import Image, ImageDraw, ImageFont

from komatrain.errors import UserError
from komatrain.evaluation.legibility import is_read
from komatrain.evaluation.tesseract import Tesseract


@pytest.mark.parametrize(
    ("words", "recognised", "read"),
    [
        ("...and the last touch", "AND THE\nlast touch |", True),
        ("ten letters", "ten letterz", True),
        ("nine chars", "nine charz", False),
        ("さてと、ニンジン", "さ て と\nﾆﾝｼﾞﾝ", True),
        ("さてと、ニンジン", "さてと", False),
        ("Так, девочки", "ТАК ДЕВОЧКИ", True),
        ("किताब", "कताब", False),
    ],
)
def test_a_text_is_read_with_at_most_a_tenth_of_its_letters_wrong(words, recognised, read):
    assert is_read(words, recognised) == read


def test_a_missing_program_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="apt install tesseract-ocr"):
        Tesseract()


@pytest.mark.system
def test_tesseract_reads_a_whole_crop_and_not_a_cut_one():
    words = "WHERE DID YOU\nFIND THAT BOX"
    crop = Image.new("RGB", (200, 70), "white")
    ImageDraw.Draw(crop).multiline_text((10, 10), words, "black", ImageFont.load_default(20))
    ocr = Tesseract.parse("tesseract")
    assert is_read(words, ocr(crop)) and not is_read(words, ocr(crop.crop((0, 0, 100, 70))))
    assert not ocr(Image.new("RGB", (1, 20_000), "white")).strip()
    with pytest.raises(UserError, match=r"no language 'engl'.*eng"):
        Tesseract.parse("tesseract:eng+engl")
