"""A copy of SAM's mask decoder that learns the project's classes, and needs no click.

The published decoder stays as it is, because one that learns from a few masks forgets how to obey clicks.
"""

from copy import deepcopy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nestseg.painting.prompts.sam import Features, Sam

RATE, TOKEN_RATE, AVERAGING = 1e-4, 1e-2, 0.97
HEIGHTS = 8


class ClassDecoder(nn.Module):
    """Each class has a mask token and a head of its own, so that one pass gives all of them."""

    def __init__(self, sam: Sam, classes: int) -> None:
        super().__init__()
        prompter, decoder = sam.model.prompt_encoder, deepcopy(sam.model.mask_decoder).float()
        first, head = decoder.mask_tokens.weight[:1], decoder.output_hypernetworks_mlps[0]
        noise = torch.randn(classes + 1, first.shape[1], generator=torch.Generator().manual_seed(0))
        decoder.mask_tokens.weight = nn.Parameter(first + 0.1 * first.std() * noise.to(first))
        decoder.output_hypernetworks_mlps = nn.ModuleList(deepcopy(head) for _ in range(classes + 1))
        decoder.num_mask_tokens = classes + 1
        self.decoder = decoder.requires_grad_(True)
        for layer in decoder.transformer.layers:
            layer.mlp.requires_grad_(False).to(sam.precision)  # half of the weights, and of a step's time
        self.prompts = nn.Parameter(prompter.not_a_point_embed.weight.repeat(2, 2, 1))
        """For a whole slice, and for a zoomed window."""
        self.no_mask = nn.Parameter(prompter.no_mask_embed.weight[0].clone())
        self.heights = nn.Parameter(first.new_zeros(HEIGHTS, first.shape[1]))
        self.semantics = nn.Parameter(first.new_zeros(first.shape[1], 2 * sam.dino.config.hidden_size))
        """Adds DINOv2's features to SAM's."""

    def forward(self, features: Features, positions: Tensor, is_zoomed: bool, height: float) -> Tensor:
        """The background's and each class's logits, at stride 4. `height` is the slice's, from 0 to 1."""
        *fine, coarse = features.embeddings
        dense = self.no_mask + F.linear(features.semantics / 2, self.semantics)
        waves = torch.cos(torch.pi * height * torch.arange(HEIGHTS, device=coarse.device)) / HEIGHTS
        prompts = self.prompts[int(is_zoomed)] + waves.to(self.heights) @ self.heights
        logits = self.decoder(
            image_embeddings=coarse,
            image_positional_embeddings=positions,
            sparse_prompt_embeddings=prompts[None, None],
            dense_prompt_embeddings=dense.permute(2, 0, 1)[None].to(coarse),
            multimask_output=True,
            high_resolution_features=fine,
        )[0][0, 0]
        return F.pad(logits.float(), (0, 0, 0, 0, 1, 0))


class DecoderCopy:
    steps: int
    _average: ClassDecoder

    def __init__(self, sam: Sam, classes: int, earlier: "DecoderCopy | None" = None) -> None:
        """It goes on from an `earlier` one that knew fewer classes."""
        self.sam, self.classes, self._network = sam, classes, ClassDecoder(sam, classes)
        if earlier:
            weights = self._network.state_dict()
            for name, known in earlier._average.state_dict().items():
                weights[name][: len(known)] = known
        tokens = [self._network.prompts, self._network.heights, self._network.decoder.mask_tokens.weight]
        self._learned = [each for each in self._network.parameters() if each.requires_grad]
        others = [each for each in self._learned if not any(each is token for token in tokens)]
        groups: list[dict[str, object]] = [{"params": others}, {"params": tokens, "lr": TOKEN_RATE}]
        self._optimiser = torch.optim.AdamW(groups, RATE, fused=True)
        self._average = deepcopy(self._network).requires_grad_(False)
        self._averaged = [
            mean
            for mean, own in zip(self._average.parameters(), self._network.parameters(), strict=True)
            if own.requires_grad
        ]
        self.steps = earlier.steps if earlier else 0

    def copy(self) -> "DecoderCopy":
        return deepcopy(self, {id(self.sam): self.sam})

    def step(self, features: Features, is_zoomed: bool, height: float, target: np.ndarray) -> None:
        """`target` has each class's share of each cell, from 0 to 255. Unlabelled cells have none."""
        positions = self.sam.positions(len(features.semantics))
        with torch.autocast(self.sam.where.type, torch.bfloat16, self.sam.precision != torch.float32):
            logits = self._network(features, positions, is_zoomed, height)
        shares = F.pad(torch.tensor(target).to(logits) / 255, (0, 0, 0, 0, 0, len(logits) - len(target)))
        logs = logits.log_softmax(0)
        found, wanted = logs[1:].exp() * shares.sum(0), shares[1:]
        dice = (2 * (found * wanted).sum((1, 2)) + 1) / ((found + wanted).sum((1, 2)) + 1)
        is_present = wanted.sum((1, 2)) > 0
        loss = -(logs * shares).sum(0).mean() + ((1 - dice) * is_present).sum() / is_present.sum().clamp(
            min=1
        )
        self._optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._learned, 1.0)
        self._optimiser.step()
        self.steps += 1
        for mean, own in zip(self._averaged, self._learned, strict=True):
            mean.lerp_(own.detach(), max(1 - AVERAGING, 3 / (self.steps + 2)))

    def frozen(self) -> "Learned":
        return Learned(self.sam, deepcopy(self._average).to(self.sam.precision))


class Learned:
    """The copy as it stood at one moment. Clicks can use it while learning goes on."""

    def __init__(self, sam: Sam, network: ClassDecoder) -> None:
        self._sam, self._network = sam, network

    def logits(self, features: Features, is_zoomed: bool, height: float) -> np.ndarray:
        positions = self._sam.positions(len(features.semantics))
        return self._network(features, positions, is_zoomed, height).cpu().numpy()
