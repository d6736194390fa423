"""Made-up words in each script. They mean nothing, but have a language's shapes and rhythm."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from komatrain.datasets.generated.glyphs import DELIUS, GOTHIC, KALAM, KOREAN, MINCHO, SANS, SERIF, SHOUT, Font


def _commonest(encoding: str, last_row: int) -> str:
    """A sample of a national character set's first level, taken from the encoding itself."""
    cells = (bytes((row, cell)) for row in range(0xB0, last_row) for cell in range(0xA1, 0xFF, 6))
    return "".join(cell.decode(encoding) for cell in cells)


HIRAGANA = (
    "あいいううえおかかきくけこさししすせそたたちっっつててととななにぬねののははひふ"
    "へほまみむめもやゆよらりるれろわをんんがぎぐげござじずぜぞだだでどばびぶべぼゃょ"
)
KATAKANA = "アイウオカガキギクグゴサザシスズタダッドハバパヒビフブボラリルワンン"
KANJI = _commonest("euc_jp", 0xCF)
HANGUL = _commonest("euc_kr", 0xC9) + "이다는가요그아어나지고하은에" * 20
_LATIN = "eeeeeetttttaaaaooooiiiinnnsssshhhrrrdddllluucmmwwffggyyppbvkj"
_CYRILLIC = "ооооееааииннттссррввллкмдпуяыьгзбчйхжшюцщф"
_DEVANAGARI = "कखगचजटडतदनपबमयरलवसहअआ"
_ARABIC_JOINING = (*range(0xFE8F, 0xFE93, 4), *range(0xFE95, 0xFEA9, 4), *range(0xFEB1, 0xFEED, 4), 0xFEF1)
"""Each is the first of a letter's four presentation forms: alone, final, initial, medial."""


def _spaced(letters: str, lengths: tuple[int, ...], rng: Random) -> str:
    return "".join(rng.choices(letters, k=rng.choice(lengths))) + rng.choice([" "] * 12 + [", ", ". ", "' ", "! "])


def _unspaced(kanji: int, rng: Random) -> str:
    alphabet, most = rng.choices([(HIRAGANA, 4), (KANJI, 2), (KATAKANA + "ーー", 4), ("、", 1)], (55, kanji, 8, 2))[0]
    return "".join(rng.choices(alphabet, k=rng.randint(1, most)))


def _chinese(rng: Random) -> str:
    return "".join(rng.choices(KANJI + "一人大不了上我你是的" * 12, k=rng.randint(1, 6))) + rng.choice(
        ["", "", "，", "。"]
    )


def _arabic(rng: Random) -> str:
    """As it lies on the page, from its end to its start."""
    forms = [1, *[3] * rng.randint(0, 3), 2]
    drawn_out = "\u0640" * rng.choice([0] * 15 + [2, 9])
    word = "".join(chr(rng.choice(_ARABIC_JOINING) + form) for form in forms)
    return word[0] + drawn_out + word[1:] + rng.choice([" ", " ", "\ufe8d "])


@dataclass(frozen=True)
class Script:
    word: Callable[[Random], str]
    fonts: tuple[Font, ...]
    loud: str
    """The letters of its sound effects."""
    loud_fonts: tuple[Font, ...]
    square: bool = False
    """Each character fills an em, and lines may run downwards."""

    def line(self, rng: Random, length: int) -> str:
        line = ""
        while len(line) < length:
            line += self.word(rng)
        return line[:length].strip() or line[0] if self.square else line.strip()


_LENGTHS = (1, 2, 2, 3, 3, 4, 4, 5, 6, 8)
_LATIN_FONTS = (*KALAM, *KALAM[1:], DELIUS, DELIUS, DELIUS, GOTHIC, GOTHIC, SHOUT, *SANS, *SERIF[1:4], SERIF[1])
_LATIN_LOUD = ("ABKRMWOOSHZPLTF", (SHOUT, SHOUT, KALAM[2], SANS[1]))
_JAPANESE_LOUD = (KATAKANA * 2 + HIRAGANA, (GOTHIC, GOTHIC, MINCHO))
SCRIPTS = {
    "latin": Script(partial(_spaced, _LATIN, _LENGTHS), _LATIN_FONTS, *_LATIN_LOUD),
    "accented": Script(partial(_spaced, _LATIN + "éàüñçôé", _LENGTHS), _LATIN_FONTS, *_LATIN_LOUD),
    "cyrillic": Script(partial(_spaced, _CYRILLIC, _LENGTHS), (*SANS, *SERIF), _CYRILLIC.upper(), (SANS[1], SERIF[1])),
    "arabic": Script(_arabic, SANS, *_LATIN_LOUD),
    "devanagari": Script(partial(_spaced, _DEVANAGARI, (2, 3, 4)), KALAM, *_LATIN_LOUD),
    "japanese": Script(partial(_unspaced, 32), (MINCHO, MINCHO, GOTHIC, GOTHIC), *_JAPANESE_LOUD, square=True),
    "chinese": Script(_chinese, (GOTHIC, GOTHIC, MINCHO), *_JAPANESE_LOUD, square=True),
    "korean": Script(partial(_spaced, HANGUL, (1, 2, 2, 3, 3, 4)), (KOREAN[0], *KOREAN), HANGUL, KOREAN, square=True),
}
