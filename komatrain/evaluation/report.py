"""One self-contained HTML file: tables, curves, and a gallery of failures."""

import base64
import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from komatrain.datasets.io.images import encode
from komatrain.datasets.page_scale import working_pixels
from komatrain.errors import UserError
from komatrain.evaluation.tables import Table
from komatrain.files import write_file
from komatrain.labels import Label
from komatrain.pages import Box, Page
from komatrain.parallel import threaded_map

MOST_PICTURES = 200
PICTURE_SIZE = 640


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: Mapping[str, tuple[Sequence[float], Sequence[float]]]
    """By name: the x values, and ready at each."""


@dataclass(frozen=True)
class Card:
    """One candidate's failures on one page."""

    candidate: str
    label: Label
    page: Page
    crops: Sequence[Box]
    failures: Sequence[tuple[str, Box]]


def _data_uri(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def draw_chart(chart: Chart) -> bytes:
    """As SVG, with the text left for the viewer's fonts, which may have glyphs that matplotlib's lack."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"svg.fonttype": "none", "text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure, buffer = Figure(figsize=(5.8, 3.3), layout="constrained"), io.BytesIO()
        axes = figure.add_subplot(title=chart.title, xlabel=chart.x_label, ylabel="ready, %", ylim=(-2, 102))
        drawn = [axes.plot(x, [100 * value for value in ready], marker=".")[0] for x, ready in chart.lines.values()]
        axes.legend(drawn, [name[-45:] for name in chart.lines], fontsize="small")
        axes.grid(alpha=0.3)
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _picture(page: Page) -> str | None:
    try:
        return _data_uri("image/jpeg", encode(working_pixels(page, PICTURE_SIZE), ".jpg", 60))
    except UserError:  # predictions can be scored without the images, and their boxes are still worth seeing
        return None


def write_report(
    path: Path, title: str, tables: Iterable[Table], charts: Sequence[Chart] = (), cards: Sequence[Card] = ()
) -> None:
    cards = sorted(cards, key=lambda card: -len(card.failures))
    pages = list({card.page.name: card.page for card in cards}.values())
    shown = {page.name for page in pages[:MOST_PICTURES]}
    cards = [card for card in cards if card.page.name in shown]
    pictures = [
        (page, uri) for page, uri in zip(pages, threaded_map(_picture, pages[:MOST_PICTURES]), strict=False) if uri
    ]
    filters: dict[str, set[str]] = {
        "verdict": {verdict for card in cards for verdict, _ in card.failures},
        "book": {card.page.book for card in cards},
        "candidate": {card.candidate for card in cards},
        "label": {card.label for card in cards},
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("komatrain.evaluation"), autoescape=True, trim_blocks=True
    )
    html = environment.get_template("report.html").render(
        title=title,
        tables=tables,
        charts=[(chart.title, _data_uri("image/svg+xml", draw_chart(chart))) for chart in charts if chart.lines],
        cards=cards,
        left_out=len(pages) - len(shown),
        filters={name: sorted(options) for name, options in filters.items()},
        pictures=pictures,
        picture_of={page.name: number for number, (page, _) in enumerate(pictures)},
    )
    write_file(path, html)
