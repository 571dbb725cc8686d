"""DINOv2's weights, in the probe and in the encoder, against the published implementation."""

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from nestseg.networks.dinov2 import HEADS, PATCH, READ_BLOCKS, TOKENS, WIDTH
from nestseg.networks.encoders.transformer import TransformerEncoder
from nestseg.networks.probe import LinearProbe


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Random weights under the published names, a picture, and its tokens after each block that is read."""
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=WIDTH, num_attention_heads=HEADS, image_size=518, patch_size=PATCH
    )
    model = transformers.Dinov2Model(config).eval().requires_grad_(False)
    for tensor in model.parameters():
        if tensor.ndim == 1:  # norms, scales and biases start as ones and zeros, which would hide a mistake
            tensor += 0.3 * torch.randn_like(tensor)
    model.save_pretrained(folder := tmp_path_factory.mktemp("dinov2"))
    images = torch.randn(1, 3, TOKENS * PATCH, TOKENS * PATCH)
    blocks = model(images, output_hidden_states=True).hidden_states[1:]
    return load_file(folder / "model.safetensors"), images, [blocks[n][:, 1:] for n in READ_BLOCKS]


def test_the_probe_computes_dinov2s_features(published):
    weights, images, tokens = published
    probe = LinearProbe(2)
    probe.load_pretrained(weights)
    norm = weights["layernorm.weight"], weights["layernorm.bias"]
    expected = F.normalize(torch.cat([F.layer_norm(each, (WIDTH,), *norm) for each in tokens], 2), dim=2)
    assert (probe.features(images).flatten(1, 2) - expected).norm(dim=2).max() < 0.015


def test_the_encoder_starts_with_dinov2s_features_and_learns_only_its_later_blocks(published):
    weights, images, tokens = published
    encoder = TransformerEncoder(3, [8, 16], 4)
    encoder.load_pretrained(weights)
    encoder.freeze(2)
    found = encoder.transformer(images, (TOKENS, TOKENS))
    expected = torch.cat([F.layer_norm(each, (WIDTH,)) for each in tokens], 2)
    torch.testing.assert_close(found.flatten(2).mT, expected, atol=2e-3, rtol=0)
    learning = [n.split(".")[:2] for n, each in encoder.transformer.named_parameters() if each.requires_grad]
    assert {tuple(each) for each in learning} == {("blocks", str(block)) for block in range(3, 12)}
