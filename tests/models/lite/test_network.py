import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from komatrain.labels import PANEL, SFX, TEXT, spec_of
from komatrain.models.family import Start, Weights
from komatrain.models.info import FORMAT_VERSION, DetectorInfo
from komatrain.models.lite.architecture import SIZES
from komatrain.models.lite.decoder import Decoder
from komatrain.models.lite.edges import edge_loss, snapped
from komatrain.models.lite.loss import LiteLoss, assign
from komatrain.models.lite.network import LiteNetwork, build_network, cell_centres
from komatrain.models.registry import FAMILIES

FRESH = Start(FAMILIES["lite"])
NO_ROWS = torch.empty(0, 6)


@pytest.mark.parametrize("name", SIZES)
@pytest.mark.parametrize("label", [TEXT, PANEL])
def test_fusing_the_layers_changes_no_output(name, label):
    torch.manual_seed(0)
    model, images = build_network(name, FRESH, [label]), torch.rand(2, 3, 96, 64)
    for _ in range(3):
        model(images)  # so that BatchNorm has statistics to fold in
    assert torch.allclose(Decoder(model).model(images)[0], model.eval()(images)[0], atol=1e-4)


@pytest.mark.parametrize("box", [(13, 14, 17, 19), (20, 30, 100, 70), (0, 0, 1600, 1280)])
def test_a_box_of_any_size_can_be_drawn(box):
    """The outputs alone are fitted, from a box that holds no cell's centre to one far over YOLO's limit."""
    maps = torch.zeros(1, 5, 160, 200) if box[2] > 128 else torch.zeros(1, 5, 16, 16)
    maps.requires_grad_()
    optimizer, rows = torch.optim.Adam([maps]), torch.tensor([[0.0, *box, 0]])
    for step in range(150):
        optimizer.param_groups[0]["lr"] = 0.3 * (1 - step / 150) ** 2
        optimizer.zero_grad()
        LiteLoss(8, shared=False)((maps, None), (0, 0), rows, NO_ROWS, 0).backward()
        optimizer.step()
    decoder = Decoder(LiteNetwork(SIZES["lite"], 1))
    decoder.model.forward = lambda _: (maps.detach(), None)
    (found,) = decoder(torch.empty(0))
    middle, size = found[:4, found[4].argmax()].chunk(2)
    assert torch.cat([middle - size / 2, middle + size / 2]).tolist() == pytest.approx(
        box, abs=0.02 * (box[2] - box[0]) + 0.2
    )


@given(st.integers(0, 999))
def test_a_cell_answers_only_for_a_box_that_it_is_in_and_for_just_one(seed):
    random = torch.Generator().manual_seed(seed)
    corner = torch.rand(6, 2, generator=random) * 6
    boxes = torch.cat([corner, corner + 0.2 + torch.rand(6, 2, generator=random) * 4], dim=1)
    rows = torch.cat([torch.arange(6)[:, None] % 2, boxes, torch.zeros(6, 1)], dim=1)
    centres = cell_centres(torch.empty(0, 0, 10, 10))
    drawn = 1 + torch.rand(2, 100, 4, generator=random) * 2
    cells, iou = assign(drawn, torch.randn(2, 100, 1, generator=random), centres, rows, 10)
    box, slot = torch.nonzero(iou, as_tuple=True)
    own = centres[cells[box, slot]]
    assert len(box) and ((own >= boxes[box, :2] - 0.5) & (own <= boxes[box, 2:] + 0.5)).all()
    assert len(set(zip((box % 2).tolist(), cells[box, slot].tolist(), strict=True))) == len(box)


def test_learnt_edges_pull_a_rough_box_onto_the_label():
    box = torch.tensor([[2.3, 1.6, 11.8, 14.1]])
    edges = torch.zeros(1, 8, 16, 14, requires_grad=True)
    optimizer = torch.optim.Adam([edges])
    for step in range(150):
        optimizer.param_groups[0]["lr"] = 0.2 * (1 - step / 150)
        optimizer.zero_grad()
        edge_loss(edges, torch.tensor([0]), box)[0].backward()
        optimizer.step()
    rough = box + torch.tensor([0.7, -0.6, -0.8, 0.5])
    assert torch.allclose(snapped(rough[None], torch.full((1, 1, 4), 5.0), edges)[0], box, atol=0.05)


def test_a_batch_with_no_box_has_a_finite_loss():
    model = build_network("lite", FRESH, [PANEL])
    loss = LiteLoss(16, shared=False)(model(torch.rand(2, 3, 64, 64)), (64, 64), NO_ROWS, NO_ROWS, 0)
    loss.backward()
    assert loss > 0 and all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_new_labels_keep_the_boxes_and_the_classes_that_the_weights_knew():
    old = build_network("lite", FRESH, [TEXT, SFX])
    info = DetectorInfo(FORMAT_VERSION, ("text", "sfx"), 896, 0.5, family="lite")
    new = build_network("", Start(FRESH.family, Weights(old, info)), [spec_of("face"), SFX, TEXT])
    assert torch.equal(new.head.weight[[0, 1, 2, 3, 6, 5]], old.head.weight)
    assert not any(torch.equal(new.head.weight[4], row) for row in old.head.weight)
