import pytest
import torch

from komatrain.trainers.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(16, 144), (96, 32)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_orthogonalising_keeps_the_directions_and_evens_their_lengths(shape, dtype):
    matrices = (
        torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)) * torch.tensor([1e-4, 1, 50])[:, None, None]
    )
    result = orthogonalised(matrices, dtype).float()
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    lengths = torch.linalg.svdvals(result)
    assert lengths.min() > 0.6 and lengths.max() < 1.25
    assert torch.cosine_similarity(result.flatten(1), (left @ right).flatten(1)).min() > 0.97


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_convolution_steps_as_in_torchs_muon_and_the_rest_as_in_adamw(layout):
    torch.manual_seed(0)
    kernel = torch.nn.Parameter(torch.randn(16, 8, 3, 3).to(memory_format=layout) / 100)
    bias = torch.nn.Parameter(torch.randn(16))
    matrix, their_bias = (torch.nn.Parameter(one.detach().clone()) for one in (kernel.flatten(1), bias))
    options = {"lr": 0.1, "weight_decay": 0.5}
    groups = [{"params": [kernel], "use_muon": True}, {"params": [bias], "use_muon": False}]
    optimizers = [
        Muon(groups, torch.float32, **options),
        torch.optim.Muon([matrix], momentum=0.9, adjust_lr_fn="match_rms_adamw", **options),
        torch.optim.AdamW([their_bias], **options),
    ]
    for _ in range(3):
        kernel.grad, bias.grad = torch.randn_like(kernel), torch.randn(16)
        matrix.grad, their_bias.grad = kernel.grad.flatten(1).clone(), bias.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert torch.equal(bias, their_bias)
    assert (kernel.flatten(1) - matrix).norm() < 0.03 * matrix.norm()  # torch's works in bf16
