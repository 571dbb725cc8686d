"""Finding an encoder's pretrained weights. Fetching them is nestseg's only use of the network."""

import logging
import os
from pathlib import Path

from nestseg.errors import InputError

logger = logging.getLogger(__name__)

PUBLISHED = {name: f"timm/{name}.a1_in1k" for name in ("resnet18", "resnet34", "resnet50")}


def find_weights(source: str) -> Path | None:
    """A local safetensors file, or that of a Hugging Face model; None where the latter cannot be had."""
    if source.endswith(".safetensors") or Path(source).exists():
        if not Path(source).is_file():
            raise InputError(
                source, "is no file", "Give a ResNet's .safetensors file, or a Hugging Face name"
            )
        return Path(source)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(source, "model.safetensors")
        if isinstance(cached, str):
            return Path(cached)
        logger.info("Downloading the pretrained encoder %s, once.", source)
        return Path(hf_hub_download(source, "model.safetensors", token=False))
    except Exception as error:  # the hub's errors share no base class
        logger.warning(
            "%s cannot be had (%s), so training starts from scratch.", source, type(error).__name__
        )
        return None
