"""What `evaluate` returns, and prints as JSON."""

from msgspec import Struct

from komatrain.evaluation.bootstrap import Interval
from komatrain.evaluation.operating_point import OperatingPoint
from komatrain.labels import BUILT_IN, Label


class BookResult(Struct, frozen=True):
    ready: float
    regions: int


class Difference(Struct, frozen=True):
    """This candidate minus the leader, on the same regions."""

    leader: str
    difference: float
    interval: Interval
    books_won: int
    books_lost: int
    books: int


class LabelResult(Struct, frozen=True, kw_only=True):
    ready: float
    ceiling: float
    regions: int
    crops: int
    verdicts: dict[str, int]
    interval: Interval
    resampled: str
    crops_per_region: float
    median_area_ratio: float | None
    over_budget: bool
    operating_point: OperatingPoint | None
    """None where the candidate's own crops were scored."""
    tuned_on_these_pages: bool
    missing_pages: int
    books: dict[str, BookResult]
    styles: dict[str, float]
    map50: float
    map50_95: float
    precision: float
    recall: float
    leader: bool = False
    against_leader: Difference | None = None
    stress: dict[str, float] = {}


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
    text: LabelResult | None = None
    sfx: LabelResult | None = None
    panel: LabelResult | None = None
    order: OrderResult | None = None
    text_order: OrderResult | None = None
    ranker: str | None = None
    """Set if `order` is this ranker's, on the labelled boxes, and not the candidate's own."""
    pages_wholly_right: float | None = None

    @property
    def labels(self) -> dict[Label, LabelResult]:
        return {label: result for label in BUILT_IN if (result := getattr(self, label))}
