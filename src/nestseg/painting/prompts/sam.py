"""SAM 2.1 as published (Ravi et al. 2024, arXiv 2408.00714), on small square pictures.

SAM was trained at 1,024 pixels, which takes seconds on a CPU. A smaller picture is given the positions of
the middle of that canvas, so that neighbouring patches lie as far apart as SAM expects. Stretched positions
give far worse masks.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nestseg.errors import InputError
from nestseg.networks.device import Device
from nestseg.networks.probe import PROBES
from nestseg.planning.pretrained import require_answer

if TYPE_CHECKING:
    from transformers import Dinov2Model, Sam2Model

SAM = "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"
DINO_BLOCKS = (-4, -1)
MEAN, SPREAD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
Mark = tuple[float, float, int]
"""A row and a column, as shares of the picture's sides, and 0 outside, 1 inside, 2 or 3 a box's corners."""


@dataclass(frozen=True)
class Features:
    embeddings: list[Tensor]
    """What SAM's decoder takes, (1, channels, rows, columns), at strides 4, 8 and 16."""
    semantics: Tensor
    """DINOv2's, (rows, columns, channels), at stride 16. They tell kinds of tissue apart."""

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (*self.embeddings, self.semantics))


def download() -> tuple["Sam2Model", "Dinov2Model"]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        from transformers import Dinov2Model, Sam2Model
    except ImportError as error:
        remedy = "Install nestseg's train extra, or paint with the brush"
        raise InputError("The click and box tools", "need transformers", remedy) from error
    return _pretrained(Sam2Model, *SAM), _pretrained(Dinov2Model, *PROBES["dinov2-small"])


def _pretrained(kind: Any, name: str, revision: str) -> Any:
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    for is_cached in (True, False):
        try:
            if not is_cached:
                require_answer(name, revision)
            source = {"revision": revision, "local_files_only": is_cached, "token": False}
            # SAM's checkpoint is that of the video model, of which the model for pictures is a part.
            config = kind.config_class.from_dict(kind.config_class.get_config_dict(name, **source)[0])
            # On a processor, the fused attention takes a third longer.
            settings = {"config": config, "use_safetensors": True, "attn_implementation": "eager"}
            return kind.from_pretrained(name, **settings, **source)
        except Exception as error:  # the hub's errors share no base class
            failure = error
    cause = f"need {name}, which could not be downloaded ({type(failure).__name__})"
    raise InputError("The click and box tools", cause, "Go online once (240 MB), or paint with the brush")


class Sam:
    def __init__(self, model: "Sam2Model", dino: "Dinov2Model", device: Device) -> None:
        self.device, self.where, self.precision = device, device.where, device.precision
        self.model, self.dino = model, dino
        self.canvas = cast(int, model.prompt_encoder.input_image_size)
        for network in (model, dino):
            network.eval().requires_grad_(False).to(self.where)
        self._place_in_the_middle()
        # Not the prompt encoder, whose sines and cosines need all their digits.
        for part in (model.vision_encoder, model.mask_decoder, dino):
            part.to(self.precision)
        model.mask_decoder.dynamic_multimask_via_stability = False
        self.positions = cache(self._positions)

    def call_between_blocks(self, function: Callable[[], None]) -> None:
        for block in (*self.model.vision_encoder.backbone.blocks, *self.dino.encoder.layer):
            block.register_forward_pre_hook(lambda *_: function())

    def encode(self, picture: np.ndarray) -> Features:
        """Of 8-bit RGB, whose side is a multiple of 32."""
        pixels = ((torch.tensor(picture) / 255 - MEAN) / SPREAD).permute(2, 0, 1)[None].to(self.where)
        encoder, decoder = self.model.vision_encoder, self.model.mask_decoder
        stages = encoder.backbone(pixels.to(self.precision)).intermediate_hidden_states
        coarse, middle, fine = encoder.neck(stages)[0][1:]
        coarse = coarse + self.model.no_memory_embedding.view(1, -1, 1, 1).to(coarse)
        side = coarse.shape[-1]
        pixels = F.interpolate(pixels, side * self.dino.config.patch_size, mode="bilinear", antialias=True)
        states = self.dino(pixels.to(self.precision), output_hidden_states=True).hidden_states
        read = [self.dino.layernorm(states[block][0, 1:]) for block in DINO_BLOCKS]
        semantics = torch.cat(read, 1).unflatten(0, (side, side))
        return Features([decoder.conv_s0(fine), decoder.conv_s1(middle), coarse], semantics)

    def decode(
        self, features: Features, marks: Sequence[Mark], mask: np.ndarray | None = None, several: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """One or three masks as logits at stride 4, like `mask`, and the IoU that SAM expects of each."""
        prompter, (*fine, coarse) = self.model.prompt_encoder, features.embeddings
        given = torch.tensor(marks, device=self.where, dtype=torch.float32)[None, None]
        points = (given[..., [1, 0]] - 0.5) * 16 * coarse.shape[-1] + self.canvas / 2 - 0.5
        sparse = prompter((points), given[..., 2].long(), None, None)[0]
        if mask is None:
            dense = prompter.no_mask_embed.weight.view(1, -1, 1, 1)
        else:
            dense = prompter.mask_embed(
                torch.tensor(mask, device=self.where, dtype=torch.float32)[None, None]
            )
        logits, quality, *_ = self.model.mask_decoder(
            image_embeddings=coarse,
            image_positional_embeddings=self.positions(coarse.shape[-1]),
            sparse_prompt_embeddings=sparse.to(coarse),
            dense_prompt_embeddings=dense.to(coarse),
            multimask_output=several,
            high_resolution_features=fine,
        )
        return logits[0, 0].float().cpu().numpy(), quality[0, 0].float().cpu().numpy()

    def _place_in_the_middle(self) -> None:
        """Left alone, the encoder squeezes the positions of its whole canvas into a smaller picture."""
        backbone, cells = self.model.vision_encoder.backbone, self.canvas // 4
        canvas = (
            F.interpolate(backbone.pos_embed, cells, mode="bicubic").permute(0, 2, 3, 1).to(self.precision)
        )
        backbone.pos_embed.zero_()

        def add_positions(_: object, __: object, patches: Tensor) -> Tensor:
            middle = slice((cells - patches.shape[1]) // 2, (cells + patches.shape[1]) // 2)
            return patches + canvas[:, middle, middle]

        backbone.patch_embed.register_forward_hook(add_positions)

    def _positions(self, side: int) -> Tensor:
        centres = 0.5 + (torch.arange(side, device=self.where) + 0.5 - side / 2) * 16 / self.canvas
        grid = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), -1)
        return self.model.shared_image_embedding(grid).permute(2, 0, 1)[None].to(self.precision)
