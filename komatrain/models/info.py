"""What a detector's file says about itself, and the interface that all its runtimes share."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from komatrain.errors import UserError
from komatrain.evaluation.operating_point import OperatingPoint, untuned
from komatrain.files import parse_versioned
from komatrain.geometry import Array
from komatrain.labels import Label, LabelSpec, spec_of
from komatrain.pages import Direction
from komatrain.runs.lineage import Lineage

FORMAT_VERSION = 2
METADATA_KEY = "komatrain"


class DetectorInfo(Struct, frozen=True):
    format_version: int
    classes: tuple[Label | None, ...]
    """The label of each output class; None for one that is unused, or was never trained."""
    size: int
    iou: float
    points: dict[Label, OperatingPoint] = {}
    lineage: Lineage = Lineage()
    direction: Direction | None = None
    """The reading direction of the training pages, if they all had the same one."""
    epoch: int = 0
    ready: float = -1.0
    mean_share: float = 0.0
    tuned_on: tuple[str, ...] = ()
    """The identities of the pages that chose `points`."""
    label_specs: tuple[LabelSpec, ...] = ()
    family: str = "yolo"
    """Format version 1 knew no other."""
    any_size: bool = False
    """Whether pages are also looked at in other sizes than `size`. See `inference/looks.py`."""
    style_points: dict[str, dict[Label, OperatingPoint]] = {}
    """What suits each style alone. `points` is shared by them all."""

    def for_style(self, style: str | None) -> "DetectorInfo":
        """With that style's operating points, where it has any."""
        return replace(self, points=self.points | self.style_points.get(style or "", {}))

    def spec(self, label: Label) -> LabelSpec:
        return spec_of(label, self.label_specs)

    def point(self, label: Label) -> OperatingPoint:
        return self.points.get(label) or untuned(self.spec(label))

    @property
    def labels(self) -> tuple[Label, ...]:
        return tuple(dict.fromkeys(label for label in self.classes if label))


def require_style(style: str | None, infos: Iterable[DetectorInfo]) -> None:
    """One of the models must know the style. The others keep their shared points."""
    known = sorted({name for info in infos for name in info.style_points})
    if style is None or style in known:
        return
    mend = (
        f"They know {', '.join(known)}." if known else "A model gets them by training on books with `prepare --style`."
    )
    raise UserError(f"None of the models has an operating point for --style {style}. {mend}")


def parse_info(text: str, where: object) -> DetectorInfo:
    return parse_versioned(text, DetectorInfo, FORMAT_VERSION, where)


def exported_info(metadata: Mapping[str, Any], path: Path) -> DetectorInfo:
    if METADATA_KEY not in metadata:
        raise UserError(f"{path} wasn't written by `komatrain export`. Give the .pt that it was made from.")
    return parse_info(metadata[METADATA_KEY], path)


class Network(Protocol):
    """A detector's forward pass. It may be called from several threads."""

    info: DetectorInfo
    fixed_input: tuple[int, int] | None
    """Width and height, if it takes only one."""
    batch: int

    def __call__(self, tiles: Array) -> Array:
        """From 8-bit (tile, row, column, RGB) to (tile, 4 + classes, candidate): centre, size, then class scores."""
