"""The shape of a lite network, as its weights file records it."""

from msgspec import Struct


class Architecture(Struct, frozen=True, kw_only=True):
    stem: int = 16
    widths: tuple[int, int, int] = (32, 64, 96)
    """Channels at strides 8, 16 and 32."""
    depths: tuple[int, int, int] = (1, 2, 2)
    """Residual convolutions at each of those."""
    neck: int = 48
    stride: int = 8
    """Of the one output level."""
    dilations: tuple[int, ...] = ()
    """Further convolutions at stride 32, which widen the view."""
    finds_edges: bool = False
    """Whether it also maps where boxes' sides lie, to draw them exactly. See `edges.py`."""
    backbone: str | None = None
    """A timm model, in place of the stem and the stages."""


SIZES = {
    "lite": Architecture(),
    "lite-m": Architecture(stem=24, widths=(48, 96, 160), depths=(2, 3, 3), neck=96),
    "lite-l": Architecture(stem=48, widths=(96, 192, 320), depths=(3, 4, 4), neck=144),
}
TIMM_PREFIX = "timm/"
