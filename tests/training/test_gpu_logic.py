"""What a GPU calls for, as far as a processor can show it."""

import pytest
import torch
from training.tiny_runs import Unnormalised, batch

from nestseg import InputError
from nestseg.model.target import Target
from nestseg.networks import build_network
from nestseg.networks.device import Device
from nestseg.planning.plan import Plan
from nestseg.training.checkpoint import pack, unpack
from nestseg.training.learner import Learner

FLOAT32, FLOAT16 = (Device(torch.device("cpu"), precision) for precision in (torch.float32, torch.float16))


def limit_memory(monkeypatch, kind, pixels):
    forward = kind.forward

    def limited(network, images):
        if images.numel() > pixels:
            raise torch.OutOfMemoryError
        return forward(network, images)

    monkeypatch.setattr(kind, "forward", limited)


def trained(steps=3):
    learner = Learner(Unnormalised(), Target(2), Plan(loss="ce", optimiser="sgd"), FLOAT32)
    losses = [learner.step(batch(step, size=5), 0.1) for step in range(steps)]
    return learner, losses


def test_a_batch_that_does_not_fit_is_taken_in_parts_to_the_same_effect(monkeypatch):
    whole, whole_losses = trained()
    limit_memory(monkeypatch, Unnormalised, 2 * 64)
    parted, losses = trained()
    assert parted.pieces == 4
    torch.testing.assert_close(losses, whole_losses)
    torch.testing.assert_close(parted.network.state_dict(), whole.network.state_dict())


def test_a_single_patch_that_does_not_fit_is_refused(monkeypatch):
    limit_memory(monkeypatch, Unnormalised, 63)
    with pytest.raises(InputError, match=r"too little memory.*smaller patch"):
        trained()


def test_float16_survives_an_overflow_and_its_scale_is_in_the_checkpoint():
    first, second = (Learner(Unnormalised(), Target(2), Plan(optimiser="muon"), FLOAT16) for _ in range(2))
    first.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**40)
    first.step(batch(0), 0.01)
    assert all(tensor.isfinite().all() for part in first.state().values() for tensor in part.values())
    second.restore(unpack(pack(first.state())))
    assert second.scaler.get_scale() == 2.0**39


@pytest.mark.parametrize("optimiser", ["muon", "adamw", "adam", "sgd"])
def test_an_optimiser_learns_alike_in_either_layout_and_goes_on_from_its_state(optimiser):
    plan, plain = Plan(optimiser=optimiser), Device(torch.device("cpu"), torch.float32, channels_last=False)
    unbroken, first, second = (
        Learner(build_network("unet", 1, width=4, depth=1), Target(2), plan, device)
        for device in (plain, FLOAT32, FLOAT32)
    )
    first.network.load_state_dict(unbroken.network.state_dict())
    for learner in (unbroken, first):
        learner.step(batch(0), 0.01)
    second.restore(unpack(pack(first.state())))
    losses = [[learner.step(batch(step), 0.01) for step in (1, 2, 3)] for learner in (unbroken, second)]
    torch.testing.assert_close(*losses, atol=1e-3, rtol=0)


def test_sgd_starts_from_zero_momentum_when_its_first_step_overflows():
    learner = Learner(Unnormalised(), Target(2), Plan(optimiser="sgd"), FLOAT16)
    learner.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**40)
    learner.step(batch(0), 0.01)
    momenta = learner.state()["optimiser"].values()
    assert [bool(each.any()) for each in momenta] == [False] * 6
