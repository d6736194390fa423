"""Muon: each convolution steps along its orthogonalised momentum, and everything else is AdamW's.

torch's own Muon takes only 2-D weights, and like Ultralytics' it always works in bf16, which many CPUs emulate.
"""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
"""As in torch.optim.Muon: five rounds take every singular value near 1."""
_ADAM_STEP = 0.2
"""The usual root mean square of AdamW's step. Muon's is scaled to match, as torch's `match_rms_adamw` does."""


def suits_muon(parameter: Tensor) -> bool:
    """Depthwise, first and class convolutions are too thin to gain."""
    return parameter.ndim > 1 and min(len(parameter), parameter[0].numel() // 2) >= 16


def step_size(matrix: Tensor) -> float:
    return _ADAM_STEP * max(matrix.shape) ** 0.5


def _wide_orthogonalised(matrices: Tensor) -> Tensor:
    """The same rounds, worked on the small square `M @ M.T` and applied to `M` once. bf16 is too coarse for this."""
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    gram = matrices @ matrices.mT
    product = None
    for rounds_left in reversed(range(5)):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor if product is None else factor @ product
        if rounds_left:
            gram = factor @ gram @ factor
    return cast(Tensor, product) @ matrices


def orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, dtype).mT
    if matrices.shape[2] >= 4 * matrices.shape[1]:
        return _wide_orthogonalised(matrices)
    return newton_schulz(matrices, dtype)


def newton_schulz(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices.to(dtype)
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class Muon(torch.optim.AdamW):
    """Groups with `use_muon` are stepped here. `dtype` is what the orthogonalising is done in."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype, **options: Any) -> None:
        super().__init__(groups, **options)
        self.dtype = dtype

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            alike: dict[torch.Size, list[Tensor]] = {}
            for parameter in group["params"]:
                if group["use_muon"] and parameter.grad is not None:
                    alike.setdefault(parameter.shape, []).append(parameter)
            for parameters in alike.values():
                self._step_alike(parameters, group)
        super().step()
        return loss

    @torch.no_grad()
    def _step_alike(self, parameters: list[Any], group: dict[str, Any]) -> None:
        """Weights of one shape go through together. Their gradients are dropped, so that AdamW passes them by."""
        beta, lr, directions = group["betas"][0], group["lr"], []
        for parameter in parameters:
            if not (state := self.state[parameter]):  # AdamW expects a step count when it loads a state
                state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(parameter))
            momentum = state["exp_avg"].lerp_(parameter.grad, 1 - beta)
            directions.append(parameter.grad.lerp_(momentum, beta).movedim(1, -1).flatten(1))
            parameter.grad = None
        steps = orthogonalised(torch.stack(directions), self.dtype)
        for parameter, step in zip(parameters, steps, strict=True):
            weight = parameter.mul_(1 - lr * group["weight_decay"]).movedim(1, -1)
            weight.add_(step.reshape(weight.shape), alpha=-lr * step_size(step))
