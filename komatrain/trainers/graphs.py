"""CUDA graphs: a function's kernels are recorded once, and from then on launched by a single call.

Our networks are so small that a GPU runs a kernel faster than Python can launch the next.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from komatrain.errors import UserError
from komatrain.models.hardware import cause_of


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class Replayed:
    """A function of tensors, with a graph for each set of their shapes.

    The function mustn't read a tensor's value on the host, or depend on a Python value that changes. The other tensors
    that it uses must stay where they are.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self._stream = torch.cuda.Stream()
        self._memory = torch.cuda.graph_pool_handle()
        self._recordings: dict[tuple[torch.Size, ...], _Recording | None] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._recordings:
            self._recordings[shapes] = None
            return self._rehearse(inputs)
        recording = self._recordings[shapes] = self._recordings[shapes] or self._record(inputs)
        for recorded, tensor in zip(recording.inputs, inputs, strict=True):
            recorded.copy_(tensor)
        recording.graph.replay()
        return recording.output.clone()

    def _rehearse(self, inputs: tuple[Tensor, ...]) -> Tensor:
        """An ordinary call, in which libraries choose kernels and make what they keep. Neither can be recorded."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            output = self._function(*inputs)
        torch.cuda.synchronize()
        return output

    def _record(self, inputs: tuple[Tensor, ...]) -> _Recording:
        graph, own = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        try:
            with torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
                return _Recording(graph, own, self._function(*own))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise UserError(
                f"This network can't be recorded as a CUDA graph ({cause_of(error)}). "
                "Run the same command with trainer.cuda_graphs=false."
            ) from None
