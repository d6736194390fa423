"""Muon and AdamW for a GPU: an update is a few large kernels, and the host never waits to hear how it went."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from komatrain.trainers.muon import newton_schulz, step_size

LEAST_ROWS = 64
"""A GPU takes as long over a stack of smaller matrices."""


def _gradients_in_one_tensor(parameters: Sequence[Tensor]) -> Tensor:
    sizes = [-(-parameter.numel() // 4) * 4 for parameter in parameters]  # fused kernels want 16-byte boundaries
    every = parameters[0].new_zeros(sum(sizes))
    for parameter, own in zip(parameters, every.split(sizes), strict=True):
        parameter.grad = own.as_strided(parameter.shape, parameter.stride())
    return every


def _as_wide_matrix(gradient: Tensor) -> Tensor:
    matrix = gradient.movedim(1, -1).view(len(gradient), -1)
    return matrix if len(matrix) <= matrix.shape[1] else matrix.T


def _orthogonalise(matrices: Sequence[Tensor], dtype: torch.dtype) -> None:
    """In place. Rows and columns of zeros change nothing, so matrices of many shapes can share a stack."""
    by_rows: dict[int, list[Tensor]] = {}
    for matrix in matrices:
        by_rows.setdefault(max(LEAST_ROWS, 1 << (len(matrix) - 1).bit_length()), []).append(matrix)
    for rows, alike in by_rows.items():
        stack = alike[0].new_zeros(len(alike), rows, max(matrix.shape[1] for matrix in alike))
        for matrix, layer in zip(alike, stack, strict=True):
            layer[: len(matrix), : matrix.shape[1]] = matrix
        for matrix, layer in zip(alike, newton_schulz(stack, dtype), strict=True):
            matrix.copy_(layer[: len(matrix), : matrix.shape[1]])


class QueuedOptimizer(torch.optim.AdamW):
    """Its groups and its state are `Muon`'s, so a run can resume with either. `update` does the work."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype, **options: Any) -> None:
        super().__init__(groups, **options)
        self.dtype = dtype
        self.gradients = _gradients_in_one_tensor([one for group in self.param_groups for one in group["params"]])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Lightning's closure ends in the hook that calls `update`."""
        return closure() if closure else None

    def zero_grad(self, set_to_none: bool = True) -> None:
        """`update` has done it."""

    @torch.no_grad()
    def update(self, lr_factor: Tensor, most_norm: float) -> Tensor:
        """Gives the gradients' norm before clipping. If that isn't finite, no weight moves."""
        norm = torch.linalg.vector_norm(self.gradients)
        finite = norm.isfinite()
        self.gradients.mul_((most_norm / (norm + 1e-6)).clamp(max=1)).masked_fill_(~finite, 0)
        for group in self.param_groups:
            (self._muon if group["use_muon"] else self._adamw)(group, lr_factor * finite * group["peak_lr"])
        self.gradients.zero_()
        return norm

    def _kept(self, group: dict[str, Any], name: str) -> list[Tensor]:
        for parameter in group["params"]:
            if name not in self.state[parameter]:
                self.state[parameter][name] = parameter.new_zeros(()) if name == "step" else torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in group["params"]]

    def _adamw(self, group: dict[str, Any], lr: Tensor) -> None:
        adamw(
            group["params"],
            [parameter.grad for parameter in group["params"]],
            self._kept(group, "exp_avg"),
            self._kept(group, "exp_avg_sq"),
            [],
            self._kept(group, "step"),
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=lr,
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            maximize=False,
        )

    def _muon(self, group: dict[str, Any], lr: Tensor) -> None:
        weights, beta = group["params"], group["betas"][0]
        steps, momenta = [weight.grad for weight in weights], self._kept(group, "exp_avg")
        self._kept(group, "step")  # AdamW expects it when it loads a state
        torch._foreach_lerp_(momenta, steps, 1 - beta)
        torch._foreach_lerp_(steps, momenta, beta)
        matrices = [_as_wide_matrix(step) for step in steps]
        _orthogonalise(matrices, self.dtype)
        torch._foreach_mul_(steps, [step_size(matrix) for matrix in matrices])
        torch._foreach_add_(steps, weights, alpha=group["weight_decay"])
        torch._foreach_mul_(steps, lr)
        torch._foreach_sub_(weights, steps)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """An optimizer that wasn't fused counted its steps on the host."""
        groups = [group | {"fused": True} for group in state_dict["param_groups"]]
        super().load_state_dict(state_dict | {"param_groups": groups})
