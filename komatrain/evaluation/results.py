"""What `evaluate` returns, and prints as JSON."""

from typing import Any

import msgspec
from msgspec import Struct

from komatrain.errors import UserError
from komatrain.evaluation.evidence import Interval
from komatrain.evaluation.figures import Assessment, Figure
from komatrain.evaluation.operating_point import OperatingPoint
from komatrain.labels import Label


class BookResult(Struct, frozen=True):
    ready: float
    regions: int
    median_area_ratio: float | None = None
    pages: int | None = None
    interval: Interval | None = None


class ShareRead(Struct, frozen=True):
    texts: int
    """The regions that have enough `words` to count."""
    read: float
    ceiling: float
    """The share that is read from the labels' own boxes."""


class Legibility(ShareRead, frozen=True):
    books: dict[str, ShareRead]


class Difference(Struct, frozen=True):
    """This candidate minus the leader, on the same regions."""

    leader: str
    difference: float
    interval: Interval
    books_won: int
    books_lost: int
    books: int


class LabelResult(Struct, frozen=True, kw_only=True):
    """`ready`, `ceiling`, `interval`, `verdict_shares` and `against_leader` weigh the styles equally."""

    ready: float
    ceiling: float
    regions: int
    pages: int | None = None
    crops: int
    verdicts: dict[str, int]
    verdict_shares: dict[str, float] = {}
    interval: Interval
    resampled: str
    crops_per_region: float
    median_area_ratio: float | None
    over_budget: bool
    """Over either budget."""
    over_crop_budget: bool = False
    over_area_budget: bool = False
    crop_budget: float | None = None
    area_budget: float | None = None
    operating_point: OperatingPoint | None
    """None where the candidate's own crops were scored."""
    tuned_on_these_pages: bool
    too_few_to_tune: bool = False
    """The label has too few validation regions for a search, so it kept its starting point."""
    too_few_regions: str | None = None
    """A warning, if the pages can't give a sure figure."""
    missing_pages: int
    books: dict[str, BookResult]
    styles: dict[str, float]
    style_figures: dict[str, Figure] = {}
    style_area_ratios: dict[str, float | None] = {}
    map50: float
    map50_95: float
    precision: float
    recall: float
    leader: bool = False
    against_leader: Difference | None = None
    stress: dict[str, float] = {}
    stress_area_ratios: dict[str, float | None] = {}
    ocr: Legibility | None = None


class OrderScore(Struct, frozen=True):
    pages: int
    wrong: int
    exact: float
    pairwise: float
    kendall_tau: float


class Disagreement(Struct, frozen=True):
    page: str
    kendall_tau: float
    confidence: float | None
    order: list[int]
    """The labelled places, counted from 1, in the order that the model reads them."""


class OrderResult(OrderScore, frozen=True):
    interval: Interval
    resampled: str
    books: dict[str, OrderScore]
    layouts: dict[str, OrderScore]
    disagreements: list[Disagreement]


class CandidateResult(Struct, frozen=True, omit_defaults=True, kw_only=True):
    candidate: str
    split: str
    split_inside_a_book: bool
    contaminated: bool
    pages_trained_on: int | None = None
    """How many of the reported pages the model or an ancestor trained on. None if that isn't recorded."""
    cross_validated: Assessment | None = None
    """For a run that trained on these pages after cross-validating on them: the figures that do hold."""
    labels: dict[Label, LabelResult] = {}
    order: OrderResult | None = None
    text_order: OrderResult | None = None
    ranker: str | None = None
    """Set if `order` is this ranker's, on the labelled boxes, and not the candidate's own."""
    pages_wholly_right: float | None = None

    @property
    def text(self) -> LabelResult | None:
        return self.labels.get("text")

    @property
    def sfx(self) -> LabelResult | None:
        return self.labels.get("sfx")

    @property
    def panel(self) -> LabelResult | None:
        return self.labels.get("panel")

    def to_json(self) -> dict[str, Any]:
        """The object that `evaluate --json` prints, in which each label is a key beside the other fields."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        labels: dict[str, Any] = fields.pop("labels", {})
        return fields | labels

    @classmethod
    def from_json(cls, text: str, where: object = "The result") -> "CandidateResult":
        """From the JSON text of what `to_json` gave."""
        try:
            stored = msgspec.json.decode(text, type=dict[str, Any])
            own = set(cls.__struct_fields__) - {"labels"}
            labels = {name: value for name, value in stored.items() if name not in own}
            return msgspec.convert({name: stored[name] for name in own & stored.keys()} | {"labels": labels}, cls)
        except msgspec.DecodeError as error:
            raise UserError(f"{where} isn't a result of `evaluate`: {error}. Restore it, or delete it.") from None
