"""What ndonnx lacks: branches, loops, and slices whose bounds are known only when the graph runs.

Every number is float32, sizes and indices too, since some builds of onnxruntime-web have no float64.
"""

from collections.abc import Callable, Sequence
from typing import Any

import ndonnx as ndx
import numpy as np
import onnx
import spox
import spox.opset.ai.onnx.v21 as op

from komatrain.models.ranker.tables import Tensor

Tensors = Sequence[Tensor]


def constant(value: Any) -> Tensor:
    return ndx.asarray(np.asarray(value, dtype=np.float32))


def number(values: Tensor) -> Tensor:
    return ndx.astype(values, ndx.float32)


def whole(values: Tensor) -> Tensor:
    return ndx.astype(values, ndx.int64)


def vector(*values: Tensor | float) -> Tensor:
    return ndx.stack([value if isinstance(value, ndx.Array) else constant(value) for value in values])


def applied(operator: Callable[..., Any], *inputs: Tensor, **attributes: Any) -> Tensor:
    """An ONNX operator with one output."""
    return ndx.asarray(operator(*(one.unwrap_spox() for one in inputs), **attributes))


def inlined(model: onnx.ModelProto, *inputs: Tensor) -> list[Tensor]:
    outputs = spox.inline(model)(*(one.unwrap_spox() for one in inputs))
    return [ndx.asarray(one) for one in outputs.values()]


def length(values: Tensor, axis: int = 0) -> Tensor:
    return number(applied(op.shape, values)[axis])


def counting(count: Tensor) -> Tensor:
    """0, 1, 2 and so on."""
    return applied(op.range, constant(0), count, constant(1))


def reshaped(values: Tensor, *sides: Tensor | float) -> Tensor:
    return applied(op.reshape, values, whole(vector(*sides)))


def between(values: Tensor, starts: Tensor, stops: Tensor, axes: Sequence[int]) -> Tensor:
    return applied(op.slice, values, whole(starts), whole(stops), ndx.asarray(np.array(axes)))


def taken(values: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return applied(op.gather, values, whole(indices), axis=axis)


def chosen(rows: Tensor, flags: Tensor) -> Tensor:
    return applied(op.compress, rows, flags, axis=0)


def no_rows(columns: int) -> Tensor:
    """A table to add to in a loop, so its length mustn't be known to be 0."""
    return chosen(constant(np.zeros((1, columns))), ndx.asarray(np.array([False])))


def sorted_by(rows: Tensor, keys: Tensor) -> Tensor:
    """Rows with equal keys keep their order."""
    _, indices = op.top_k(keys.unwrap_spox(), op.shape(keys.unwrap_spox()), largest=0)
    return taken(rows, ndx.asarray(indices))


def _unwrapped(tensors: Tensors) -> list[spox.Var]:
    return [one.unwrap_spox() for one in tensors]


def either(condition: Tensor, then: Callable[[], Tensor], otherwise: Tensor | Callable[[], Tensor]) -> Tensor:
    """Only the branch that is taken runs."""
    (result,) = op.if_(
        condition.unwrap_spox(),
        then_branch=lambda: _unwrapped([then()]),
        else_branch=lambda: _unwrapped([otherwise if isinstance(otherwise, ndx.Array) else otherwise()]),
    )
    return ndx.asarray(result)


def repeated(most: Tensor, step: Callable[..., tuple[Tensor, Tensors]], state: Tensors) -> list[Tensor]:
    """`step(turn, *state)` gives whether to go on, and the next state. That may change only sides that aren't known."""

    def body(turn: spox.Var, _: spox.Var, *now: spox.Var) -> list[spox.Var]:
        goes_on, after = step(ndx.reshape(number(ndx.asarray(turn)), ()), *map(ndx.asarray, now))
        return _unwrapped([ndx.reshape(goes_on, (1,)), *after])

    results = op.loop(ndx.reshape(whole(most), (1,)).unwrap_spox(), op.const([True]), _unwrapped(state), body=body)
    return [ndx.asarray(one) for one in results]


def for_each(count: Tensor, step: Callable[..., Tensors], state: Tensors) -> list[Tensor]:
    return repeated(count, lambda *given: (ndx.asarray(True), step(*given)), state)


def mapped(step: Callable[..., Tensor], *tables: Tensor) -> Tensor:
    """`step` on the tables' first rows, then on their second, and so on, with the results stacked."""

    def body(*rows: spox.Var) -> list[spox.Var]:
        return _unwrapped([step(*map(ndx.asarray, rows))])

    return ndx.asarray(op.scan(_unwrapped(tables), body=body, num_scan_inputs=len(tables))[0])
