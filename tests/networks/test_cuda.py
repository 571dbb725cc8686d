"""Recorded steps, on a real card."""

import pytest
import torch
from training.tiny_runs import Unnormalised, batch

from nestseg.model.target import Batch, Target
from nestseg.networks import NETWORKS, build_network
from nestseg.networks.device import PRECISIONS, Device
from nestseg.planning.plan import Plan
from nestseg.training.learner import Learner
from nestseg.training.losses import LOSSES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def learn(learner, steps):
    """The batch and the rate change in each step, which a recording must follow."""
    losses = [
        learner.step(Batch(*(each.cuda() for each in batch(step))), 0.05 / (1 + step)) for step in steps
    ]
    return torch.stack(losses)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("optimiser", ["muon", "adamw", "adam", "sgd"])
def test_recorded_steps_equal_ordinary_ones(optimiser, precision):
    plan, device = Plan(optimiser=optimiser), Device.select("cuda", precision)
    recorded, ordinary = (
        Learner(Unnormalised(), Target(2), plan, device, loss) for loss in (None, LOSSES[plan.loss])
    )
    close = {"atol": 5e-3, "rtol": 0}
    torch.testing.assert_close(learn(recorded, range(8)), learn(ordinary, range(8)), **close)
    torch.testing.assert_close(recorded.network.state_dict(), ordinary.network.state_dict(), **close)


@pytest.mark.parametrize("optimiser", ["muon", "sgd"])
def test_a_restored_learner_goes_on_as_the_first_does(optimiser):
    first, second = (
        Learner(Unnormalised(), Target(2), Plan(optimiser=optimiser), Device.select()) for _ in range(2)
    )
    learn(first, range(4))
    learn(second, range(9, 13))
    second.restore(
        {part: {n: t.cpu() for n, t in tensors.items()} for part, tensors in first.state().items()}
    )
    torch.testing.assert_close(learn(second, range(4, 9)), learn(first, range(4, 9)), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("name", "dims"), [*((name, 2) for name in NETWORKS), ("lean-unet++", 3)])
def test_every_network_learns_from_a_recording(name, dims):
    torch.manual_seed(0)
    plan = Plan(network=name, width=8, dims=dims)
    learner = Learner(build_network(name, 1, 2, **plan.network_settings), Target(2), plan, Device.select())
    images = torch.randn(4, 1, *[32] * dims, device="cuda")
    images[:2, ..., :16] += 3
    inside = torch.zeros_like(images)
    inside[:2, ..., :16] = 1
    losses = [learner.step(Batch.of(images, torch.cat([1 - inside, inside], 1)), 3e-3) for _ in range(40)]
    assert losses[-1] < 0.9 * losses[3]


def test_a_card_that_runs_out_of_memory_takes_the_batch_in_parts():
    device = Device.select()
    learner = Learner(build_network("unet", 1, 2, width=32, depth=1), Target(2), Plan(), device)
    images = torch.randn(32, 1, 512, 512, device="cuda")
    target = torch.cat([images < 0, images >= 0], 1).float()
    device.free_memory()
    allowed = torch.cuda.memory_reserved() + 2e9
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        losses = [learner.step(Batch.of(images, target), 3e-3) for _ in range(10)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert learner.pieces > 1
    assert losses[-1] < losses[3]
