"""A generated book's habits: its layouts, colours, paper and lettering."""

from dataclasses import dataclass, replace
from random import Random

from komatrain.datasets.generated.layouts import Spacing
from komatrain.datasets.generated.lettering import Hand
from komatrain.datasets.generated.strokes import WHITE, Colour, Palette
from komatrain.pages import Direction

STYLES = ("manga", "western", "webtoon")


@dataclass(frozen=True)
class Look:
    """What all the pages of one book share."""

    style: str
    direction: Direction
    aspect: float
    spacing: Spacing
    palette: Palette
    hand: Hand
    paper: Colour
    border: float
    borderless: float
    captions: float
    caption_paper: Colour
    slack: float
    framed_balloons: float
    """The chance that a panel's border cuts off its balloons, which otherwise run over it."""
    label_margin: float
    """How loosely text is boxed, in type sizes. People differ, and a starter model's padding must allow for it."""

    @classmethod
    def random(cls, rng: Random, style: str) -> "Look":
        manga = style == "manga"
        direction: Direction = "rtl" if manga else "ltr"
        palette = Palette(rng, colour=rng.random() < (0.08 if manga else 0.88))
        aged = rng.random() < (0.55 if style == "western" else 0.12)
        yellowed = (rng.randint(230, 255), rng.randint(215, 240), rng.randint(165, 225))
        spacing = Spacing.random(rng, direction)
        return cls(
            style=style,
            direction=direction,
            aspect=rng.uniform(1.38, 1.46) if manga else rng.uniform(1.3, 1.56),
            spacing=replace(spacing, fancy=spacing.fancy * 1.5),
            palette=palette,
            hand=Hand.random(rng, japanese=rng.random() < {"manga": 0.88, "western": 0, "webtoon": 0.15}[style]),
            paper=yellowed if aged else WHITE,
            border=rng.triangular(0.6, 3.8 if manga else 3, 1.2),
            borderless=rng.choice([0, 0.03, 0.1, 0.6 if style == "webtoon" else 0.1]),
            captions=rng.choice([0.03, 0.12] if manga else [0.1, 0.25, 0.55]),
            caption_paper=rng.choice([WHITE, (250, 225, 90), (235, 170, 45), palette.tint(rng, 0.4, 0.95)])
            if palette.colour
            else WHITE,
            slack=rng.uniform(0.4, 1.6) if manga else rng.uniform(0.1, 0.6),
            framed_balloons=rng.choice([0.2, 0.7, 0.95]) * (style != "webtoon"),
            label_margin=rng.uniform(0.1, 0.55),
        )
