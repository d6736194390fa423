"""Drawing a large box's sides exactly.

From the middle of a panel, its border is too far off to be placed well. So for each of the four sides, every cell also
says whether such a side runs through it, and where. A roughly drawn side then moves to the nearby line that its whole
length agrees on. Lengths here are in cells.
"""

import torch
from torch import Tensor
from torch.nn import functional

EDGE_CHANNELS = 8
"""For left, top, right and bottom: a score each, then an offset each."""
_TRUST = 4.0
"""The weight of the edge scores against the rough side's place."""
_SLACK, _NEAR = 0.08, 3.0
"""A rough side is taken to err by `_SLACK` times its distance from the cell that drew it, plus `_NEAR`."""


def _facing(edges: Tensor, axis: int) -> Tensor:
    """The maps of the two sides that lie across an axis: (sample, along the side, scores then offsets, across it)."""
    own = edges[:, axis::2]
    return own.permute(0, 2, 1, 3) if axis == 0 else own.permute(0, 3, 1, 2)


def _middles(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, dtype=torch.float32, device=like.device) + 0.5


def snapped(boxes: Tensor, distances: Tensor, edges: Tensor) -> Tensor:
    """`boxes` and their `distances` from their cells are (sample, cell, 4)."""
    by_axis = []
    for axis in (0, 1):
        maps = _facing(edges, axis)
        along, across = _middles(maps.shape[1], edges), _middles(maps.shape[3], edges)
        start, end = boxes[..., 1 - axis, None], boxes[..., 3 - axis, None]
        spanned = (torch.minimum(end, along + 0.5) - torch.maximum(start, along - 0.5)).clamp(min=1e-4)
        means = (spanned / spanned.sum(dim=2, keepdim=True)) @ maps.flatten(2)
        scores, offsets = means.reshape(*means.shape[:2], 4, -1).chunk(2, dim=2)
        lines = across + offsets
        error = (lines - boxes[..., axis::2, None]) / (_SLACK * (distances[..., axis::2, None] + _NEAR))
        by_axis.append(((_TRUST * scores - error * error / 2).softmax(dim=3) * lines).sum(dim=3))
    return torch.stack(by_axis, dim=3).flatten(2)


def edge_loss(edges: Tensor, sample: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The summed loss, and the length of side that it was taken over. A side is shared by its two nearest cells."""
    loss = total = edges.new_zeros(())
    for axis in (0, 1):
        maps = _facing(edges, axis)
        scores, offsets = maps.chunk(2, dim=2)
        along, across = _middles(maps.shape[1], edges), _middles(maps.shape[3], edges)
        spanned = (along >= boxes[:, 1 - axis, None]) & (along <= boxes[:, 3 - axis, None])
        sides = boxes[:, axis::2, None]
        nearness = (1 - (sides.clamp(0.5, len(across) - 0.5) - across).abs()).clamp(min=0)
        own = spanned[:, :, None, None] * nearness[:, None]
        targets = torch.zeros_like(scores).index_add_(0, sample, own).clamp_(max=1)
        loss = loss + functional.binary_cross_entropy_with_logits(scores, targets, reduction="sum")
        loss = loss + (own * (offsets[sample] - (sides - across)[:, None]).abs()).sum()
        total = total + own.sum()
    return loss, total
