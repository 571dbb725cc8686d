"""The weights that a network starts from. Fetching an encoder's is nestseg's only use of the network."""

import logging
import os
import threading
import time
from concurrent.futures import Future
from pathlib import Path

from nestseg.errors import InputError
from nestseg.networks.encoders import BACKBONES
from nestseg.networks.probe import PROBES
from nestseg.planning.draft import Draft

logger = logging.getLogger(__name__)

FILE = "model.safetensors"
PATIENCE_SECONDS = 7.0
BUSY, PAUSES, LONGEST_PAUSE = (429, 500, 502, 503, 504), (1, 3, 9), 30
"""The statuses after which the hub is asked again, and the seconds before that unless it names its own."""
REVISIONS = {each.weights: each.revision for each in BACKBONES.values()} | dict(PROBES.values())
SHAPES = "synthetic-shapes"
SHAPES_FILE = Path(__file__).with_name(f"{SHAPES}.safetensors")
SHAPES_NETWORK = {"network": "lean-unet++", "dims": 3, "width": 32, "stride": 2}
"""The network that those weights, which come with nestseg, are for."""


def choose_pretrained(draft: Draft) -> None:
    encoder, fits_shapes = draft.plan.encoder, SHAPES_NETWORK.items() <= draft.plan.model_dump().items()
    if fits_shapes and not draft.plan.init:
        draft.choose("edges and textures learned on synthetic shapes give a head start", pretrained=SHAPES)
    if encoder in BACKBONES and not draft.plan.init:
        draft.choose(
            "features learned on photographs give a head start", pretrained=BACKBONES[encoder].weights
        )
    if (source := draft.plan.pretrained) == SHAPES:
        if not fits_shapes:
            wanted = ", ".join(f"{name}={value}" for name, value in SHAPES_NETWORK.items())
            raise InputError(SHAPES, f"are the weights of a network with {wanted}", "Leave out pretrained")
    elif source:
        if not encoder:
            raise InputError(
                source, "needs an encoder to go into", f"Add --set encoder= with {', '.join(BACKBONES)}"
            )
        if not find_weights(source):
            draft.overrule(f"{source} could not be had, so training starts from scratch", pretrained=None)
    if encoder and not (draft.plan.pretrained or draft.plan.init):
        stale = [name for name, why in draft.reasons.items() if "pretrained" in why and name != "pretrained"]
        draft.reasons |= dict.fromkeys(stale, "chosen for weights that this run does without")
    if (probe := draft.plan.probe) in PROBES and not draft.plan.init:
        # Without a network, one wait is enough.
        is_offline = source and not draft.plan.pretrained
        if is_offline or not find_weights(PROBES[probe][0]):
            draft.overrule(f"{PROBES[probe][0]} could not be had", probe=None)


def has_weights(encoder: str) -> bool:
    return bool(find_weights(BACKBONES[encoder].weights))


def find_weights(source: str) -> Path | None:
    """A local safetensors file, or that of a Hugging Face model; None where the latter cannot be had."""
    if source.endswith(".safetensors") or Path(source).exists():
        if not Path(source).is_file():
            raise InputError(
                source, "is no file", "Give an encoder's .safetensors file, or a Hugging Face name"
            )
        return Path(source)
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import try_to_load_from_cache

    revision = REVISIONS.get(source)
    try:
        cached = try_to_load_from_cache(source, FILE, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return _download(source, revision)
    except Exception as error:  # the hub's errors share no base class
        logger.warning("%s cannot be had (%s), so training does without.", source, type(error).__name__)
        return None


def _download(source: str, revision: str | None, pauses: tuple[int, ...] = PAUSES) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        require_answer(source, revision)
        logger.info("Downloading the pretrained weights %s, once.", source)
        return Path(hf_hub_download(source, FILE, revision=revision, token=False))
    except Exception as error:
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        if not pauses or response is None or response.status_code not in BUSY:
            raise
    asked = response.headers.get("Retry-After", "")
    pause = min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else pauses[0]
    logger.info("The hub is busy (HTTP %d), and is asked again in %d s.", response.status_code, pause)
    time.sleep(pause)
    return _download(source, revision, pauses[1:])


def require_answer(source: str, revision: str | None) -> None:
    """The client's own time limit holds for each address and each retry, and not for looking up the name."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            answer.set_result(get_hf_file_metadata(hf_hub_url(source, FILE, revision=revision), token=False))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    answer.result(PATIENCE_SECONDS)
