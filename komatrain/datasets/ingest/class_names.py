"""From the class names that people use to labels: komatrain's three, and the user's own."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from komatrain.errors import UserError, nearest
from komatrain.labels import BUILT_IN, Label, require_label_name

IGNORE = "ignore"
BALLOON = "(balloon)"
"""A balloon's outline that isn't kept as a label of its own. No label can have this name."""
_BALLOON_NAMES = (
    *("balloon", "baloon", "bubble", "speechballoon", "speechbubble", "thoughtbubble", "thoughtballoon"),
    *("fukidashi", "吹き出し"),
)
_USUAL = dict.fromkeys(_BALLOON_NAMES, BALLOON) | {
    name: spec.name for spec in BUILT_IN.values() for name in (spec.name, *spec.aliases)
}


def parse_map(entries: Iterable[str]) -> dict[str, str]:
    """`NAME=LABEL` arguments."""
    parsed = {}
    for entry in entries:
        name, equals, label = entry.rpartition("=")
        if not equals:
            raise UserError(f"--map {entry} needs the form NAME=LABEL, such as --map frame=panel.")
        parsed[name] = label
    return parsed


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, width or Unicode form."""
    return unicodedata.normalize("NFKC", name.strip()).casefold()


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", folded(name))


def _looked_up(name: str, table: Mapping[str, str]) -> str | None:
    return table.get(_plain(name)) or table.get(_plain(name).removesuffix("s"))


def own_labels(names: Iterable[str]) -> tuple[Label, ...]:
    """Those of the names that aren't komatrain's, checked, and each once."""
    labels = tuple(dict.fromkeys(unicodedata.normalize("NFC", name) for name in names if name not in BUILT_IN))
    for label in labels:
        require_label_name(label)
    return labels


def usual(name: str) -> str | None:
    if name in ("__ignore__", "_background_", "__background__"):
        return IGNORE
    return _looked_up(name, _USUAL)


def _target(name: str, label: str, own: Sequence[Label]) -> str:
    choices = (*BUILT_IN, *own, IGNORE)
    if label in choices:
        return label
    for choice in choices:
        if folded(choice) == folded(label):
            return choice
    raise UserError(
        f"The label for class {name!r} can't be {label!r}. {nearest(label, choices)} "
        f"To keep a label of your own, prepare with --label {label}."
    )


def meanings(names: Iterable[str], class_map: Mapping[str, str], own: Sequence[Label] = ()) -> dict[str, str | None]:
    """A label, IGNORE, BALLOON, or None for a name that isn't known.

    The map comes first, then the user's `own` labels, then the usual names. An own label for balloons takes them
    under all their usual names.
    """
    mapped = {name: _target(name, label, own) for name, label in class_map.items()}
    loosely_mapped = {folded(name): label for name, label in mapped.items()}
    own_by_name = {_plain(label): label for label in own}
    balloon = next((label for label in own if usual(label) == BALLOON), BALLOON)

    def meaning(name: str) -> str | None:
        if label := mapped.get(name) or loosely_mapped.get(folded(name)):
            return label
        if name in own or name in BUILT_IN:
            return name
        meant = _looked_up(name, own_by_name) or usual(name)
        return balloon if meant == BALLOON else meant

    return {name: meaning(name) for name in names}


def as_labels(meaning: Mapping[str, str | None]) -> dict[str, Label | None]:
    """None for a class that is dropped. A balloon's outline stands in for text only where there is no text class."""
    targets: dict[str | None, Label | None] = {IGNORE: None, BALLOON: None if "text" in meaning.values() else "text"}
    return {name: targets.get(meant, meant) for name, meant in meaning.items()}
