"""DINOv2's weights, folded into the probe, against the implementation that they were published for."""

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from nestseg.networks.probe import HEADS, PATCH, READ_BLOCKS, TOKENS, WIDTH, LinearProbe


def test_the_probe_computes_dinov2s_features(tmp_path):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=WIDTH, num_attention_heads=HEADS, image_size=518, patch_size=PATCH
    )
    published = transformers.Dinov2Model(config).eval().requires_grad_(False)
    for tensor in published.parameters():
        if tensor.ndim == 1:  # norms, scales and biases start as ones and zeros, which would hide a mistake
            tensor += 0.3 * torch.randn_like(tensor)
    published.save_pretrained(tmp_path)
    probe = LinearProbe(2)
    probe.load_pretrained(load_file(tmp_path / "model.safetensors"))
    images = torch.randn(1, 3, TOKENS * PATCH, TOKENS * PATCH)
    blocks = published(images, output_hidden_states=True).hidden_states[1:]
    expected = F.normalize(torch.cat([published.layernorm(blocks[n])[:, 1:] for n in READ_BLOCKS], 2), dim=2)
    assert (probe.features(images).flatten(1, 2) - expected).norm(dim=2).max() < 0.015
