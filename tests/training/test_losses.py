import pytest
import torch
import torch.nn.functional as F

from nestseg.training.losses import LOSSES


def one_hot(labels, classes=2):
    return F.one_hot(labels, classes).movedim(-1, 1).float()


@pytest.mark.parametrize("name", LOSSES)
def test_the_truth_scores_best_and_empty_patches_give_finite_gradients(name):
    labels = torch.randint(3, (3, 8, 8), generator=torch.Generator().manual_seed(0))
    labels[0] = 0
    target = one_hot(labels, 3)
    unsure = torch.zeros_like(target, requires_grad=True)
    LOSSES[name](unsure, target).backward()
    assert LOSSES[name](20 * target, target) < LOSSES[name](unsure, target)
    assert unsure.grad.isfinite().all()


def test_the_papers_losses_follow_their_formulas():
    chance = torch.Generator().manual_seed(0)
    logits, labels = torch.randn(1, 2, 8, 8, generator=chance), torch.randint(2, (1, 8, 8), generator=chance)
    p, target = logits.softmax(1), one_hot(labels)
    shared, total = (p * target).sum((0, 2, 3)), (p + target).sum((0, 2, 3))
    first = 0.5 * F.binary_cross_entropy(p[:, 1], target[:, 1]) + 1 - 2 * shared[1] / total[1]
    second = 0.7 * F.cross_entropy(logits, labels) + 0.3 * (1 - (2 * shared + 1) / (total + 1)).mean()
    torch.testing.assert_close(LOSSES["bce+dice"](logits, target), first)
    torch.testing.assert_close(LOSSES["0.7ce+0.3dice"](logits, target), second)


def test_missing_a_small_object_costs_more_than_as_many_pixels_of_a_large_one():
    labels = torch.zeros(2, 16, 16, dtype=torch.long)
    labels[0, :3, :3], labels[1, :12, :12] = 1, 1

    def loss_without_corner(sample):
        predicted = labels.clone()
        predicted[sample, :3, :3] = 0
        return LOSSES["ce+dice"](10 * one_hot(predicted), one_hot(labels))

    assert loss_without_corner(0) > loss_without_corner(1) + 0.1
