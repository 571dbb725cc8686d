"""Learning from accepted masks, with small networks of SAM's and DINOv2's kinds and random weights."""

import numpy as np
import pytest
import torch
from transformers import Dinov2Config, Dinov2Model, Sam2Config, Sam2Model

from nestseg.errors import InputError
from nestseg.painting.prompts import Prompt, Prompter, decoder_copy, lessons, sam, slices
from nestseg.painting.prompts.shapes import dice
from nestseg.scans import Scan


def small_networks():
    torch.manual_seed(0)
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": [8, 16, 32, 64],
        "blocks_per_stage": [1, 1, 1, 1],
        "num_attention_heads_per_stage": [1, 1, 1, 1],
        "global_attention_blocks": [],
    }
    vision = {"backbone_config": backbone, "backbone_channel_list": [64, 32, 16, 8], "fpn_hidden_size": 64}
    config = Sam2Config(
        vision_config=vision,
        prompt_encoder_config={"hidden_size": 64},
        mask_decoder_config={"hidden_size": 64, "mlp_dim": 16, "num_attention_heads": 1},
    )
    dino = Dinov2Config(hidden_size=8, num_hidden_layers=3, num_attention_heads=1, image_size=56)
    return Sam2Model(config), Dinov2Model(dino)


@pytest.fixture
def prompter(monkeypatch):
    monkeypatch.setattr(sam, "download", small_networks)
    monkeypatch.setattr(slices, "WHOLE_SIDE", 64)
    monkeypatch.setattr(slices, "ZOOM_SIDE", 64)
    monkeypatch.setattr(decoder_copy, "RATE", 5e-3)
    return Prompter("cpu")


def case(left, label=1):
    labels = np.zeros((64, 64), np.uint8)
    labels[16:48, left : left + 24] = label
    return Scan(np.uint8(200) * (labels > 0)), labels


def taught(prompter, name, *given):
    prompter.set_case(name, *given)
    assert not prompter.is_settled
    prompter.learn(600)
    assert prompter.is_settled


def test_it_learns_from_an_accepted_mask_and_undo_takes_that_back(prompter):
    scan, labels = case(24)
    assert prompter.predict(scan) is None
    taught(prompter, "a", *case(8))
    first = prompter.predict(scan)
    assert dice(first == 1, labels == 1) > 0.8
    taught(prompter, "mistake", *case(24, label=2))
    assert (prompter.predict(scan) == 2).any()
    prompter.remove_case("mistake")
    assert prompter.is_settled and np.array_equal(prompter.predict(scan), first)
    prompter.remove_case("a")
    assert prompter.is_settled and prompter.predict(scan) is None


def test_taking_back_an_earlier_case_learns_the_others_anew(prompter, monkeypatch):
    monkeypatch.setattr(lessons, "LEAST_STEPS", 1)
    taught(prompter, "mistake", *case(8, label=2))
    taught(prompter, "b", *case(24))
    prompter.remove_case("mistake")
    assert not prompter.has_learned and not prompter.is_settled
    prompter.learn(600)
    assert prompter.predict(case(8)[0]).max() <= 1


def test_the_network_keeps_the_first_mask_while_it_does_better(prompter, monkeypatch):
    monkeypatch.setattr(lessons, "LEAST_STEPS", 1)
    scan, labels = case(8)
    taught(prompter, "a", scan, labels, labels)
    assert prompter.predict(scan, labels) is None and prompter.predict(scan) is not None


def test_accepted_slices_of_a_volume_give_a_mask_on_its_grid(prompter):
    picture, flat = case(8)
    scan = Scan(np.stack([picture.array] * 50), np.diag([5.0, 1, 1, 1]))
    labels = np.full(scan.shape, 255, np.uint8)
    labels[25] = flat
    taught(prompter, "a", scan, labels)
    assert dice(prompter.predict(scan) == 1, scan.array > 0) > 0.8
    answer = prompter.answer(scan, np.zeros_like(labels), Prompt((3, 30, 20), 1, axis=2))
    assert answer.where.sum() > 24 * 32 / 2


def test_without_the_download_a_click_says_so():
    scan, labels = case(8)
    with pytest.raises(InputError, match=r"sam2.1-hiera-tiny, which could not be downloaded.*brush"):
        Prompter().answer(scan, labels, Prompt((5, 5), 1))
