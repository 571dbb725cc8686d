import pytest
import torch
import torch.nn.functional as F
from scipy.ndimage import distance_transform_edt

from nestseg.training.edge_losses import boundaries, edge_loss


@pytest.fixture
def square():
    """Labels, and their one-hot form."""
    torch.manual_seed(0)
    labels = torch.zeros(1, 24, 24, dtype=torch.long)
    labels[:, 6:16, 8:] = 1
    return labels, F.one_hot(labels).movedim(-1, 1).float()


def test_boundaries_lie_within_two_pixels_of_another_class(square):
    labels, one_hot = square
    inside = labels[0].numpy() == 1
    near = distance_transform_edt(inside) + distance_transform_edt(~inside) <= 2
    assert (boundaries(one_hot)[0, 0].numpy() == near).all()


def test_only_the_right_masks_and_edges_cost_nothing(square):
    labels, one_hot = square
    logits, edges = 40 * one_hot, 40 * boundaries(one_hot) - 20
    assert edge_loss(logits, edges, labels) < 1e-4
    assert edge_loss(logits.roll(3, 2), edges, labels) > 1
    assert edge_loss(logits, torch.zeros_like(edges), labels) == pytest.approx(20 * 0.6931, abs=0.01)


@pytest.mark.parametrize("grid", [(16, 16), (1, 3)])
@pytest.mark.parametrize("certainty", [0, 100])
def test_empty_labels_give_a_finite_loss_and_gradient(grid, certainty):
    logits, edges = torch.zeros(1, 2, *grid), torch.zeros(1, 1, *grid, requires_grad=True)
    logits[:, 0] = certainty
    logits.requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        loss = edge_loss(logits.bfloat16(), edges.bfloat16(), torch.zeros(1, *grid, dtype=torch.uint8))
    loss.backward()
    assert all(each.isfinite().all() for each in (loss, logits.grad, edges.grad))
