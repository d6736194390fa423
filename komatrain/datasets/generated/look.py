"""A generated book's habits: its layouts, colours, paper and lettering."""

from dataclasses import dataclass, replace
from random import Random

from komatrain.datasets.generated.layouts import Spacing
from komatrain.datasets.generated.lettering import Hand
from komatrain.datasets.generated.strokes import WHITE, Colour, Palette
from komatrain.pages import Direction

STYLES = ("manga", "western", "webtoon")
_NIGHT = (12, 12, 12)


@dataclass(frozen=True)
class Look:
    """What all the pages of one book share. Its shares are chances for each panel or balloon."""

    style: str
    direction: Direction
    aspect: float
    spacing: Spacing
    palette: Palette
    hand: Hand
    paper: Colour
    """What age has made of white."""
    ground: Colour
    """Between the panels."""
    border: float
    borderless: float
    rounding: float
    """Of panels' corners, in pen widths."""
    captions: float
    caption_paper: Colour
    slack: float
    framed_balloons: float
    """The chance that a panel's border cuts off its balloons, which otherwise run over it."""
    outlined_balloons: float
    coloured_balloons: float
    talkativeness: float

    @classmethod
    def random(cls, rng: Random, style: str) -> "Look":
        manga = style == "manga"
        webtoon = style == "webtoon"
        direction: Direction = "rtl" if manga else "ltr"
        painted = rng.random() < {"manga": 0.1, "western": 0.36, "webtoon": 0.55}[style]
        palette = Palette(rng, colour=rng.random() < (0.08 if manga else 0.88), painted=painted)
        aged = not painted and rng.random() < {"manga": 0.1, "western": 0.65, "webtoon": 0}[style]
        yellowed = (rng.randint(225, 255), rng.randint(205, 240), rng.randint(160, 225))
        grounds = [WHITE, _NIGHT, palette.tint(rng, rng.uniform(0.05, 0.3), rng.uniform(0.8, 1)), palette.fill(rng)]
        spacing = Spacing.random(rng, direction)
        unframed = webtoon or (painted and not manga)
        if manga and rng.random() < 0.45:  # a hairline between columns, as is usual today
            spacing = replace(spacing, column_gutter=rng.uniform(0.004, 0.01), row_gutter=rng.uniform(0.012, 0.04))
        if unframed:  # only a gutter parts its panels
            gutter = rng.uniform(0.009, 0.035)
            spacing = replace(spacing, column_gutter=gutter * rng.uniform(0.6, 1), row_gutter=gutter)
        return cls(
            style=style,
            direction=direction,
            aspect=rng.uniform(1.38, 1.46) if manga else rng.uniform(1.3, 1.56),
            spacing=replace(spacing, fancy=spacing.fancy * (0.3 if painted else 1.6)),
            palette=palette,
            hand=Hand.random(rng, style),
            paper=yellowed if aged else WHITE,
            ground=rng.choices(grounds, (55, 18, 20, 7) if webtoon else (88, 9, 2, 1))[0],
            # Without a gutter, only a firm line tells a border from the art.
            border=max(rng.triangular(0.6, 4.2 if manga else 3, 1.4), 2.5 * (spacing.column_gutter < 0.005)),
            borderless=rng.choice([0, 0.5, 1, 1] if unframed else [0, 0.03, 0.06, 0.15]),
            rounding=rng.uniform(6, 30) if rng.random() < (0.01 if manga else 0.1) else 0,
            captions=rng.choice([0.03, 0.12] if manga or painted else [0.1, 0.25, 0.45]),
            caption_paper=rng.choice([WHITE, (250, 225, 90), (235, 170, 45), palette.tint(rng, 0.4, 0.95)])
            if palette.colour
            else WHITE,
            slack=rng.uniform(0.1, 1.6) if manga else rng.uniform(0, 1.3 if unframed else 0.6),
            framed_balloons=0 if webtoon else rng.choice([0.2, 0.7, 0.95]),
            outlined_balloons=rng.choice([0, 0, 0.95]) if painted and not manga else 0.96,
            coloured_balloons=rng.choice([0.02, 0.02, 0.05, 0.1, 0.35]),
            talkativeness=rng.choice([0.25, 0.6, 1, 1]),
        )
