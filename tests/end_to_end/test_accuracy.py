"""What training must reach, on synthetic data."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from training.synthetic_cases import ball, dice, discs

import nestseg
from nestseg import Cases, InputError, Scan
from nestseg.networks.encoders.resnet import ResNet

QUICK = {"encoder": "none", "width": 8, "batch": 2, "learning_rate": 0.02, "warmup": 5}


@pytest.fixture(scope="module")
def encoder_file(tmp_path_factory):
    torch.manual_seed(7)
    save_file(
        ResNet("resnet18", 3, 2, 2).state_dict(), file := tmp_path_factory.mktemp("w") / "w.safetensors"
    )
    return file


def test_the_default_model_learns_and_starts_from_its_encoder_s_weights(tmp_path, encoder_file):
    run = nestseg.train(Cases(*discs(6)), tmp_path, steps=30, batch=4, pretrained=encoder_file)
    assert (run.plan.network, run.plan.encoder) == ("lean-unet++", "resnet18")
    (image,), (mask,) = discs(1, seed=1)
    assert dice(nestseg.load(run).predict(image), mask) > 0.85
    name = "layer1.0.conv1.weight"
    pair = (
        load_file(encoder_file)[name],
        load_file(tmp_path / "weights.safetensors")[f"encoder.resnet.{name}"],
    )
    assert torch.cosine_similarity(*(each.flatten() for each in pair), dim=0) > 0.5


def test_weights_of_another_encoder_are_refused(tmp_path, encoder_file):
    with pytest.raises(InputError, match="does not hold the weights of a resnet50"):
        nestseg.train(Cases(*discs(3)), tmp_path, steps=1, encoder="resnet50", pretrained=encoder_file)


def test_a_3d_network_learns_volumes_of_16_slices_and_repeats_exactly(tmp_path):
    images, masks = discs(5, side=16, dims=3)
    cases = Cases([Scan(image, np.eye(4)) for image in images[1:]], masks[1:])
    first, second = (nestseg.train(cases, tmp_path / name, steps=50, device="cpu", **QUICK) for name in "ab")
    assert first.plan.dims == 3
    assert dice(nestseg.load(first).predict(Scan(images[0], np.eye(4))), masks[0]) > 0.8
    assert len({(run.path / "weights.safetensors").read_bytes() for run in (first, second)}) == 1


def touching_pairs(seed):
    chance, objects = np.random.default_rng(seed), np.zeros((64, 64), np.uint16)
    for number, corner in enumerate([(16, 16), (16, 48), (48, 16), (48, 48)]):
        towards = 6 * np.exp(1j * chance.uniform(0, np.pi))
        for side in (0, 1):
            centre = corner + (2 * side - 1) * np.array([towards.real, towards.imag])
            objects[ball(objects.shape, centre, 7) & (objects == 0)] = 2 * number + side + 1
    return np.float32((objects > 0) + chance.normal(0, 0.1, objects.shape)), objects


def test_touching_objects_are_told_apart(tmp_path):
    (image, objects), *others = map(touching_pairs, range(7))
    run = nestseg.train(Cases(*zip(*others, strict=True)), tmp_path, steps=120, instances=True, **QUICK)
    predicted = nestseg.load(run).predict(image)
    assert dice(predicted > 0, objects > 0) > 0.9
    assert predicted.max() == 8


def test_strokes_alone_give_whole_objects(tmp_path):
    images, masks = discs(7, side=48)
    strokes = np.full((7, 48, 48), 255, np.uint8)
    for painted, mask in zip(strokes, masks, strict=True):
        row, column = np.argwhere(mask).mean(0).astype(int)
        painted[row, column - 5 : column + 5], painted[2, 8:40] = 1, 0
    run = nestseg.train(Cases(images[1:], strokes[1:]), tmp_path, steps=80, unlabelled=255, **QUICK)
    assert dice(nestseg.load(run).predict(images[0]), masks[0]) > 0.8
