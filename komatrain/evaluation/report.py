"""One self-contained HTML file: tables, curves, and a gallery of failures."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import numpy as np

from komatrain.datasets.io.images import encode
from komatrain.datasets.page_scale import working_pixels
from komatrain.errors import UserError
from komatrain.evaluation.tables import Table
from komatrain.evaluation.words import VERDICTS
from komatrain.files import write_file
from komatrain.geometry import Array
from komatrain.labels import Label
from komatrain.pages import Page
from komatrain.parallel import threaded_map

MOST_PICTURES = 200
PICTURE_SIZE = 640
LARGEST_AREA_DRAWN = 6


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: dict[str, tuple[Sequence[float], Sequence[float]]]
    """By name: the x values, and ready at each."""
    areas: dict[str, Sequence[float | None]] = field(default_factory=dict)
    """By name: the crop area at the same x values."""

    def add(self, name: str, x: Sequence[float], ready: Sequence[float], areas: Sequence[float | None]) -> None:
        self.lines[name] = x, ready
        self.areas[name] = areas


@dataclass(frozen=True)
class Card:
    """One candidate's failures on one page."""

    candidate: str
    label: Label
    page: Page
    crops: Array
    failures: Array
    """The boxes of the regions that aren't ready."""
    verdicts: Sequence[str]


def _data_uri(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def draw_chart(chart: Chart) -> bytes:
    """As SVG, with the text left for the viewer's fonts, which may have glyphs that matplotlib's lack."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"svg.fonttype": "none", "text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure = Figure(figsize=(5.8, 3.3), layout="constrained")
        axes = figure.add_subplot(title=chart.title, xlabel=chart.x_label, ylabel="ready, %", ylim=(-2, 102))
        drawn = [axes.plot(x, [100 * value for value in ready], marker=".")[0] for x, ready in chart.lines.values()]
        axes.legend(drawn, [name[-45:] for name in chart.lines], fontsize="small")
        axes.grid(alpha=0.3)
        if chart.areas:
            right = axes.twinx()
            right.set(ylabel="crop area (dotted)", ylim=(0.9, LARGEST_AREA_DRAWN))
            for line, (name, (x, _)) in zip(drawn, chart.lines.items(), strict=True):
                right.plot(x, np.array(chart.areas[name], dtype=float), linestyle=":", color=line.get_color())
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _picture(page: Page) -> str | None:
    try:
        return _data_uri("image/jpeg", encode(working_pixels(page, PICTURE_SIZE), ".jpg", 60))
    except UserError:  # predictions can be scored without the images, and their boxes are still worth seeing
        return None


def write_report(
    path: Path,
    title: str,
    summary: Sequence[str],
    tables: Iterable[Table],
    charts: Sequence[Chart] = (),
    cards: Sequence[Card] = (),
) -> None:
    cards = sorted(cards, key=lambda card: -len(card.failures))
    pages = list({card.page.name: card.page for card in cards}.values())
    shown = {page.name for page in pages[:MOST_PICTURES]}
    cards = [card for card in cards if card.page.name in shown]
    pictures = [
        (page, uri) for page, uri in zip(pages, threaded_map(_picture, pages[:MOST_PICTURES]), strict=False) if uri
    ]
    filters: dict[str, set[str]] = {
        "verdict": {verdict for card in cards for verdict in card.verdicts},
        "book": {card.page.book for card in cards},
        "candidate": {card.candidate for card in cards},
        "label": {card.label for card in cards},
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("komatrain.evaluation"), autoescape=True, trim_blocks=True
    )
    html = environment.get_template("report.html").render(
        title=title,
        summary=summary,
        verdicts=VERDICTS,
        tables=tables,
        charts=[(chart.title, _data_uri("image/svg+xml", draw_chart(chart))) for chart in charts if chart.lines],
        cards=cards,
        left_out=len(pages) - len(shown),
        filters={name: sorted(options) for name, options in filters.items()},
        pictures=pictures,
        picture_of={page.name: number for number, (page, _) in enumerate(pictures)},
    )
    write_file(path, html)
