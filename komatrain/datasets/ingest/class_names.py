"""From the class names that people use to komatrain's three labels."""

import re
from collections.abc import Iterable, Mapping

from komatrain.errors import UserError, require_choice
from komatrain.labels import BUILT_IN, Label

IGNORE, BALLOON = "ignore", "balloon"
_USUAL = {
    "panel": "panel frame koma comicpanel vignetta vignette コマ",
    "text": "text textregion textarea textbox textblock textbubble textfree freetext lettering dialogue dialog caption "
    "narration テキスト セリフ",
    "sfx": "sfx onomatopoeia soundeffect sound オノマトペ 擬音",
    BALLOON: "balloon baloon bubble speechballoon speechbubble thoughtbubble thoughtballoon fukidashi 吹き出し",
}
_MEANING = {name: meaning for meaning, names in _USUAL.items() for name in names.split()}


def parse_map(entries: Iterable[str]) -> dict[str, str]:
    """`NAME=LABEL` arguments."""
    parsed = {}
    for entry in entries:
        name, equals, label = entry.rpartition("=")
        if not equals:
            raise UserError(f"--map {entry} needs the form NAME=LABEL, such as --map frame=panel.")
        parsed[name] = label
    return parsed


def meanings(names: Iterable[str], class_map: Mapping[str, str]) -> dict[str, str | None]:
    """A label, IGNORE, BALLOON, or None for a name that isn't known."""
    for name, label in class_map.items():
        require_choice(f"The label for class {name!r}", label.lower(), (*BUILT_IN, IGNORE))
    given = {name.strip().casefold(): label.lower() for name, label in class_map.items()}
    return {
        name: class_map.get(name, "").lower() or given.get(name.strip().casefold()) or usual(name) for name in names
    }


def usual(name: str) -> str | None:
    if name in ("__ignore__", "_background_", "__background__"):
        return IGNORE
    plain = re.sub(r"[\s_-]", "", name.casefold())
    return _MEANING.get(plain) or _MEANING.get(plain.removesuffix("s"))


def as_labels(meaning: Mapping[str, str | None]) -> dict[str, Label | None]:
    """A balloon's outline stands in for text only where there is no text class."""
    targets: dict[str | None, Label] = {label: label for label in BUILT_IN}
    if "text" not in meaning.values():
        targets[BALLOON] = "text"
    return {name: targets.get(meant) for name, meant in meaning.items()}
