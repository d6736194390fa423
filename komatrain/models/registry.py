"""The detector families."""

from pathlib import Path

from komatrain.errors import UserError
from komatrain.models.family import Family
from komatrain.models.lite.family import Lite
from komatrain.models.yolo.family import Yolo

FAMILIES: dict[str, Family] = {
    "yolo": Yolo(),
    "lite": Lite(),
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise UserError(f"This komatrain has no detector family {name!r}. Upgrade komatrain.")
    return FAMILIES[name]


def family_of_file(path: Path) -> Family | None:
    return next((family for family in FAMILIES.values() if path.suffix.lower() == family.suffix), None)
