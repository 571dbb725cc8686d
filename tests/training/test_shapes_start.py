"""The planner's 3-D network starts from the weights that come with nestseg."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from training.synthetic_cases import discs

import nestseg
from nestseg import Cases, InputError, Scan
from nestseg.planning.pretrained import SHAPES, SHAPES_FILE
from nestseg.training.starting_weights import STEM

UNMOVED = {"steps": 1, "learning_rate": 1e-12, "tune_finish": False}


def volumes(modalities=1):
    images, masks = discs(3, side=16, dims=3)
    stacked = (np.stack([image] * modalities, -1) if modalities > 1 else image for image in images)
    return Cases([Scan(image, np.eye(4)) for image in stacked], masks)


@pytest.mark.parametrize(("modalities", "depth"), [(1, 2), (2, 3)])
def test_every_stored_kernel_reaches_the_network(tmp_path, modalities, depth):
    run = nestseg.train(volumes(modalities), tmp_path, depth=depth, **UNMOVED)
    stored, taken = load_file(SHAPES_FILE), load_file(tmp_path / "weights.safetensors")
    assert run.plan.pretrained == SHAPES
    assert taken[STEM].shape[1] == modalities
    taken[STEM] = taken[STEM].sum(1, keepdim=True)
    for name, kernel in stored.items():
        assert kernel.ndim < 2 or torch.allclose(taken[name], kernel.float(), atol=1e-6), name
    assert "synthetic shapes" in json.loads((tmp_path / "history.json").read_text())["methods"]


def test_another_network_starts_from_scratch_and_cannot_be_given_them(tmp_path):
    assert nestseg.train(volumes(), tmp_path / "narrow", width=8, **UNMOVED).plan.pretrained is None
    with pytest.raises(InputError, match="width=32"):
        nestseg.train(volumes(), tmp_path / "refused", width=8, pretrained=SHAPES, **UNMOVED)
