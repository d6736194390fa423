"""What a label is: how its crops are judged, what other tools call it, and how it is shown."""

import re
import unicodedata
import zlib
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from komatrain.errors import UserError

Label = str
Policy = Literal["contact", "uniform", "even"]


class LabelSpec(Struct, frozen=True, kw_only=True):
    """Corpora and weights store these. The defaults are those of a user's own label."""

    name: Label
    cover: float = 0.95
    """The share of a region that a crop must hold to be whole."""
    foreign: float = 0.10
    """The share of any other region that a clean crop may hold."""
    overlap_by_design: bool = True
    """Whether area inside the region's own box is excused from `foreign`."""
    crop_budget: float = 1.5
    """The most crops per region that an operating point may emit."""
    area_budget: float = 2.0
    """The most area that its median ready crop may have, over its region's."""
    confidence: float = 0.25
    policy: Policy = "contact"
    cap: float = 0.1
    """These three are the operating point until validation pages choose one."""
    gutter_share: float = 0.1
    """A predicted region with more than this on each side of the gutter keeps its spread whole."""
    colour: tuple[int, int, int] = (204, 121, 167)
    aliases: tuple[str, ...] = ()
    """Class names that mean this label, in lower case and without spaces, hyphens or underscores."""
    class_name: str | None = None
    """Its name in a weights file, if that isn't `name`."""


TEXT = LabelSpec(
    name="text",
    cover=0.99,
    overlap_by_design=False,
    area_budget=2.5,
    cap=0.3,
    gutter_share=0.02,
    colour=(213, 94, 0),
    aliases=(
        *("textregion", "textarea", "textbox", "textblock", "textbubble", "textfree", "freetext", "lettering"),
        *("dialogue", "dialog", "caption", "narration", "テキスト", "セリフ"),
    ),
    class_name="text-region",
)
SFX = LabelSpec(
    name="sfx",
    cover=0.99,
    overlap_by_design=False,
    area_budget=2.5,
    cap=0.3,
    colour=(0, 158, 115),
    aliases=("onomatopoeia", "soundeffect", "sound", "オノマトペ", "擬音"),
)
PANEL = LabelSpec(
    name="panel",
    crop_budget=1.1,
    area_budget=1.3,
    policy="uniform",
    cap=0.02,
    colour=(0, 114, 178),
    aliases=("frame", "koma", "comicpanel", "vignetta", "vignette", "コマ"),
)
BUILT_IN = {spec.name: spec for spec in (TEXT, SFX, PANEL)}

_OWN_COLOURS = ((204, 121, 167), (230, 159, 0), (86, 180, 233), (120, 94, 240), (153, 153, 0), (170, 0, 60))
_RESERVED = {
    "ignore",  # in --map
    # These stand beside the labels in `evaluate --json`.
    *("order", "text_order", "candidate", "split", "split_inside_a_book", "contaminated", "pages_trained_on"),
    *("ranker", "pages_wholly_right"),
}


def require_label_name(name: str) -> None:
    """A label's name ends up in file names, JSON keys and column headings."""
    if name in _RESERVED:
        raise UserError(f"A label can't be called {name!r}, which means something else here. Choose another name.")
    if not re.fullmatch(r"\w[\w-]{0,39}", name):
        raise UserError(f"A label can't be called {name!r}. Use up to 40 letters, digits, hyphens and underscores.")
    plain = unicodedata.normalize("NFKC", name).casefold()  # a Japanese keyboard types letters at full width
    if name not in BUILT_IN and plain in BUILT_IN:
        raise UserError(f"A label can't be called {name!r}. Write {plain!r}.")


def spec_of(label: Label, stored: Iterable[LabelSpec] = ()) -> LabelSpec:
    """The first stored spec of that name, or else the one that the label starts out with."""
    for spec in (*stored, *BUILT_IN.values()):
        if spec.name == label:
            return spec
    return LabelSpec(name=label, colour=_OWN_COLOURS[zlib.crc32(label.encode()) % len(_OWN_COLOURS)])


def in_usual_order(labels: Iterable[Label]) -> tuple[Label, ...]:
    """Each once: komatrain's own first, then the user's by name."""
    wanted = set(labels)
    return (*(label for label in BUILT_IN if label in wanted), *sorted(wanted - BUILT_IN.keys()))
