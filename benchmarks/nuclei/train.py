"""Train the weights of the ready-made `nuclei`, on a GPU if there is one.

python benchmarks/nuclei/train.py DATA/nuclei/train WEIGHTS [--steps 1700] [--polish 170] [--leave-out KIND]
"""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file
from samples import Pictures, draw, kind_of

from nestseg.networks.nested import NestedGrid
from nestseg.training.muon import Muon

SETTINGS = {"width": 32, "depth": 3, "stride": 2, "encoder": "resnet18", "lean": True, "dropout": 0.0}
ENCODER = "timm/resnet18.a1_in1k"
KINDS = ("small", "screen", "other", "stained", "brightfield")
VALIDATED_EVERY = 20
RATE, RIM_WEIGHT = 2.5e-3, 3.0
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def read(folder):
    """Each picture, with its numbered nuclei."""
    return [
        (np.array(Image.open(file)), np.array(Image.open(folder / "instances" / f"{file.stem}.png")))
        for file in sorted((folder / "images").iterdir())
    ]


def split(cases, left_out=None):
    """The cases to learn from, and those to judge by: a kind that is left out, or every twentieth."""
    is_judged = [
        kind_of(picture) == left_out if left_out else index % VALIDATED_EVERY == 0
        for index, (picture, _) in enumerate(cases)
    ]
    return [
        [case for case, judged in zip(cases, is_judged, strict=True) if judged == side] for side in (0, 1)
    ]


def new_network():
    return NestedGrid(3, 3, residual=True, gated=True, **SETTINGS).prune(SETTINGS["depth"])


def loss_of(logits, target):
    """Rims are weighed up against cores only, so that nuclei do not swell."""
    background, core, rim = logits.unbind(1)
    nucleus, inside = torch.logaddexp(core, rim) - background, 1 - target[:, 0]
    found = nucleus.sigmoid()
    dice = (2 * (found * inside).sum((1, 2)) + 50) / ((found + inside).sum((1, 2)) + 50)
    parting = target[:, 1] * F.softplus(rim - core) + RIM_WEIGHT * target[:, 2] * F.softplus(core - rim)
    return (
        F.binary_cross_entropy_with_logits(nucleus, inside) + 0.5 * (1 - dice.mean()) + 0.7 * parting.mean()
    )


def batches(pictures, batch, side, real):
    """Drawing costs about as much as learning, so each patch is shown again, transposed."""
    while True:
        with DEVICE:
            images, targets = draw(pictures, 8 * batch, side, real)
        for each_images, each_targets in ((images, targets), (images.mT, targets.mT)):
            for chosen in torch.randperm(len(images), device=DEVICE).view(-1, batch):
                yield each_images[chosen].contiguous(memory_format=torch.channels_last), each_targets[chosen]


def fit(network, pictures, progress, batch=128, side=128, real=8, rate=RATE):
    """`progress` gives, for each step, the share of the training that is done."""
    network.to(DEVICE, memory_format=torch.channels_last).train()
    is_kernel = {p: p.ndim == 4 and min(p.shape[:2]) >= 32 for p in network.parameters()}
    optimisers = (
        Muon([p for p in is_kernel if is_kernel[p]], 0.05, torch.bfloat16),
        torch.optim.AdamW([p for p in is_kernel if not is_kernel[p]], weight_decay=0.0),
    )
    for step, (done, (images, targets)) in enumerate(
        zip(progress, batches(pictures, batch, side, real), strict=False)
    ):
        with torch.autocast(DEVICE.type, torch.bfloat16):
            logits = network(images.nan_to_num())[0]
        loss = loss_of(logits.float(), targets)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 30, (1 - done) / 0.7, 1)
            optimiser.step()
            optimiser.zero_grad()
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.4f}", flush=True)
    return {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}


if __name__ == "__main__":
    from huggingface_hub import hf_hub_download

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--steps", type=int, default=1700)
    parser.add_argument("--polish", type=int, default=170, help="further steps, mostly on real pictures")
    parser.add_argument("--leave-out", choices=KINDS)
    options = parser.parse_args()
    torch.manual_seed(0)
    network = new_network()
    network.encoder.load_pretrained(load_file(hf_hub_download(ENCODER, "model.safetensors")))
    with DEVICE:
        pictures = Pictures(*zip(*split(read(options.data), options.leave_out)[0], strict=True))
    fit(network, pictures, np.linspace(0, 1, options.steps, endpoint=False))
    polishing = np.linspace(0, 1, options.polish, endpoint=False)
    save_file(fit(network, pictures, polishing, real=24, rate=RATE / 5), options.weights)
