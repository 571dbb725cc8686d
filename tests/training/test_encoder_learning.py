"""How a pretrained encoder starts, and how fast it changes."""

import pytest
import torch

from nestseg.model.target import Batch, Target
from nestseg.networks import build_network
from nestseg.networks.device import Device
from nestseg.networks.encoders.resnet import ResNet
from nestseg.planning.plan import Plan
from nestseg.training.learner import Learner


def test_frozen_stages_stay_and_the_others_learn_at_their_share_of_the_rate():
    torch.manual_seed(0)
    network = build_network("lean-unet++", 1, 2, width=8, depth=1, stride=4, encoder="resnet18")
    before = {name: parameter.detach().clone() for name, parameter in network.named_parameters()}
    plan = Plan(pretrained="weights", frozen_stages=2, encoder_rate=0.25, weight_decay=0)
    images = torch.randn(2, 1, 32, 32)
    learner = Learner(network, Target(2), plan, Device.select("cpu", "float32"))
    learner.step(Batch.of(images, torch.cat([images < 0, images >= 0], 1).float()), 0.01)
    moved = {name: (p.detach() - before[name]).abs().max().item() for name, p in network.named_parameters()}
    assert moved["encoder.resnet.conv1.weight"] == moved["encoder.resnet.layer1.1.bn2.bias"] == 0
    assert moved["encoder.resnet.layer2.0.conv1.weight"] == pytest.approx(0.0025, rel=0.01)
    assert moved["heads.1.scores.bias"] == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize(("modalities", "slices"), [(2, 1), (2, 3), (4, 5)])
def test_each_filter_of_the_stem_starts_on_one_modality(modalities, slices):
    published, taker = ResNet("resnet18", 3, 1, 2), ResNet("resnet18", modalities * slices, 1, 2)
    taker.load_pretrained(published.state_dict(), modalities)
    stem = taker.conv1.weight.unflatten(1, (modalities, slices))
    reads = stem.flatten(2).any(2)
    assert reads.sum(1).tolist() == [1] * 64
    assert reads.sum(0).tolist() == [64 // modalities] * modalities
    assert torch.allclose(stem.sum((1, 2)), published.conv1.weight.sum(1), atol=1e-6)
