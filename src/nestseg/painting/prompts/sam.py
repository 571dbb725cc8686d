"""SAM 2.1 as published (Ravi et al. 2024, arXiv 2408.00714), on square pictures of any side."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from nestseg.errors import InputError
from nestseg.networks.device import Device

if TYPE_CHECKING:
    from transformers import Sam2Model

logger = logging.getLogger(__name__)

NAME, REVISION = "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"
MEAN, SPREAD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
OUTSIDE, INSIDE, FIRST_CORNER, SECOND_CORNER = range(4)
Mark = tuple[float, float, int]
"""A row and a column, as shares of the picture's sides, and one of the four kinds above."""


@dataclass(frozen=True)
class Features:
    stages: list[Tensor]
    """The encoder's four stages, (rows, columns, channels), at strides 4 to 32."""
    embeddings: list[Tensor]
    """What the decoder takes, (1, channels, rows, columns), at strides 4 to 16."""


def download() -> "Sam2Model":
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        from transformers import Sam2Config, Sam2Model
        from transformers.utils.logging import disable_progress_bar
    except ImportError as error:
        remedy = 'Run: pip install "nestseg[train]". The brush works without it'
        raise InputError("The click and box tools", "need transformers", remedy) from error
    disable_progress_bar()
    for is_cached in (True, False):
        try:
            source = {"revision": REVISION, "local_files_only": is_cached, "token": False}
            # The checkpoint is that of the video model, of which the model for pictures is a part.
            config = Sam2Config.from_dict(Sam2Config.get_config_dict(NAME, **source)[0])
            return Sam2Model.from_pretrained(NAME, config=config, use_safetensors=True, **source)
        except Exception as error:  # the hub's errors share no base class
            failure = error
    cause = f"need {NAME}, which could not be downloaded ({type(failure).__name__})"
    raise InputError("The click and box tools", cause, "Go online once (150 MB), or paint with the brush")


class Sam:
    def __init__(self, model: "Sam2Model", device: Device) -> None:
        self.where, self.precision = device.where, device.precision
        self.model = model.eval().requires_grad_(False).to(self.where)
        # The prompts' sines and cosines need all their digits.
        for part in (model.vision_encoder, model.mask_decoder):
            part.to(self.precision)
        model.mask_decoder.dynamic_multimask_via_stability = False
        self._positions = cache(self._positions_of)

    def encode(self, picture: np.ndarray) -> Features:
        """Of 8-bit RGB, whose side is a multiple of 32."""
        pixels = ((torch.tensor(picture) / 255 - MEAN) / SPREAD).permute(2, 0, 1)[None]
        encoder, decoder = self.model.vision_encoder, self.model.mask_decoder
        stages = encoder.backbone(pixels.to(self.where, self.precision)).intermediate_hidden_states
        coarse, middle, fine = encoder.neck(stages)[0][1:]
        coarse = coarse + self.model.no_memory_embedding.view(1, -1, 1, 1).to(coarse)
        return Features(
            [each[0] for each in stages], [decoder.conv_s0(fine), decoder.conv_s1(middle), coarse]
        )

    def decode(
        self, features: Features, marks: Sequence[Mark], mask: np.ndarray | None = None, several: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """One or three masks as logits at stride 4, like `mask`, and the IoU that SAM expects of each."""
        prompter, (*fine, coarse) = self.model.prompt_encoder, features.embeddings
        given = torch.tensor(marks, device=self.where, dtype=torch.float32)[None, None]
        points = given[..., [1, 0]] * prompter.input_image_size - 0.5
        sparse = prompter((points), given[..., 2].long(), None, None)[0]
        if mask is None:
            dense = prompter.no_mask_embed.weight.view(1, -1, 1, 1)
        else:
            dense = prompter.mask_embed(
                torch.tensor(mask, device=self.where, dtype=torch.float32)[None, None]
            )
        logits, quality, *_ = self.model.mask_decoder(
            image_embeddings=coarse,
            image_positional_embeddings=self._positions(coarse.shape[-1]),
            sparse_prompt_embeddings=sparse.to(coarse),
            dense_prompt_embeddings=dense.to(coarse),
            multimask_output=several,
            high_resolution_features=fine,
        )
        return logits[0, 0].float().cpu().numpy(), quality[0, 0].float().cpu().numpy()

    def _positions_of(self, side: int) -> Tensor:
        centres = (torch.arange(side, device=self.where) + 0.5) / side
        grid = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), -1)
        return self.model.shared_image_embedding(grid).permute(2, 0, 1)[None].to(self.precision)
